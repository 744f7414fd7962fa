"""The pointers and the mask of one block of a tensor. Block pointers and emulated descriptors come down to this."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import triton.language as tl

from tritoncompat._shim.language.builtin import Number, State, plain

# Beyond any block's size, of at most 2**20, plus an offset of 32 bits.
_FAR = 2**31 + 2**20


class Layout(NamedTuple):
    """A tensor that is read in blocks. The strides have 64 bits."""

    base: tl.tensor
    shape: Sequence[tl.tensor]
    strides: Sequence[tl.tensor]
    block: Sequence[int]


def scalar(value: Number | float, dtype: tl.dtype, state: State) -> tl.tensor:
    """Convert a number, constant or not, to a tensor of this type."""
    value = plain(value)
    return value.to(dtype, **state) if isinstance(value, tl.tensor) else tl.full([], value, dtype, **state)


def addresses(
    layout: Layout, offsets: Sequence[tl.tensor], checked: Collection[int], state: State, *, as_matrix: bool = False
) -> tuple[tl.tensor, tl.tensor | None]:
    """Return the pointers of the block at `offsets`, and a mask for the dimensions in `checked`.

    The offsets enter as one scalar, so that in a loop the compiler can hoist all the rest.

    With `as_matrix`, all dimensions but the last are folded into one.
    """
    pointers = layout.base
    start = scalar(0, tl.int64, state)
    inside = None
    index_along = _folded_index if as_matrix else _index
    for axis, (size, stride, offset) in enumerate(zip(layout.shape, layout.strides, offsets, strict=True)):
        index = index_along(layout.block, axis, state)
        pointers = pointers.__add__(index.to(tl.int64, **state).__mul__(stride, **state), **state)
        start = start.__add__(stride.__mul__(offset.to(tl.int64, **state), **state), **state)
        if axis in checked:
            within = _within(index, offset, size, state)
            inside = within if inside is None else inside.__and__(within, **state)
    return pointers.__add__(start, **state), inside


def filler(padding: str, element: tl.dtype) -> float:
    """Return the value that a load gives past an edge."""
    if padding == "nan":
        return float("nan")
    return 0.0 if element.is_floating() else 0


def _index(block: Sequence[int], axis: int, state: State) -> tl.tensor:
    index = tl.arange(0, block[axis], **state)
    others = [other for other in range(len(block)) if other != axis]
    return tl.expand_dims(index, others, **state) if others else index


def _folded_index(block: Sequence[int], axis: int, state: State) -> tl.tensor:
    matrix = [math.prod(block[:-1]), block[-1]]
    if axis == len(block) - 1:
        return _index(matrix, 1, state)
    rows = _index(matrix, 0, state)
    return rows.__floordiv__(math.prod(block[axis + 1 : -1]), **state).__mod__(block[axis], **state)


def _within(index: tl.tensor, offset: tl.tensor, size: tl.tensor, state: State) -> tl.tensor:
    """Return whether 0 <= offset + index < size, with one unsigned 32-bit comparison for each element."""
    # 64-bit scalars are first brought into the range of 32 bits, in a way that leaves the answer as it is.
    if offset.dtype.primitive_bitwidth > 32:
        passed = _at_least(offset, 0, state)
        size = size.to(tl.int64, **state).__sub__(passed, **state)
        offset = _at_least(offset.__sub__(passed, **state), -(2**30), state)
    if size.dtype.primitive_bitwidth > 32:
        size = _either(size.__lt__(scalar(_FAR, tl.int64, state), **state), size, _FAR, state)
    # Added with their signs, since a debug build would take a wrap for an overflow.
    position = index.__add__(offset.to(tl.int32, **state), **state).to(tl.uint32, **state)
    return position.__lt__(_at_least(size, 0, state).to(tl.uint32, **state), **state)


def _at_least(value: tl.tensor, least: int, state: State) -> tl.tensor:
    return _either(value.__gt__(least, **state), value, least, state)


def _either(condition: tl.tensor, value: tl.tensor, otherwise: int, state: State) -> tl.tensor:
    """Return `value if condition else otherwise`.

    Unlike `where` or `maximum`, a product keeps on every release what Triton knows of the value's divisors.
    """
    constant = scalar(otherwise, value.dtype, state)
    difference = value.__sub__(constant, **state)
    return difference.__mul__(condition.to(value.dtype, **state), **state).__add__(constant, **state)
