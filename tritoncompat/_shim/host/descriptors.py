"""The host's side of tensor descriptors: their rules, and the memory that kernels need to make them."""

from __future__ import annotations

import contextlib
import functools
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from tritoncompat._shim.probes.answers import require
from tritoncompat._shim.tracing import constant, is_fake, traced_as
from tritoncompat._triton import allocation, host_descriptors, install
from tritoncompat._triton.launches import TensorSpec
from tritoncompat.errors import DescriptorError, UnsupportedError

F = TypeVar("F", bound=Callable[..., Any])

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
def descriptor_problems(tensor: Any, block_shape: Sequence[int]) -> list[DescriptorProblem]:
    """The rules that a descriptor of `tensor` would break, made on the host or in a kernel. Empty if there are none."""
    if not all(hasattr(tensor, name) for name in ("shape", "stride", "element_size", "data_ptr")):
        raise TypeError(f"Expected a tensor or a TensorSpec, and got {type(tensor).__name__}.")
    if not isinstance(block_shape, list | tuple) or not all(hasattr(size, "__index__") for size in block_shape):
        raise TypeError(f"block_shape must be a list of integers, and is {block_shape!r}.")
    return [DescriptorProblem(*problem) for problem in _problems(tensor, [int(size) for size in block_shape])]


