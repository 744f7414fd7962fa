"""The live GPUs. A driver is started only for a question about a device."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass
from types import ModuleType
from typing import Any

from tritoncompat._base.messages import summary
from tritoncompat._triton import install, libcuda
from tritoncompat._triton.protocols import Driver
from tritoncompat.errors import TargetError


@dataclass(frozen=True)
class Device:
    """One live GPU. `shared_memory` is the most bytes that a block may use, and None is unknown."""

    index: int
    name: str
    backend: str
    arch: object
    warp_size: int
    shared_memory: int | None
    multiprocessors: int | None

    @property
    def model(self) -> str:
        """The name with the architecture, as in "NVIDIA H100 80GB HBM3 (90)". Some drivers give many GPUs one name."""
        return f"{self.name} ({str(self.arch).partition(':')[0]})"

    @functools.cached_property
    def kind(self) -> str:
        """A text that is equal for GPUs on which the same configs fit and win."""
        return f"{self.name}, {self.arch}, {self.shared_memory}"


_assumed: Device | None = None

# The one memo of the current device: a `watch`, and the kind of GPU for which it holds.
_current: tuple[Callable[[], bool], str] = (lambda: False, "")


def assume(only: Device) -> None:
    """In a fork, which must not touch the GPU: take this for the current device from now on."""
    global _assumed
    _assumed = only


def device(index: int | None = None) -> Device | None:
    """Return one GPU, by default the current one. Return None on a machine that has none."""
    if _assumed is not None:
        return _assumed
    if index is None and (running := running_driver()) is not None:
        return describe(running, running.get_current_device())
    found = devices()
    if not found:
        return None
    if index is None:
        index = _current_index() if len(found) > 1 else found[0].index
    for candidate in found:
        if candidate.index == index:
            return candidate
    raise TargetError(f"There is no device {index}. This process sees {', '.join(str(d.index) for d in found)}.")


def first_device() -> list[object] | None:
    """In a child: return the fields of the first GPU, as JSON."""
    return next((list(astuple(each)) for each in devices()), None)


def devices() -> tuple[Device, ...]:
    """Return every GPU that this process sees.

    A driver that Triton already runs has the last word. Otherwise libcuda is asked directly, which needs no torch and
    no C compiler, and Triton's driver is started only for other vendors.
    """
    running = running_driver()
    if running is None:
        if found := _nvidia_devices():
            return found
        running = _start_driver()
    return () if running is None else _triton_devices(running)


def watch() -> Callable[[], bool]:
    """Return a function that says whether a launch would still go to the kind of GPU that it goes to now.

    Call this before working out what depends on the GPU. The function is quick enough for each launch. It asks for the
    current device only on a machine whose GPUs differ, and turns false when Triton's driver starts or is replaced.
    """
    assumed = _assumed
    has_one_kind = assumed is not None or _has_one_kind()  # this may start the driver, so it comes first
    slots, slot = _driver_slot()
    held = slots.get(slot)
    if slots is sys.modules and held is not None:  # another thread is importing Triton, so nothing can be watched yet
        return lambda: False

    # Before 3.5 the slot holds a proxy, which is filled when the driver starts.
    fields = getattr(held, "__dict__", {})
    proxy = fields if "_obj" in fields else {"_obj": None}
    running = proxy["_obj"]

    def is_same_driver() -> bool:
        return slots.get(slot) is held and proxy["_obj"] is running and _assumed is assumed

    if has_one_kind:
        return is_same_driver
    read_index = _index_reader()
    index = read_index()
    return lambda: is_same_driver() and read_index() == index


def current_kind() -> str:
    """Return the `kind` of the GPU that a launch from this thread goes to, or "" if there is no GPU."""
    global _current
    still_holds, kind = _current
    if still_holds():
        return kind
    still_holds = watch()
    current = device()
    kind = "" if current is None else current.kind
    _current = (still_holds, kind)
    return kind


def _has_one_kind() -> bool:
    kinds = {each.kind for each in devices()}
    running = running_driver()
    return len(kinds) <= 1 if running is None else is_uniform(running)


def _driver_slot() -> tuple[Mapping[str, object], str]:
    """Return the dict and the key under which Triton keeps its driver, or until it is imported those of its module."""
    module = sys.modules.get("triton.runtime.driver")
    slots = getattr(getattr(module, "__dict__", {}).get("driver"), "__dict__", None)
    if slots is None:
        return sys.modules, "triton.runtime.driver"
    return slots, "_active" if "_active" in slots else "active"


def _index_reader() -> Callable[[], int]:
    """Return the quickest function that gives the index of the current device."""
    running = running_driver()
    if running is None:
        return _current_index
    read_index: Callable[[], int] = running.get_current_device
    torch = sys.modules.get("torch")
    # Once CUDA is initialised, torch's function only passes the call on to a private one.
    if torch is not None and _is_torchs_current_device(read_index, torch) and torch.cuda.is_initialized():
        read_index = torch._C._cuda_getDevice
    return read_index


def _is_torchs_current_device(function: object, torch: ModuleType) -> bool:
    names = getattr(getattr(function, "__code__", None), "co_names", ())
    return function is torch.cuda.current_device and "_cuda_getDevice" in names


def _current_index() -> int:
    if (running := running_driver()) is not None:
        return int(running.get_current_device())
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else 0


def running_driver() -> Driver | None:
    """Return Triton's driver, or None if it has not started one."""
    # Reading `driver.active` would start one. Before 3.5 it is a proxy that holds the driver in `_obj`.
    slots, slot = _driver_slot()
    if slots is sys.modules:
        return None
    held: Any = slots.get(slot)
    running: Driver | None = getattr(held, "__dict__", {}).get("_obj", held)
    return running


