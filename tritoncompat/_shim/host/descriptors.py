"""The host's side of tensor descriptors: their rules, and the memory that kernels need to make them."""

from __future__ import annotations

import contextlib
import functools
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from tritoncompat._shim.probes.answers import require
from tritoncompat._shim.tracing import constant, is_fake, traced_as
from tritoncompat._triton import allocation, host_descriptors, install
from tritoncompat._triton.launches import TensorSpec
from tritoncompat.errors import DescriptorError, UnsupportedError

if TYPE_CHECKING:
    import torch
    from triton.tools.tensor_descriptor import TensorDescriptor

P = ParamSpec("P")
R = TypeVar("R")

_ALIGNMENT = 16
_LARGEST_BLOCK = 2**20
_STRIDE_LIMIT = 2**40


@dataclass(frozen=True)
class DescriptorProblem:
    """A broken rule. docs/guides/kernels.md lists their names."""

    rule: str
    problem: str
    cure: str

    def __str__(self) -> str:
        return f"{self.rule}: {self.problem}. {self.cure}"


@constant
def descriptor_problems(tensor: torch.Tensor | TensorSpec, block_shape: Sequence[int]) -> list[DescriptorProblem]:
    """Return the rules that a descriptor of `tensor` would break, whether it is made on the host or in a kernel."""
    if not all(hasattr(tensor, name) for name in ("shape", "stride", "element_size", "data_ptr")):
        raise TypeError(f"Expected a tensor or a TensorSpec, and got {type(tensor).__name__}.")
    if not isinstance(block_shape, list | tuple) or not all(hasattr(size, "__index__") for size in block_shape):
        raise TypeError(f"block_shape must be a list of integers, and is {block_shape!r}.")
    block = [int(size) for size in block_shape]
    return [*_shape_problems(tensor, block), *_layout_problems(tensor), *_block_problems(tensor, block)]


def _shape_problems(tensor: torch.Tensor | TensorSpec, block: list[int]) -> Iterator[DescriptorProblem]:
    shape = tuple(tensor.shape)
    if not 1 <= len(shape) <= 5:
        yield DescriptorProblem("rank", f"the tensor has {len(shape)} dimensions, not 1 to 5", "Reshape it.")
    if len(block) != len(shape):
        problem = f"the block has {len(block)} dimensions and the tensor {len(shape)}"
        yield DescriptorProblem("rank", problem, "Give one size for each.")
    if any(size == 0 for size in shape):
        yield DescriptorProblem("empty", f"the tensor of shape {shape} is empty", "Return before the launch.")
    if any(size >= 2**31 for size in shape):
        problem = f"the shape {shape} does not fit 32-bit offsets"
        yield DescriptorProblem("size", problem, "Split the long dimension in two.")
    if re.search("bool|complex|int1$", str(tensor.dtype)):
        cure = "View a bool tensor as uint8, and a complex one with torch.view_as_real."
        yield DescriptorProblem("dtype", f"a descriptor cannot hold {tensor.dtype}", cure)


def _layout_problems(tensor: torch.Tensor | TensorSpec) -> Iterator[DescriptorProblem]:
    strides = _strides_of(tensor)
    element_bytes = tensor.element_size()
    group = _elements_in_16_bytes(tensor)
    # A fake tensor has no address, and torch aligns the storage that it stands for.
    address = _offset_of(tensor) * element_bytes if is_fake(tensor) else tensor.data_ptr()
    if address % _ALIGNMENT:
        problem = f"the base is {address % _ALIGNMENT} bytes past a 16-byte aligned address"
        yield DescriptorProblem("alignment", problem, f"Start the view at a multiple of {group} elements, or clone it.")
    if strides and strides[-1] != 1:
        cure = "Describe the tensor as it lies in memory and transpose the blocks, or copy it with .contiguous()."
        yield DescriptorProblem("strides", f"the last dimension has stride {strides[-1]}, not 1", cure)
    elif unaligned := [stride for stride in strides[:-1] if stride % group]:
        problem = f"a stride of {unaligned[0] * element_bytes} bytes is not a multiple of 16"
        cure = f"Copy it into rows padded to a multiple of {group} elements, and take a view of those."
        yield DescriptorProblem("strides", problem, cure)
    elif any(stride * element_bytes >= _STRIDE_LIMIT for stride in strides):
        problem = f"a stride of {max(strides) * element_bytes:,} bytes is 2**40 or more"
        yield DescriptorProblem("strides", problem, "Copy it with .contiguous().")
    elif address % _ALIGNMENT == 0 and (overrun := _overrun(tensor, is_row_end_spare=True)):
        yield overrun


def _block_problems(tensor: torch.Tensor | TensorSpec, block: list[int]) -> Iterator[DescriptorProblem]:
    if any(size < 1 or size & (size - 1) for size in block) or math.prod(block) > _LARGEST_BLOCK:
        cure = f"Use powers of 2, with at most {_LARGEST_BLOCK:,} elements in all."
        yield DescriptorProblem("block", f"the block is {block}", cure)
    if block and (row_bytes := block[-1] * tensor.element_size()) < _ALIGNMENT:
        problem = f"the block's last dimension has {row_bytes} bytes, fewer than 16"
        cure = f"Make it at least {_elements_in_16_bytes(tensor)} elements wide."
        yield DescriptorProblem("inner_block", problem, cure)


