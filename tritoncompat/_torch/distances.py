"""How far two results of a kernel are apart, and how far they may be."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any

Tensor = Any
DType = Any

_CHUNK = 2**22
# In relative norm. Builds that sum in another order differ by a few roundings of the narrowest type on the way.
_TOLERANCES = {"float64": 5e-3, "float32": 5e-3, "float16": 1e-2, "bfloat16": 2e-2}
_TOLERANCE_OF_NARROW_FLOATS = 0.1
_TOLERANCE_OF_INTEGERS = 2e-2


def tolerance(dtype: DType) -> float:
    if not dtype.is_floating_point:
        return _TOLERANCE_OF_INTEGERS
    return _TOLERANCES.get(str(dtype).removeprefix("torch."), _TOLERANCE_OF_NARROW_FLOATS)


def integer_type(size: int) -> DType:
    return getattr(sys.modules["torch"], f"int{8 * size}")


@functools.cache
def comparable_type(dtype: DType) -> DType:
    """Return the type to compare in: a complex number's parts, or bytes where torch cannot read the values."""
    torch = sys.modules["torch"]
    if dtype.is_complex:
        return dtype.to_real()
    try:
        torch.zeros(8, dtype=torch.uint8, device="cpu").view(dtype).double()
    except RuntimeError:  # packed float4, for one
        return torch.uint8
    return dtype


def typical_size(values: Tensor) -> float:
    """Return the root mean square of floats, and 0 for other types."""
    if not values.is_floating_point():
        return 0.0
    return float(values[:_CHUNK].double().nan_to_num(0, 0, 0).square().mean().sqrt())


def between(before: Tensor, first: Tensor, second: Tensor, *, floor: float) -> float:
    """Return the relative distance over the elements that either has changed. `floor` is too small to count."""
    written = unequal = lone_infinities = 0
    difference = first_size = second_size = 0.0
    for start, one, other in zip(before.split(_CHUNK), first.split(_CHUNK), second.split(_CHUNK), strict=True):
        is_written = _differs(start, one) | _differs(start, other)
        one, other = one.double()[is_written], other.double()[is_written]
        finite = one.isfinite() & other.isfinite()
        written += len(one)
        lone_infinities += int((one.isfinite() != other.isfinite()).sum())
        one, other = one[finite].clamp(-1e150, 1e150), other[finite].clamp(-1e150, 1e150)
        unequal += int((one != other).sum())
        difference += float((one - other).square().sum())
        first_size += float(one.square().sum())
        second_size += float(other.square().sum())
    if not written:
        return 0.0
    squared = difference / max(first_size, second_size) if difference else 0.0
    if not first.is_floating_point():
        return min(math.sqrt(squared), unequal / written)  # a tie may fall either way, and move an index far
    if difference <= written * floor**2:
        squared = 0.0
    return math.sqrt(squared + lone_infinities / written)


def between_sorted(before: Tensor, first: Tensor, second: Tensor) -> float:
    """Return the distance if the order of the changed elements does not count, as where atomics hand out places."""
    written = _differs(before, first) | _differs(before, second)
    one, other = (values.double()[written].sort().values for values in (first, second))
    return between(one.new_full(one.shape, math.nan), one, other, floor=0.0)


def _differs(first: Tensor, second: Tensor) -> Tensor:
    """Compare bit by bit, so that a NaN equals itself."""
    bits = integer_type(first.element_size())
    return first.view(bits) != second.view(bits)