def _problems(tensor: Any, block: list[int]) -> Iterator[tuple[str, str, str]]:
    shape, strides, item = tuple(tensor.shape), tensor.stride(), tensor.element_size()
    unit = max(_ALIGNMENT // item, 1)
    if not 1 <= len(shape) <= 5:
        yield "rank", f"the tensor has {len(shape)} dimensions, not 1 to 5", "Reshape it."
    if len(block) != len(shape):
        yield "rank", f"the block has {len(block)} dimensions and the tensor {len(shape)}", "Give one size for each."
    if any(size == 0 for size in shape):
        yield "empty", f"the tensor of shape {shape} is empty", "Return before the launch."
    if any(size >= 2**31 for size in shape):
        yield "size", f"the shape {shape} does not fit 32-bit offsets", "Split the long dimension in two."
    if re.search("bool|complex|int1$", str(tensor.dtype)):
        cure = "View a bool tensor as uint8, and a complex one with torch.view_as_real."
        yield "dtype", f"a descriptor cannot hold {tensor.dtype}", cure
    address = tensor.storage_offset() * item if is_fake(tensor) else tensor.data_ptr()
    if address % _ALIGNMENT:
        cure = f"Start the view at a multiple of {unit} elements, or clone it."
        yield "alignment", f"the base is {address % _ALIGNMENT} bytes past a 16-byte aligned address", cure
    if strides and strides[-1] != 1:
        cure = "Describe the tensor as it lies in memory and transpose the blocks, or copy it with .contiguous()."
        yield "strides", f"the last dimension has stride {strides[-1]}, not 1", cure
    elif odd := [stride for stride in strides[:-1] if stride % unit]:
        cure = f"Copy it into rows padded to a multiple of {unit} elements, and take a view of those."
        yield "strides", f"a stride of {odd[0] * item} bytes is not a multiple of 16", cure
    elif any(stride * item >= _STRIDE_LIMIT for stride in strides):
        yield "strides", f"a stride of {max(strides) * item:,} bytes is 2**40 or more", "Copy it with .contiguous()."
    elif address % _ALIGNMENT == 0 and (overrun := _overrun(tensor, is_row_end_spare=True)):
        yield overrun
    if any(size < 1 or size & (size - 1) for size in block) or math.prod(block) > _LARGEST_BLOCK:
        yield "block", f"the block is {block}", f"Use powers of 2, with at most {_LARGEST_BLOCK:,} elements in all."
    if block and block[-1] * item < _ALIGNMENT:
        cure = f"Make it at least {unit} elements wide."
        yield "inner_block", f"the block's last dimension has {block[-1] * item} bytes, fewer than 16", cure


def _overrun(tensor: Any, *, is_row_end_spare: bool) -> tuple[str, str, str] | None:
    """Return the problem if a store by TMA, which writes whole groups of 16 bytes, would reach other elements."""
    shape, item = tuple(tensor.shape), tensor.element_size()
    unit = max(_ALIGNMENT // item, 1)
    if not shape or 0 in shape or shape[-1] % unit == 0:
        return None
    if isinstance(tensor, TensorSpec):
        offset, stored = tensor.offset, tensor.storage_bytes // item
    else:
        offset, stored = tensor.storage_offset(), tensor.untyped_storage().nbytes() // item
    rows = [stride for size, stride in zip(shape[:-1], tensor.stride(), strict=False) if size > 1 and stride]
    end = offset + shape[-1]
    if is_row_end_spare:
        end += -shape[-1] % unit
    if not (end % min(rows) if rows else stored > end):
        return None
    problem = f"a store would also write the {-shape[-1] % unit} elements after each row, which are not the view's"
    cure = (
        "Pass read_only=True if kernels only load through it, or spare_padding=True if those elements hold nothing. "
        "A descriptor from tritoncompat.language.make_tensor_descriptor stops at the edge."
    )
    return "overrun", problem, cure


@constant
def _check(tensor: Any, block_shape: Sequence[int], may_overrun: bool) -> None:
    problems = [problem for problem in descriptor_problems(tensor, block_shape) if problem.rule != "overrun"]
    if all(size == 1 for size in block_shape):  # a stand-in, which a config's `pre_hook` resizes
        problems = [problem for problem in problems if problem.rule != "inner_block"]
    # What looks like the padding of a row may be another view's.
    if not problems and not may_overrun and (overrun := _overrun(tensor, is_row_end_spare=False)):
        problems.append(DescriptorProblem(*overrun))
    if problems:
        raise DescriptorError("\n- ".join(["This tensor cannot have that descriptor:", *map(str, problems)]))
    install.load()
    if not host_descriptors.exist():
        raise UnsupportedError(
            "tma.host is unsupported: this Triton has no TensorDescriptor. Pass the tensor, and make the descriptor in "
            "the kernel with tritoncompat.language.make_tensor_descriptor, which works on every release."
        )
    if getattr(tensor, "is_cuda", False):
        require("tma.host", tensor.device, emulated=True)


def tensor_descriptor(
    tensor: Any, block_shape: Sequence[int], *, read_only: bool = False, spare_padding: bool = False
) -> Any:
    """Triton's `TensorDescriptor` of a tensor, or an error that names the broken rules or the missing feature.

    A store through it writes up to 15 bytes past a row that does not end on 16 bytes. So such a view is refused, unless
    kernels only load through it (`read_only`) or those bytes hold nothing (`spare_padding`).
    """
    _check(tensor, block_shape, read_only or spare_padding)
    return host_descriptors.make(tensor, block_shape)


class _Scratch:
    def __enter__(self) -> None:
        self._scope = allocation.fallback_allocator(_allocate)
        self._scope.__enter__()

    def __exit__(self, *_: object) -> None:
        self._scope.__exit__(None, None, None)

    def __call__(self, function: F) -> F:
        @functools.wraps(function)
        def with_scratch(*args: Any, **kwargs: Any) -> Any:
            with scratch_allocator():
                return function(*args, **kwargs)

        return cast(F, with_scratch)


def _nothing() -> Any:
    return contextlib.nullcontext()  # Inductor brings its own allocator


@traced_as(_nothing)
def scratch_allocator() -> _Scratch:
    """A context manager and decorator under which kernels that make descriptors can launch, on the current thread.

    It gives Triton an allocator only if it has none. For autograd's thread, decorate `backward`.
    """
    return _Scratch()


def _allocate(size: int, alignment: int, stream: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch is None:
        raise UnsupportedError(
            "scratch_allocator takes its memory from torch. Import it, or call triton.set_allocator."
        )
    # torch's blocks are aligned to 512 bytes, are reused in stream order, and belong to a graph that is being captured.
    return torch.empty(size, dtype=torch.int8, device="cuda")
