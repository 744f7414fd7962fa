"""`torch.cuda` and its neighbours, answering for a GPU that is not there."""

from __future__ import annotations

import collections
import contextlib
import functools
import struct
import sys
from collections.abc import Callable
from typing import Any

import torch

from tritoncompat._base import settings
from tritoncompat._tools.check.fake_gpu import autocast, collectives, devices, marks, operators, tensors
from tritoncompat._triton import hardware
from tritoncompat._triton.cards import Card
from tritoncompat._triton.targets import Target

_DO_NOTHING = """
    _lazy_init init synchronize empty_cache ipc_collect set_stream manual_seed manual_seed_all seed seed_all
    set_rng_state set_rng_state_all reset_peak_memory_stats reset_max_memory_allocated reset_accumulated_memory_stats
    set_per_process_memory_fraction _sleep _clear_cublas_workspaces
"""
_ARE_ZERO = "memory_allocated max_memory_allocated memory_reserved max_memory_reserved initial_seed utilization"

_GUESSES = {
    "L2_cache_size": 50 * 2**20,
    "regs_per_multiprocessor": hardware.REGISTERS_PER_MULTIPROCESSOR,
    "clock_rate": 1_500_000,
    "memory_clock_rate": 1_500_000,
    "memory_bus_width": 4096,
}


class _Inert(contextlib.AbstractContextManager["_Inert"]):
    """A stream, an event or a graph. Every method is accepted and does nothing."""

    cuda_stream = cuda_event = native_handle = stream_id = device_index = priority = 0
    device_type = 1

    def __init__(self, *args: object, **kwargs: object) -> None:
        self.device = torch.device("cuda", devices.current())

    def __exit__(self, *_: object) -> None:
        pass

    def __getattr__(self, name: str) -> Callable[..., _Inert]:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Inert

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def elapsed_time(self, end: object) -> float:
        return 100.0  # long, so that a benchmark asks for few runs


class _Properties:
    """What `get_device_properties` returns. A figure that is unknown is made up when it is read, and that is noted."""

    def __init__(self, target: Target, card: Card, shared_memory: int, major: int, minor: int) -> None:
        arch, is_amd = str(target), target.backend == "hip"
        self.name, self.major, self.minor, self.total_memory = card.name, major, minor, card.memory
        self.warp_size, self.multi_processor_count = target.warp_size, card.multiprocessors
        # CDNA's names list two features. torch's CUDA build gives the product's name here.
        self.gcnArchName = (f"{arch}:sramecc+:xnack-" if major == 9 else arch) if is_amd else card.name
        self.shared_memory_per_block = shared_memory if is_amd else 48 * 1024
        self.shared_memory_per_block_optin = shared_memory
        self.shared_memory_per_multiprocessor = shared_memory + hardware.reserved_shared_memory(arch)
        self.max_threads_per_multi_processor = hardware.threads_per_multiprocessor(arch)
        self.max_threads_per_block = hardware.THREADS_PER_BLOCK
        self.is_integrated = int(arch in ("sm_72", "sm_87", "sm_101", "sm_110", "sm_121"))
        self.is_multi_gpu_board = self.pci_bus_id = self.pci_device_id = self.pci_domain_id = 0
        self.uuid = "00000000-0000-0000-0000-000000000000"
        if not is_amd:
            self.regs_per_multiprocessor = hardware.REGISTERS_PER_MULTIPROCESSOR
        if card.l2_cache is not None:
            self.L2_cache_size = card.l2_cache

    def __getattr__(self, name: str) -> int:
        if name not in _GUESSES:
            raise AttributeError(f"'torch._C._CudaDeviceProperties' object has no attribute {name!r}")
        if torch._guards.TracingContext.try_get() is None:  # Inductor only adds or reorders configs by them
            marks.note("property", name)
        return _GUESSES[name]


