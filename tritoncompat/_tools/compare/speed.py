"""Time some builds in turn, and tell a change from noise. It is a pure function of the times that it is given."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Clock = Callable[[int], float]
"""Launches one build this many times, and returns the median in microseconds."""

_ROUNDS = 8
_MICROSECONDS_A_ROUND, _MOST_REPEATS = 10_000, 15
# Two processes differ by this much on one binary, steadily, through where their tensors lie.
_LEAST_SHARE, _LEAST_MICROSECONDS = 0.05, 1.0


@dataclass(frozen=True)
class Speed:
    """The microseconds of each call on each release. `ratio` is of the fastest of each, and 1 if within the `noise`."""

    old: dict[int, float]
    new: dict[int, float]
    noise: float
    ratio: float


def measure(old: Mapping[int, Clock], new: Mapping[int, Clock]) -> Speed:
    """A change counts only if a second measurement shows it too. The smaller of the two is reported."""
    slowest = max(clock(1) for clock in (*old.values(), *new.values()))
    repeats = max(1, min(_MOST_REPEATS, int(_MICROSECONDS_A_ROUND / max(slowest, 1.0))))
    first = _once(old, new, repeats)
    if first.ratio == 1:
        return first
    second = _once(old, new, repeats)
    if (first.ratio - 1) * (second.ratio - 1) <= 0:
        return Speed(second.old, second.new, max(first.noise, second.noise), 1.0)
    return min(first, second, key=lambda each: abs(each.ratio - 1))


def _once(old: Mapping[int, Clock], new: Mapping[int, Clock], repeats: int) -> Speed:
    """The builds take turns, in both orders, so that drift falls on all alike."""
    sides: list[dict[int, list[float]]] = [{call: [] for call in clocks} for clocks in (old, new)]
    turns = [(clocks[call], side[call]) for clocks, side in zip((old, new), sides, strict=True) for call in clocks]
    for number in range(_ROUNDS):
        for clock, times in turns[:: -1 if number % 2 else 1]:
            times.append(clock(repeats))
    best = [min(side.values(), key=statistics.median) for side in sides]
    before, after = map(statistics.median, best)
    noise = max(sum(map(_spread, best)), _LEAST_SHARE * before, _LEAST_MICROSECONDS)
    on_old, on_new = ({call: statistics.median(times) for call, times in side.items()} for side in sides)
    return Speed(on_old, on_new, noise, after / before if abs(after - before) > noise and before > 0 else 1.0)


def _spread(times: Sequence[float]) -> float:
    """Return the range of the rounds without the two extremes, so that one disturbed round hides no change."""
    ordered = sorted(times)
    return ordered[-2] - ordered[1]
