"""Ask NVIDIA's driver which GPUs there are. That needs no torch and no C compiler, as Triton's driver does."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import NamedTuple

from tritoncompat.errors import TargetError

# Values of CUdevice_attribute.
_WARP_SIZE = 10
_MULTIPROCESSORS = 16
_MAJOR = 75
_MINOR = 76
_SHARED_MEMORY_OPT_IN = 97
_SHARED_MEMORY_OVERSIZED = 150

# Values of CUresult.
_STUB_LIBRARY = 34
_NO_DEVICE = 100


class NvidiaGpu(NamedTuple):
    """One GPU. `capability` is 90 for sm_90, and `shared_memory` the most bytes that a block may use."""

    name: str
    capability: int
    warp_size: int
    shared_memory: int
    multiprocessors: int


def gpus() -> list[NvidiaGpu]:
    """Return the GPUs in the order of their indices. A machine without the driver has none."""
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return []
    result = cuda.cuInit(0)
    if result in (_NO_DEVICE, _STUB_LIBRARY):
        return []
    _check(result)
    return [_describe(cuda, index) for index in range(_read(cuda.cuDeviceGetCount))]


def _describe(cuda: ctypes.CDLL, index: int) -> NvidiaGpu:
    handle = _read(cuda.cuDeviceGet, index)

    def attribute(number: int) -> int:
        return _read(cuda.cuDeviceGetAttribute, number, handle)

    name = ctypes.create_string_buffer(256)
    _check(cuda.cuDeviceGetName(name, len(name), handle))
    capability = attribute(_MAJOR) * 10 + attribute(_MINOR)
    # On sm_107 Triton uses the oversized mode of shared memory.
    shared_memory = attribute(_SHARED_MEMORY_OVERSIZED if capability == 107 else _SHARED_MEMORY_OPT_IN)
    return NvidiaGpu(name.value.decode(), capability, attribute(_WARP_SIZE), shared_memory, attribute(_MULTIPROCESSORS))


def _read(function: Callable[..., int], *args: int) -> int:
    """Call a function that gives an integer through its first parameter."""
    value = ctypes.c_int()
    _check(function(ctypes.byref(value), *args))
    return value.value


def _check(result: int) -> None:
    if result:
        raise TargetError(f"The NVIDIA driver fails with CUDA error {result}. Check `nvidia-smi`, or name a target.")