def simulate(target: Target, card: Card, shared_memory: int, *, shapes_only: bool) -> None:
    is_amd = target.backend == "hip"
    if is_amd:
        digits = str(target.arch).removeprefix("gfx").partition("-")[0]
        major, minor = int(digits[:-2]), int(digits[-2], 16)
    else:
        major, minor = divmod(int(target.arch), 10)
    properties = _Properties(target, card, shared_memory, major, minor)
    # Real CUDA and ROCm builds of torch have one of these, and programs tell the vendors apart by them.
    torch.version.cuda, torch.version.hip = (None, torch.version.hip or "7.0.0") if is_amd else (_cuda_version(), None)
    answers: dict[str, object] = {
        **dict.fromkeys(_DO_NOTHING.split()),
        **dict.fromkeys(_ARE_ZERO.split(), 0),
        "is_available": True,
        "is_initialized": True,
        "is_current_stream_capturing": False,
        "device_count": settings.simulated_devices(),
        "current_device": devices.current(),
        "get_device_properties": properties,
        "get_device_capability": (major, minor),
        "get_device_name": card.name,
        "get_per_process_memory_fraction": 1.0,
        "can_device_access_peer": False,
        "graph_pool_handle": (0, 0),
        "get_arch_list": [str(target)],
        "mem_get_info": (card.memory, card.memory),
        "memory_stats": collections.defaultdict(int),
        "memory_summary": "",
        "cudart": _Inert(),
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        "get_rng_state_all": [torch.zeros(16, dtype=torch.uint8)],
    }
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random):
        vars(module).update({name: _always(name, answer) for name, answer in answers.items() if name in vars(module)})
    _simulate_selecting()
    for name in ("Stream", "Event", "CUDAGraph", "graph", "stream", "ExternalStream"):
        setattr(torch.cuda, name, type(name, (_Inert,), {}))
    for name in ("Stream", "Event"):  # up to torch 2.5, Dynamo insists on these bases
        base = getattr(sys.modules.get("torch._streambase"), f"_{name}Base", None)
        if base is not None and hasattr(base, "register"):
            base.register(getattr(torch.cuda, name))
    torch.cuda.current_stream = torch.cuda.default_stream = _always("current_stream", torch.cuda.Stream())
    torch.cuda.is_bf16_supported = lambda including_emulation=True: is_amd or major >= 8 or including_emulation
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, _always(name, 0))
    for name in ("start", "stop"):
        setattr(torch.cuda.profiler, name, _always(name, None))
    _simulate_shortcuts()
    _simulate_accelerator()
    _map_generators()
    _map_streams()
    autocast.simulate()
    operators.fall_back_on_meta()
    _map_custom_operators()
    collectives.simulate()
    tensors.enter(shapes_only=shapes_only)


def in_fork() -> None:
    """OpenMP's threads do not survive a fork, and waiting for them hangs."""
    sys.modules["torch"].set_num_threads(1)


def _cuda_version() -> str:
    return str(torch.version.cuda or "12.8")


def _always(name: str, answer: object) -> Callable[..., object]:
    def function(*args: object, **kwargs: object) -> object:
        return answer

    function.__name__ = function.__qualname__ = name
    return function


def _simulate_selecting() -> None:
    def set_device(device: object) -> None:
        devices.select(device)

    # Dynamo has a rule for each function by its identity, so two names cannot share one.
    torch.cuda.set_device = set_device
    torch.cuda._exchange_device = lambda device: devices.select(device)
    torch.cuda._maybe_exchange_device = _always("_maybe_exchange_device", devices.current())  # which goes back


def _simulate_shortcuts() -> None:
    """Libraries call these of torch's C functions themselves, to save time in each launch."""
    answers = {
        "_cuda_getCurrentRawStream": 0,
        "_cuda_getCurrentStream": (0, devices.current(), 1),
        "_cuda_getDevice": devices.current(),
    }
    for name, answer in answers.items():
        setattr(torch._C, name, _always(name, answer))

    def allocator(device: str, **options: bool) -> Callable[..., object]:
        return lambda size, stride, dtype: torch.empty_strided(size, stride, dtype=dtype, device=device, **options)

    # Code that Inductor has written allocates through these, and programs keep copies of such code.
    allocators = {
        "_empty_strided_cuda": allocator("cuda"),
        "_empty_strided_cpu": allocator("cpu"),
        "_empty_strided_cpu_pinned": allocator("cpu", pin_memory=True),
    }
    guards = vars(torch._C._dynamo.guards)
    guards.update({name: each for name, each in allocators.items() if name in guards})


def _simulate_accelerator() -> None:
    module_of = torch.get_device_module
    torch.get_device_module = functools.wraps(module_of)(lambda device=None: module_of(device or "cuda"))
    vars(torch.get_device_module)["__wrapped__"] = lambda device=None: module_of(device or "cuda")  # which Dynamo calls
    accelerator = getattr(torch, "accelerator", None)
    if accelerator is not None:
        names = {name: name for name in set(accelerator.__all__) & set(torch.cuda.__all__)}
        names.update(current_device_index="current_device", set_device_index="set_device")
        names.update(device_index="device", get_memory_info="mem_get_info")
        vars(accelerator).update({name: _alias(getattr(torch.cuda, cudas)) for name, cudas in names.items()})
        accelerator.current_accelerator = _always("current_accelerator", torch.device("cuda"))


