"""The live GPUs. A driver is started only for a question about a device."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass
from typing import Any

from tritoncompat._base.messages import summary
from tritoncompat._triton import install
from tritoncompat.errors import TargetError

# CUdevice_attribute
_WARP_SIZE, _MULTIPROCESSORS, _MAJOR, _MINOR, _SHARED_MEMORY_OPT_IN = 10, 16, 75, 76, 97
_SHARED_MEMORY_OVERSIZED = 150
_CUDA_NO_DEVICE, _CUDA_STUB_LIBRARY = 100, 34


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    backend: str
    arch: Any
    warp_size: int
    shared_memory: int | None
    multiprocessors: int | None

    @property
    def model(self) -> str:
        """Such as "NVIDIA H100 80GB HBM3 (90)". Some drivers give many GPUs one name."""
        return f"{self.name} ({str(self.arch).partition(':')[0]})"

    @functools.cached_property
    def kind(self) -> str:
        """Equal for GPUs on which the same configs fit and win."""
        return f"{self.name}, {self.arch}, {self.shared_memory}"


_assumed: Device | None = None


def assume(only: Device) -> None:
    """In a fork, which must not touch the GPU: take this for the current device from now on."""
    global _assumed
    _assumed = only


def device(index: int | None = None) -> Device | None:
    """One GPU, by default the current one. None on a machine that has none."""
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
    """Every GPU that this process sees.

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


# The one memo of the current device: a `watch`, and the kind of GPU for which it holds.
_current: tuple[Callable[[], bool], str] = (lambda: False, "")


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
    """Return a dict and a key whose value changes when Triton's driver does."""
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
    if torch is None or read_index is not torch.cuda.current_device or not torch.cuda.is_initialized():
        return read_index
    # Once CUDA is initialised, torch's function only passes the call on to this one.
    if "_cuda_getDevice" in read_index.__code__.co_names:
        read_index = torch._C._cuda_getDevice
    return read_index


def _current_index() -> int:
    if (running := running_driver()) is not None:
        return int(running.get_current_device())
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else 0


def running_driver() -> Any:
    """Triton's driver, or None if it has not started one."""
    # Reading `driver.active` would start one. Before 3.5 it is a proxy that holds the driver in `_obj`.
    try:
        held = sys.modules["triton.runtime.driver"].__dict__["driver"].__dict__
        if "_active" in held:
            return held["_active"]
        active = held["active"]
    except (KeyError, AttributeError):  # no Triton yet, or a stand-in
        return None
    return getattr(active, "__dict__", {}).get("_obj", active)


@functools.cache
def _start_driver() -> Any:
    path = install.locate()
    if path.problem:
        return None
    folder = os.path.join(str(path.path), "backends")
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
    return running_driver()


def is_uniform(running: Any) -> bool:
    """Whether all the devices that `running` can switch to are known, and are of one kind."""
    return _torch_module(running) is not None and len({device.kind for device in devices()}) == 1


def _torch_module(running: Any) -> Any:
    """`torch.cuda` or its like, if torch is loaded and sees the driver's GPUs."""
    backend = running.get_current_target().backend
    module = getattr(sys.modules.get("torch"), "cuda" if backend == "hip" else backend, None)
    return module if module is not None and hasattr(module, "get_device_name") and module.device_count() else None


def _triton_devices(running: Any) -> tuple[Device, ...]:
    module = _torch_module(running)
    indices = range(module.device_count()) if module else [running.get_current_device()]
    return tuple(describe(running, index) for index in indices)


@functools.cache
def describe(running: Any, index: int) -> Device:
    """One device of one of Triton's drivers."""
    target = running.get_current_target()
    properties = running.utils.get_device_properties(index) if hasattr(running, "utils") else {}
    arch, warp_size = target.arch, target.warp_size
    if index != running.get_current_device():
        if target.backend == "cuda":
            arch = "{}{}".format(*running.get_device_capability(index))
        elif target.backend == "hip":
            arch, warp_size = properties["arch"], properties["warpSize"]
    module = _torch_module(running)
    known = module is not None and index < module.device_count()
    name = module.get_device_name(index) if known else f"{target.backend} device"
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
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return ()

    def check(code: int) -> None:
        if code:
            raise TargetError(f"The NVIDIA driver fails with CUDA error {code}. Check `nvidia-smi`, or name a target.")

    def read(function: Any, *args: int) -> int:
        value = ctypes.c_int()
        check(function(ctypes.byref(value), *args))
        return value.value

    if (code := cuda.cuInit(0)) in (_CUDA_NO_DEVICE, _CUDA_STUB_LIBRARY):
        return ()
    check(code)
    found = []
    for index in range(read(cuda.cuDeviceGetCount)):
        handle, name = read(cuda.cuDeviceGet, index), ctypes.create_string_buffer(256)
        check(cuda.cuDeviceGetName(name, len(name), handle))
        major, minor, warp_size, shared, multiprocessors = (
            read(cuda.cuDeviceGetAttribute, attribute, handle)
            for attribute in (_MAJOR, _MINOR, _WARP_SIZE, _SHARED_MEMORY_OPT_IN, _MULTIPROCESSORS)
        )
        if (major, minor) == (10, 7):  # as Triton does
            shared = read(cuda.cuDeviceGetAttribute, _SHARED_MEMORY_OVERSIZED, handle)
        found.append(Device(index, name.value.decode(), "cuda", major * 10 + minor, warp_size, shared, multiprocessors))
    return tuple(found)
