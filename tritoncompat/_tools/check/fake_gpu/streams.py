"""Stand-ins for CUDA's streams, events, graphs and random generators."""

from __future__ import annotations

import contextlib
import struct
import sys
from collections.abc import Callable

import torch

from tritoncompat._base.patching import FOR_GOOD, replace
from tritoncompat._tools.check.fake_gpu import devices


class Inert(contextlib.AbstractContextManager["Inert"]):
    """A stream, an event or a graph. Every method is accepted and does nothing."""

    cuda_stream = cuda_event = native_handle = stream_id = device_index = priority = 0
    device_type = 1  # torch's number for CUDA

    def __init__(self, *args: object, **kwargs: object) -> None:
        self.device = torch.device("cuda", devices.current())

    def __exit__(self, *_: object) -> None:
        pass

    def __getattr__(self, name: str) -> Callable[..., Inert]:
        if name.startswith("_"):
            raise AttributeError(name)
        return Inert

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def elapsed_time(self, end: object) -> float:
        return 100.0  # long, so that a benchmark asks for few runs


def always(name: str, answer: object) -> Callable[..., object]:
    """Return a new function of this name, which takes any arguments and returns `answer`."""

    def function(*args: object, **kwargs: object) -> object:
        return answer

    function.__name__ = function.__qualname__ = name
    return function


def simulate_in_cuda() -> None:
    """Replace the classes of `torch.cuda`."""
    for name in ("Stream", "Event", "CUDAGraph", "graph", "stream", "ExternalStream"):
        replace(FOR_GOOD, torch.cuda, name, type(name, (Inert,), {}))
    for name in ("Stream", "Event"):  # up to torch 2.5, Dynamo insists on these bases
        base = getattr(sys.modules.get("torch._streambase"), f"_{name}Base", None)
        if base is not None and hasattr(base, "register"):
            base.register(getattr(torch.cuda, name))
    current_stream = always("current_stream", torch.cuda.Stream())
    replace(FOR_GOOD, torch.cuda, "current_stream", current_stream)
    replace(FOR_GOOD, torch.cuda, "default_stream", current_stream)


def simulate() -> None:
    """Replace the classes that serve every kind of device. Call this once `torch.cuda` is simulated."""
    _simulate_generators()

    def maker(real: type, on_gpu: type) -> Callable[..., object]:
        def make(device: object = None, *args: object, **kwargs: object) -> object:
            return on_gpu() if device is None or devices.is_gpu(device) else real(device, *args, **kwargs)

        return make

    for name in ("Stream", "Event"):
        real = getattr(torch, name)
        on_gpu = getattr(torch.cuda, name)
        replace(FOR_GOOD, torch, name, _class_by_device(real, maker(real, on_gpu), on_gpu))


def _simulate_generators() -> None:
    real = torch.Generator

    class OnGpu(real):  # type: ignore[misc,valid-type]
        """A generator that draws the CPU's numbers. Like CUDA's, its state is a seed and an offset."""

        offset = 0

        @property
        def device(self) -> torch.device:
            return torch.device("cuda", devices.current())

        def get_offset(self) -> int:
            return self.offset

        def set_offset(self, offset: int) -> OnGpu:
            self.offset = offset
            return self

        def get_state(self) -> torch.Tensor:
            state = bytearray(struct.pack("=Qq", self.initial_seed(), self.offset))
            return torch.frombuffer(state, dtype=torch.uint8)

        def set_state(self, state: torch.Tensor) -> OnGpu:
            seed, offset = struct.unpack("=Qq", bytes(state.tolist()).ljust(16, b"\0"))  # an old one has no offset
            self.manual_seed(seed)
            return self.set_offset(offset)

        def graphsafe_get_state(self) -> OnGpu:
            return self

        graphsafe_set_state = clone_state = graphsafe_get_state

    def make(device: object = "cpu") -> object:
        return OnGpu() if devices.is_gpu(device) else real(device)

    replace(FOR_GOOD, torch, "Generator", _class_by_device(real, make, OnGpu))
    replace(FOR_GOOD, torch.cuda, "default_generators", tuple(OnGpu() for _ in range(torch.cuda.device_count())))


def _class_by_device(real: type, make: Callable[..., object], on_gpu: type) -> type:
    """Return a class to put in place of `real`, whose instances come from `make`. Its subclasses behave as usual."""

    class Maker(type(real)):  # type: ignore[misc]
        def __call__(cls, *args: object, **kwargs: object) -> object:
            return make(*args, **kwargs) if cls is stand_in else super().__call__(*args, **kwargs)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real | on_gpu) if cls is stand_in else super().__instancecheck__(value)

    stand_in: type = Maker(real.__name__, (real,), {"__module__": "torch"})
    return stand_in
