"""Make tensors of zeros that take no memory until they are written."""

from __future__ import annotations

import ctypes
import mmap

import torch

LARGEST_WITH_DATA = 2**20
"""In bytes. A larger tensor is cleared without touching it, and has no data under `--shapes-only`."""

_BEYOND_THE_HEAP = 2**32  # bytes. The system refuses to allocate more than it has, even if nothing is ever written.
_MAP_NORESERVE = 0x4000
_madvise = ctypes.CDLL(None).madvise


def like(shaped: torch.Tensor) -> torch.Tensor:
    """Return zeros on the CPU with the type, the shape and the strides of a meta or fake tensor."""
    size = shaped.untyped_storage().nbytes()
    if size >= _BEYOND_THE_HEAP:
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
        flat = torch._C._VariableFunctions.frombuffer(pages, dtype=shaped.dtype)  # ours would mark it as the host's
        return flat.as_strided(shaped.shape, shaped.stride()).detach()
    tensor = torch.empty_strided(shaped.shape, shaped.stride(), dtype=shaped.dtype, device="cpu")
    zero(tensor)
    return tensor


def zero(tensor: torch.Tensor) -> None:
    """Clear new memory. Whole pages are handed back to the system instead, which clears them when they are read."""
    with torch._C.DisableTorchFunction():
        if is_unusual(tensor) or type(tensor) is not torch.Tensor:
            return
        start = tensor.untyped_storage().data_ptr()
        size = tensor.untyped_storage().nbytes()
    head = -start % mmap.PAGESIZE
    tail = (start + size) % mmap.PAGESIZE
    whole_pages = (ctypes.c_void_p(start + head), ctypes.c_size_t(size - head - tail))
    if size > LARGEST_WITH_DATA and _madvise(*whole_pages, mmap.MADV_DONTNEED) == 0:
        ctypes.memset(start, 0, head)
        ctypes.memset(start + size - tail, 0, tail)
    else:
        ctypes.memset(start, 0, size)


def is_unusual(tensor: torch.Tensor) -> bool:
    """Say whether a tensor has no plain memory that its shape and strides describe."""
    return bool(tensor.is_meta or tensor.layout != torch.strided or tensor.is_nested)
