"""The matrices of the samples for `tl.dot`, as flat lists. Their products are exact in every type."""

from __future__ import annotations

from collections.abc import Sequence


def small_integers(count: int) -> list[int]:
    """Return numbers from -5 to 5, which repeat with a period that no power of two divides."""
    return [index * 7 % 11 - 5 for index in range(count)]


def product(left: Sequence[int], right: Sequence[int], inner: int) -> list[int]:
    """Multiply two matrices. The left one has `inner` columns, and the right one as many rows."""
    width = len(right) // inner
    rows = [left[start : start + inner] for start in range(0, len(left), inner)]
    columns = [right[start::width] for start in range(width)]
    return [sum(map(int.__mul__, row, column)) for row in rows for column in columns]


def transposed(matrix: Sequence[int], width: int) -> list[int]:
    """Return the transpose of a matrix that has this many columns."""
    return [value for column in range(width) for value in matrix[column::width]]


SQUARE = small_integers(256)
"""A matrix of 16 by 16."""
SQUARED = product(SQUARE, SQUARE, 16)
