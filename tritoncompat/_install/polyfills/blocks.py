"""Move elements about a block with only what every release has: broadcasts, reshapes and reductions of integers."""

from __future__ import annotations

import ast
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills.operands import cast, shape_of, stock
from tritoncompat._install.polyfills.site import Site

_INTEGERS_BY_WIDTH = {8: tl.int8, 16: tl.int16, 32: tl.int32, 64: tl.int64}


def positions(site: Site, size: int, axis: int, rank: int) -> Any:
    """Return the numbers below `size` along one axis of a block of this rank, whose other sizes are 1."""
    block = stock(site, tl.arange, 0, size)
    for other in range(rank):
        if other != axis:
            block = stock(site, tl.expand_dims, block, other)
    return block


def pick(site: Site, block: Any, is_chosen: Any, axis: int) -> Any:
    """Reduce a block along an axis to the one element for which `is_chosen` is true.

    It takes the greatest of the elements' bits, since a reduction of floats would change a negative zero or a NaN.
    """
    bits = _to_bits(site, block)
    lowest = -(2 ** (bits.dtype.int_bitwidth - 1))
    chosen = stock(site, tl.where, is_chosen, bits, lowest)
    return _from_bits(site, stock(site, tl.max, chosen, axis), block.dtype)


def leading(site: Site, block: Any, axis: int, count: int) -> Any:
    """Return the first `count` elements along an axis, where `count` divides its size."""
    shape = shape_of(block)
    parts = shape[axis] // count
    if parts == 1:
        return block
    split = stock(site, tl.reshape, block, [*shape[:axis], parts, count, *shape[axis + 1 :]])
    return pick(site, split, _is_first(site, parts, axis, len(shape) + 1), axis)


def repeated(site: Site, block: Any, axis: int, size: int) -> Any:
    """Lengthen an axis to at least this size, with copies of the block."""
    shape = shape_of(block)
    if shape[axis] >= size:
        return block
    stacked = [*shape[:axis], size // shape[axis], *shape[axis:]]
    copies = stock(site, tl.broadcast_to, stock(site, tl.expand_dims, block, axis), stacked)
    return stock(site, tl.reshape, copies, [*shape[:axis], size, *shape[axis + 1 :]])


def padded(site: Site, block: Any, axis: int, size: int) -> Any:
    """Lengthen an axis to at least this size, with zeros."""
    shape = shape_of(block)
    if shape[axis] >= size:
        return block
    is_original = site.operate(ast.Lt, positions(site, size, axis, len(shape)), shape[axis])
    bits = stock(site, tl.where, is_original, _to_bits(site, repeated(site, block, axis, size)), 0)
    return _from_bits(site, bits, block.dtype)


def _is_first(site: Site, size: int, axis: int, rank: int) -> Any:
    return site.operate(ast.Eq, positions(site, size, axis, rank), 0)


def _to_bits(site: Site, block: Any) -> Any:
    """Return integers of 32 or 64 bits that hold a block's elements exactly, whatever their type."""
    if block.dtype.is_ptr():
        return cast(site, block, tl.int64)
    if block.dtype == tl.int1:
        return cast(site, block, tl.int32)
    width = block.dtype.primitive_bitwidth
    bits = stock(site, tl.cast, block, _INTEGERS_BY_WIDTH[width], bitcast=True)
    return cast(site, bits, _INTEGERS_BY_WIDTH[max(width, 32)])


def _from_bits(site: Site, bits: Any, dtype: Any) -> Any:
    if dtype.is_ptr() or dtype == tl.int1:
        return cast(site, bits, dtype)
    narrow = cast(site, bits, _INTEGERS_BY_WIDTH[dtype.primitive_bitwidth])
    return stock(site, tl.cast, narrow, dtype, bitcast=True)