def _overrun(tensor: torch.Tensor | TensorSpec, *, is_row_end_spare: bool) -> DescriptorProblem | None:
    """Return the problem if a store by TMA, which writes whole groups of 16 bytes, would reach other elements."""
    shape = tuple(tensor.shape)
    if not shape or 0 in shape:
        return None
    extra = -shape[-1] % _elements_in_16_bytes(tensor)
    if extra == 0:
        return None
    row_end = _offset_of(tensor) + shape[-1]
    if is_row_end_spare:
        row_end += extra
    row_strides = [stride for size, stride in zip(shape[:-1], _strides_of(tensor), strict=False) if size > 1 and stride]
    if row_strides:
        has_neighbours = row_end % min(row_strides) != 0
    else:
        stored = tensor.storage_bytes if isinstance(tensor, TensorSpec) else tensor.untyped_storage().nbytes()
        has_neighbours = stored // tensor.element_size() > row_end
    if not has_neighbours:
        return None
    problem = f"a store would also write the {extra} elements after each row, which are not the view's"
    cure = (
        "Pass read_only=True if kernels only load through it, or spare_padding=True if those elements hold nothing. "
        "A descriptor from tritoncompat.language.make_tensor_descriptor stops at the edge."
    )
    return DescriptorProblem("overrun", problem, cure)


def _elements_in_16_bytes(tensor: torch.Tensor | TensorSpec) -> int:
    return max(_ALIGNMENT // tensor.element_size(), 1)


def _strides_of(tensor: torch.Tensor | TensorSpec) -> tuple[int, ...]:
    return tuple(tensor.strides if isinstance(tensor, TensorSpec) else tensor.stride())


def _offset_of(tensor: torch.Tensor | TensorSpec) -> int:
    return tensor.offset if isinstance(tensor, TensorSpec) else tensor.storage_offset()


@constant
def _check(tensor: torch.Tensor | TensorSpec, block_shape: Sequence[int], may_overrun: bool) -> None:
    problems = [problem for problem in descriptor_problems(tensor, block_shape) if problem.rule != "overrun"]
    if all(size == 1 for size in block_shape):  # a stand-in, which a config's `pre_hook` resizes
        problems = [problem for problem in problems if problem.rule != "inner_block"]
    # What looks like the padding of a row may be another view's.
    if not problems and not may_overrun and (overrun := _overrun(tensor, is_row_end_spare=False)):
        problems.append(overrun)
    if problems:
        raise DescriptorError("\n- ".join(["This tensor cannot have that descriptor:", *map(str, problems)]))
    install.load()
    if not host_descriptors.exist():
        raise UnsupportedError(
            "tma.host is unsupported: this Triton has no TensorDescriptor. Pass the tensor, and make the descriptor in "
            "the kernel with tritoncompat.language.make_tensor_descriptor, which works on every release."
        )
    if not isinstance(tensor, TensorSpec) and getattr(tensor, "is_cuda", False):
        require("tma.host", tensor.device, emulated=True)


def tensor_descriptor(
    tensor: torch.Tensor | TensorSpec,
    block_shape: Sequence[int],
    *,
    read_only: bool = False,
    spare_padding: bool = False,
) -> TensorDescriptor:
    """Return Triton's `TensorDescriptor` of a tensor. An error names the broken rules or the missing feature.

    A store through it writes up to 15 bytes past a row that does not end on 16 bytes. So such a view is refused, unless
    kernels only load through it (`read_only`) or those bytes hold nothing (`spare_padding`).
    """
    _check(tensor, block_shape, read_only or spare_padding)
    descriptor = host_descriptors.make(tensor, block_shape)
    if spare_padding:
        _mark_padding_as_spare(descriptor)
    return descriptor


@traced_as(lambda descriptor: None)  # Dynamo cannot set an attribute of a descriptor
def _mark_padding_as_spare(descriptor: TensorDescriptor) -> None:
    """Tell `check` that a store past the rows of this descriptor harms nothing."""
    descriptor.tritoncompat_spare_padding = True


class _Scratch:
    def __enter__(self) -> None:
        self._scope = allocation.fallback_allocator(_allocate)
        self._scope.__enter__()

    def __exit__(self, *_: object) -> None:
        self._scope.__exit__(None, None, None)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def with_scratch(*args: P.args, **kwargs: P.kwargs) -> R:
            with scratch_allocator():
                return function(*args, **kwargs)

        return with_scratch


def _traced_scratch() -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()  # Inductor brings its own allocator


@traced_as(_traced_scratch)
def scratch_allocator() -> _Scratch:
    """A context manager and decorator under which kernels that make descriptors can launch, on the current thread.

    It gives Triton an allocator only if it has none. For autograd's thread, decorate `backward`.
    """
    return _Scratch()


def _allocate(size: int, alignment: int, stream: int | None) -> object:
    torch = sys.modules.get("torch")
    if torch is None:
        raise UnsupportedError(
            "scratch_allocator takes its memory from torch. Import it, or call triton.set_allocator."
        )
    # torch's blocks are aligned to 512 bytes, are reused in stream order, and belong to a graph that is being captured.
    return torch.empty(size, dtype=torch.int8, device="cuda")
