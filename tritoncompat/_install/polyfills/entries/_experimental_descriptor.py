"""What `triton.tools.experimental_descriptor` offered: descriptors of a contiguous tensor that is known by address."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import triton
import triton.language as tl

__all__ = ["TmaDescKernelParam", "create_1d_tma_descriptor", "create_2d_tma_descriptor"]

DESCRIPTOR_BYTES = 128

# Only the size of an element is given. The kernel names its type at each load, and converts the bits.
_TYPES = {1: tl.uint8, 2: tl.uint16, 4: tl.uint32}


@dataclass(frozen=True)
class _Memory:
    """Takes the place of the tensor in a descriptor."""

    address: int
    dtype: object

    def data_ptr(self) -> int:
        return self.address


def check_element_size(element_size: int) -> None:
    if element_size not in _TYPES:
        raise ValueError(f"The elements of such a descriptor have 1, 2 or 4 bytes, and these have {element_size}.")


def TmaDescKernelParam(ptr: int, dims: Sequence[int], block_dims: Sequence[int], element_size: int) -> object:
    """Return an argument for `tl._experimental_descriptor_load` and `tl._experimental_descriptor_store`."""
    check_element_size(element_size)
    if len(dims) != len(block_dims) or len(dims) not in (1, 2):
        raise AssertionError(f"dims and block_dims must both have 1 or 2 items, and are {dims} and {block_dims}.")
    if "_experimental_descriptor_load" in vars(tl):
        return _in_gpu_memory(ptr, dims, block_dims, element_size)
    from triton.tools.tensor_descriptor import TensorDescriptor

    strides = [*dims[1:], 1]
    return TensorDescriptor(_Memory(ptr, _TYPES[element_size]), list(dims), strides, list(block_dims))


def _in_gpu_memory(address: int, dims: Sequence[int], block: Sequence[int], element_size: int) -> object:
    """The oldest releases cannot pass a descriptor by value, and their kernels take a pointer to it."""
    import torch

    content = bytearray(DESCRIPTOR_BYTES)
    utils = triton.runtime.driver.active.utils
    fill = utils.fill_1d_tma_descriptor if len(dims) == 1 else utils.fill_2d_tma_descriptor
    fill(address, *dims, *block, element_size, content)
    return torch.frombuffer(content, dtype=torch.uint8).cuda()


def create_1d_tma_descriptor(ptr: int, dim: int, block_dim: int, element_size: int) -> object:
    """Describe a vector."""
    return TmaDescKernelParam(ptr, [dim], [block_dim], element_size)


def create_2d_tma_descriptor(
    ptr: int, dim1: int, dim0: int, block_dim1: int, block_dim0: int, element_size: int
) -> object:
    """Describe a matrix of `dim1` rows and `dim0` columns."""
    return TmaDescKernelParam(ptr, [dim1, dim0], [block_dim1, block_dim0], element_size)
