"""The reference for the samples of `tl.softmax`."""

from __future__ import annotations

import math
from collections.abc import Sequence

SCORES = [0.0, 1.0, 2.0, 3.0, -1.0, 5.0, 0.5, 0.0, 2.0, 2.0, 2.0, 2.0, -4.0, 0.0, 1.5, -2.0]


def by_rows(values: Sequence[float], width: int) -> list[float]:
    """Return the softmax of each row of a flat matrix that has this many columns."""
    result = []
    for start in range(0, len(values), width):
        powers = [math.exp(value) for value in values[start : start + width]]
        result += [power / sum(powers) for power in powers]
    return result