def _alias(function: Callable[..., object]) -> Callable[..., object]:
    """Dynamo has a rule for each function by its identity, so two names cannot share one."""
    return function if isinstance(function, type) else lambda *args, **kwargs: function(*args, **kwargs)


def _map_generators() -> None:
    real = torch.Generator

    class OnGpu(real):  # type: ignore[misc,valid-type]
        """It draws the CPU's numbers. Like CUDA's, it has an offset, and its state is the seed and the offset."""

        offset = 0
        device = property(lambda self: torch.device("cuda", devices.current()))

        def get_offset(self) -> int:
            return self.offset

        def set_offset(self, offset: int) -> OnGpu:
            self.offset = offset
            return self

        def get_state(self) -> Any:
            state = bytearray(struct.pack("=Qq", self.initial_seed(), self.offset))
            return torch.frombuffer(state, dtype=torch.uint8)

        def set_state(self, state: Any) -> OnGpu:
            seed, offset = struct.unpack("=Qq", bytes(state.tolist()).ljust(16, b"\0"))  # an old one has no offset
            self.manual_seed(seed)
            return self.set_offset(offset)

        def graphsafe_get_state(self) -> OnGpu:
            return self

        graphsafe_set_state = clone_state = graphsafe_get_state

    torch.Generator = _by_device(real, lambda device="cpu": OnGpu() if devices.is_gpu(device) else real(device), OnGpu)
    torch.cuda.default_generators = tuple(OnGpu() for _ in range(torch.cuda.device_count()))


def _map_streams() -> None:
    """Map the classes that serve every kind of device."""

    def maker(real: Any, on_gpu: type) -> Callable[..., object]:
        def make(device: object = None, *args: object, **kwargs: object) -> object:
            return on_gpu() if device is None or devices.is_gpu(device) else real(device, *args, **kwargs)

        return make

    for name in ("Stream", "Event"):
        real, on_gpu = getattr(torch, name), getattr(torch.cuda, name)
        setattr(torch, name, _by_device(real, maker(real, on_gpu), on_gpu))


def _by_device(real: type, make: Callable[..., object], on_gpu: type) -> type:
    """Return a class to put in place of `real`, whose instances come from `make`."""

    class Maker(type(real)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return make(*args, **kwargs) if cls is mapped else super().__call__(*args, **kwargs)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real | on_gpu) if cls is mapped else super().__instancecheck__(value)

    mapped: type = Maker(real.__name__, (real,), {"__module__": "torch"})
    return mapped


def _map_custom_operators() -> None:
    """An operator's CUDA implementation is the one to run, and it must see tensors as the program does."""
    register = torch.library.Library.impl

    @functools.wraps(register)
    def impl(library: Any, name: Any, function: Any, dispatch_key: str = "", **options: Any) -> Any:
        key = dispatch_key or library.dispatch_key
        label = getattr(name, "__name__", name)
        if (
            library.ns == "aten"
            and key == "CUDA"
            and not getattr(function, "__module__", "torch.").startswith("torch.")
        ):
            marks.note("override", f"aten::{label}")
        if library.ns != "aten" and key in ("Autocast", "AutocastCUDA"):
            return register(library, name, autocast.as_cudas_rule(function), "AutocastCPU", **options)
        if library.ns != "aten" and key == "AutocastCPU":  # the program's autocast for the CPU does nothing
            return None
        if library.ns in ("aten", "prims") or key not in ("CPU", "CUDA", "CompositeExplicitAutograd"):
            return register(library, name, function, dispatch_key, **options)
        if key == "CPU" and (library.ns, label) in on_gpu:
            return None
        if key == "CUDA":
            on_gpu.add((library.ns, label))
            torch.library._impls.discard(f"{library.ns}/{label.split('::')[-1]}/CPU")
        function = operators.or_from_meta(tensors.in_mode(function), library.ns, label)
        return register(library, name, function, "CPU" if key == "CUDA" else key, **options)

    on_gpu: set[tuple[str, str]] = set()
    torch.library.Library.impl = impl


def accept_all_values() -> None:
    """No kernel has run, so a test's comparisons cannot hold. Passing them lets it go on to its backward pass."""
    torch.allclose = _always("allclose", True)
    torch.testing.assert_close = _always("assert_close", None)
