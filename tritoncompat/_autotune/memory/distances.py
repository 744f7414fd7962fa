"""Measure how far two results of a kernel are apart, and say how far they may be."""

from __future__ import annotations

import functools
import math
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor, dtype

# Large tensors are compared a part at a time, so that the temporaries stay small.
_CHUNK_ELEMENTS = 2**21
_CHUNK_BYTES = 2**25
_SAMPLE_ELEMENTS = 2**20
_LARGEST_TO_SQUARE = 1e150

# In relative norm. Builds that sum in another order differ by a few roundings of the narrowest type on the way.
_TOLERANCES = {"float64": 5e-3, "float32": 5e-3, "float16": 1e-2, "bfloat16": 2e-2}
_TOLERANCE_OF_NARROW_FLOATS = 0.1
_TOLERANCE_OF_INTEGERS = 2e-2


def tolerance(element_type: dtype) -> float:
    """Return the distance up to which two results of this type count as the same."""
    if not element_type.is_floating_point:
        return _TOLERANCE_OF_INTEGERS
    return _TOLERANCES.get(str(element_type).removeprefix("torch."), _TOLERANCE_OF_NARROW_FLOATS)


def integer_type(size: int) -> dtype:
    """Return torch's signed integer type of so many bytes."""
    return getattr(sys.modules["torch"], f"int{8 * size}")


@functools.cache
def comparable_type(element_type: dtype) -> dtype:
    """Return the type to compare in: a complex number's parts, or bytes where torch cannot read the values."""
    torch = sys.modules["torch"]
    if element_type.is_complex:
        return element_type.to_real()
    try:
        torch.zeros(8, dtype=torch.uint8, device="cpu").view(element_type).double()
    except RuntimeError:  # as for packed float4
        return torch.uint8
    return element_type


def typical_size(tensor: Tensor) -> float:
    """Return the root mean square of a tensor's first elements, or 0 if they are not floats."""
    if not tensor.is_floating_point() or comparable_type(tensor.dtype) != tensor.dtype or not tensor.numel():
        return 0.0
    sample = tensor.detach()
    for dimension in range(sample.dim()):
        length = sample.shape[dimension]
        kept = max(1, length * _SAMPLE_ELEMENTS // sample.numel())
        sample = sample.narrow(dimension, 0, min(length, kept))
    return float(sample.double().nan_to_num(0, 0, 0).square().mean().sqrt())


def are_equal(first: Tensor, second: Tensor) -> bool:
    """Compare two tensors of bytes. On a GPU, `equal` takes a byte for each element, so it gets a part at a time."""
    parts = zip(first.split(_CHUNK_BYTES), second.split(_CHUNK_BYTES), strict=True)
    return all(one.equal(other) for one, other in parts)


def between(before: Tensor, first: Tensor, second: Tensor, *, floor: float) -> float:
    """Return the relative distance between two results, over the elements that either has changed from `before`.

    A difference whose root mean square is at most `floor` counts as none.
    """
    chunks = zip(*(tensor.split(_CHUNK_ELEMENTS) for tensor in (before, first, second)), strict=True)
    sums: Tensor = sum(_sums(*chunk) for chunk in chunks)
    written, unequal, lone_infinities, difference, first_size, second_size = sums.tolist()
    if not written:
        return 0.0
    squared = difference / max(first_size, second_size) if difference else 0.0
    if not first.is_floating_point():
        # A tie may fall either way and move an index far, so a few unequal elements are allowed.
        return float(min(math.sqrt(squared), unequal / written))
    if difference <= written * floor**2:
        squared = 0.0
    return math.sqrt(squared + lone_infinities / written)


def _sums(before: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Return three counts and three sums of squares for `between`, as one tensor, without waiting for the GPU."""
    is_written = _differs(before, first) | _differs(before, second)
    one = first.double()
    other = second.double()
    is_lone_infinity = is_written & (one.isfinite() != other.isfinite())
    is_left_out = ~(is_written & one.isfinite() & other.isfinite())
    one = one.masked_fill(is_left_out, 0).clamp_(-_LARGEST_TO_SQUARE, _LARGEST_TO_SQUARE)
    other = other.masked_fill(is_left_out, 0).clamp_(-_LARGEST_TO_SQUARE, _LARGEST_TO_SQUARE)
    counts = [marks.sum().double() for marks in (is_written, one != other, is_lone_infinity)]
    squares = [(values * values).sum() for values in (one - other, one, other)]
    return sys.modules["torch"].stack([*counts, *squares])


def between_sorted(before: Tensor, first: Tensor, second: Tensor) -> float:
    """Return the distance if the order of the changed elements does not count, as where atomics hand out places."""
    is_written = _differs(before, first) | _differs(before, second)
    one = first.double()[is_written].sort().values
    other = second.double()[is_written].sort().values
    return between(one.new_full(one.shape, math.nan), one, other, floor=0.0)  # so that every element counts as changed


def _differs(first: Tensor, second: Tensor) -> Tensor:
    """Compare bit by bit, so that a NaN equals itself."""
    bits = integer_type(first.element_size())
    return first.view(bits) != second.view(bits)
