"""The class of `triton.tools.tensor_descriptor`, for a Triton that lacks it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import triton.language as tl

from tritoncompat._shim.tracing import is_fake

_ALIGNMENT = 16


@dataclass
class TensorDescriptor:
    """A tensor that a kernel reads and writes in blocks. A config's `pre_hook` may assign `block_shape`."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"

    def __post_init__(self) -> None:
        # Programs catch Triton's AssertionError, to fall back on plain pointers.
        if problem := self._problem():
            raise AssertionError(f"This tensor cannot have a descriptor: {problem}.")

    def _problem(self) -> str | None:
        rank = len(self.shape)
        if not 1 <= rank <= 5 or not rank == len(self.strides) == len(self.block_shape):
            return "shape, strides and block_shape must have one length from 1 to 5"
        if not is_fake(self.base) and self.base.data_ptr() % _ALIGNMENT:
            return "its base must be 16-byte aligned"
        if any(size < 1 or size & (size - 1) for size in self.block_shape):
            return f"the sizes of a block must be powers of 2, and are {list(self.block_shape)}"
        if math.prod(self.block_shape) > tl.TRITON_MAX_TENSOR_NUMEL:
            return f"a block may have {tl.TRITON_MAX_TENSOR_NUMEL:,} elements at most"
        if any(stride * self.base.dtype.itemsize % _ALIGNMENT for stride in self.strides[:-1]):
            return "its strides must be 16-byte aligned"
        if self.strides[-1] != 1:
            return "its last dimension must be contiguous"
        if self.padding != "zero" and (self.padding != "nan" or not self.base.dtype.is_floating_point):
            return "padding must be 'zero', or 'nan' for a floating type"
        return None

    @staticmethod
    def from_tensor(tensor: Any, block_shape: Sequence[int], padding: str = "zero") -> TensorDescriptor:
        """Describe a whole tensor."""
        return TensorDescriptor(tensor, tensor.shape, tensor.stride(), block_shape, padding)

    # With these two, Triton passes the descriptor to a kernel as its base pointer.

    @property
    def dtype(self) -> object:
        return self.base.dtype

    def data_ptr(self) -> int:
        return int(self.base.data_ptr())