@functools.cache
def _start_driver() -> Driver | None:
    """Start Triton's driver, if there may be a GPU that libcuda does not know."""
    found = install.locate()
    if found.problem:
        return None
    folder = os.path.join(str(found.path), "backends")
    vendors = {entry.name for entry in os.scandir(folder) if entry.is_dir()} if os.path.isdir(folder) else set()
    # Asking Triton imports torch, which takes seconds. Without the kernel's device file there is no AMD GPU to find.
    if vendors <= {"nvidia", "amd", "__pycache__"} and not any(map(os.path.exists, ("/dev/kfd", "/dev/dxg"))):
        return None
    install.load()
    from triton.backends import backends
    from triton.runtime import driver

    try:
        if not any(backend.driver.is_active() for backend in backends.values()):
            return None
        driver.active.get_current_device()
    except Exception as error:
        raise TargetError(f"Triton's GPU driver does not start ({summary(error)}). Name a target instead.") from error
    started: Driver = running_driver() or driver.active
    return started


def is_uniform(running: Driver) -> bool:
    """Say whether all the devices that `running` can switch to are known, and are of one kind."""
    return _torch_module(running) is not None and len({device.kind for device in devices()}) == 1


def _torch_module(running: Driver) -> ModuleType | None:
    """Return `torch.cuda` or its like, if torch is loaded and sees the driver's GPUs."""
    backend = running.get_current_target().backend
    module = getattr(sys.modules.get("torch"), "cuda" if backend == "hip" else backend, None)
    return module if module is not None and hasattr(module, "get_device_name") and module.device_count() else None


def _triton_devices(running: Driver) -> tuple[Device, ...]:
    module = _torch_module(running)
    indices = range(module.device_count()) if module else [running.get_current_device()]
    return tuple(describe(running, index) for index in indices)


@functools.cache
def describe(running: Driver, index: int) -> Device:
    """Describe one device of one of Triton's drivers."""
    target = running.get_current_target()
    properties = running.utils.get_device_properties(index) if hasattr(running, "utils") else {}
    arch = target.arch
    warp_size = target.warp_size
    if index != running.get_current_device():  # the driver's target is that of the current device
        if target.backend == "cuda":
            arch = "{}{}".format(*running.get_device_capability(index))
        elif target.backend == "hip":
            arch = properties["arch"]
            warp_size = properties["warpSize"]
    module = _torch_module(running)
    name = f"{target.backend} device"
    if module is not None and index < module.device_count():
        name = module.get_device_name(index)
    return Device(
        index,
        name,
        target.backend,
        arch,
        warp_size,
        properties.get("max_shared_mem"),
        properties.get("multiprocessor_count"),
    )


@functools.cache
def _nvidia_devices() -> tuple[Device, ...]:
    return tuple(
        Device(index, gpu.name, "cuda", gpu.capability, gpu.warp_size, gpu.shared_memory, gpu.multiprocessors)
        for index, gpu in enumerate(libcuda.gpus())
    )
