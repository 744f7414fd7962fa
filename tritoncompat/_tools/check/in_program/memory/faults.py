"""Decide whether one load or store goes wrong."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tritoncompat._tools.check.in_program.memory.elements import Descriptor, Element, Known, Memory, Pointer, Wrap
from tritoncompat._triton.compile.mlir import Operation

Index = tuple[int, ...]
Lanes = Callable[[Index], Element]
"""A value of the IR: it gives the element at an index. A scalar gives the same at any."""

_INT32 = 2**31
_TMA_GROUP_BYTES = 16


@dataclass(frozen=True)
class Wraps:
    """The `access` to `memory` has an offset that wraps in `operation`, which should give `value` if that is known."""

    access: Operation
    memory: Memory
    operation: Operation
    value: int | None
    is_certain: bool


@dataclass(frozen=True)
class Overruns:
    """The `access` to `memory` writes `extra` elements past each row of `width`."""

    access: Operation
    memory: Memory
    width: int
    extra: int
    is_certain: bool


Fault = Wraps | Overruns


def of_access(access: Operation, shape: Index, pointers: Lanes, mask: Lanes) -> tuple[bool, list[Wraps]]:
    """Return whether a load or a store of this shape has an active lane, and what its outermost lanes meet."""
    is_active = False
    found = []
    for index in _outermost_lanes(shape, mask):
        enabled = mask(index)
        is_active = is_active or not isinstance(enabled, Known) or bool(enabled.actual)
        if isinstance(enabled, Known) and not (enabled.actual or enabled.intended):
            continue
        pointer = pointers(index)
        if isinstance(pointer, Pointer) and (fault := _of_lane(access, pointer, enabled)):
            found.append(fault)
    return is_active, found


def last_true(holds: Callable[[int], bool], count: int) -> int:
    """Return the last of `count` numbers for which something holds, given that it does for 0 and up to some point."""
    low = 0
    high = count - 1
    if holds(high):
        return high
    while high - low > 1:
        middle = (low + high) // 2
        if holds(middle):
            low = middle
        else:
            high = middle
    return low


def _outermost_lanes(shape: Index, mask: Lanes) -> Iterator[Index]:
    """Yield the corners of a block, and those of the part that a mask such as `offsets < n` leaves of it."""

    def last_enabled(dimension: int) -> int:
        def is_enabled(position: int) -> bool:
            enabled = mask(tuple(position if each == dimension else 0 for each in range(len(shape))))
            return not isinstance(enabled, Known) or bool(enabled.actual or enabled.intended)

        return last_true(is_enabled, shape[dimension])

    return itertools.product(*(sorted({0, last_enabled(dimension), size - 1}) for dimension, size in enumerate(shape)))


def _of_lane(access: Operation, pointer: Pointer, enabled: Element) -> Wraps | None:
    """Judge one lane that is enabled, or may be, or was meant to be."""
    memory = pointer.memory
    offset = pointer.offset
    is_mask_known = isinstance(enabled, Known)
    room = memory.size - memory.start
    if isinstance(offset, Known):
        if offset.wrap is None or not _is_astray(memory, offset, enabled):
            return None
        return _wraps(access, memory, offset.wrap, is_certain=is_mask_known)
    if offset.wrap is not None:  # a wrapped term, beside one from memory
        return _wraps(access, memory, offset.wrap, is_certain=is_mask_known and room > _INT32)
    if offset.risk is not None and room > _INT32 * offset.risk.scale:
        return Wraps(access, memory, offset.risk.operation, None, is_certain=False)
    return None


def _is_astray(memory: Memory, offset: Known, enabled: Element) -> bool:
    """Say whether an offset that has wrapped does harm. A hash wraps on purpose, and then lands in its table."""
    is_made = not isinstance(enabled, Known) or bool(enabled.actual)
    is_meant = not isinstance(enabled, Known) or bool(enabled.intended)
    leaves_storage = is_made and not memory.holds(offset.actual)
    misses_element = is_meant and memory.holds(offset.intended) and abs(offset.intended - offset.actual) >= _INT32
    return leaves_storage or misses_element


def _wraps(access: Operation, memory: Memory, wrap: Wrap, *, is_certain: bool) -> Wraps:
    return Wraps(access, memory, wrap.operation, wrap.value, is_certain)


def of_tma_store(
    access: Operation, descriptor: Descriptor, offsets: Sequence[Element], block_width: int, *, may_vary: bool
) -> Overruns | None:
    """Judge a write through a descriptor. TMA clips a block at the tensor's edge only in groups of 16 bytes.

    If the last offset `may_vary`, another program or iteration than this one may reach the edge.
    """
    base = descriptor.base
    shape = _integers(descriptor.shape)
    strides = _integers(descriptor.strides)
    if descriptor.has_spare_padding or shape is None or strides is None or 0 in shape:
        return None
    if not isinstance(base, Pointer) or not isinstance(base.offset, Known):
        return None
    width = shape[-1]
    extra = -width % max(_TMA_GROUP_BYTES // descriptor.element_bytes, 1)
    row_end = (base.memory.start + base.offset.actual) // descriptor.element_bytes + width
    row_strides = [stride for size, stride in zip(shape[:-1], strides, strict=False) if size > 1 and stride]

    def has_more_after(end: int) -> bool:
        """Say whether the storage has elements between `end` and the next row, or after the only row."""
        if row_strides:
            return end % min(row_strides) != 0
        return base.memory.size // descriptor.element_bytes > end

    if not extra or not has_more_after(row_end):
        return None
    start = _integers(offsets)
    if start is None:
        is_at_edge = False
    else:
        has_rows = all(position < size for position, size in zip(start[:-1], shape, strict=False))
        is_at_edge = has_rows and width - block_width < start[-1] < width + extra
    if not is_at_edge and not may_vary:
        return None
    # Rows that are padded just to 16 bytes are what TMA asks for, and such padding mostly holds nothing.
    return Overruns(access, base.memory, width, extra, is_certain=is_at_edge and has_more_after(row_end + extra))


def _integers(values: Sequence[Element]) -> list[int] | None:
    """Return the integers that the GPU has for these values, or None unless all are known."""
    known = [value.actual for value in values if isinstance(value, Known)]
    return known if len(known) == len(values) else None
