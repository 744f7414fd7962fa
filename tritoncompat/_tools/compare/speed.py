"""Time some builds in turn, and tell a change from noise. The clocks are given, so this needs no GPU."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Clock = Callable[[int], float]
"""Launches one build this many times, and returns the median in microseconds."""

_ROUNDS = 8
_MICROSECONDS_A_ROUND = 10_000
_MOST_REPEATS = 15
# Two processes differ by this much on one binary, steadily, through where their tensors lie.
_LEAST_SHARE = 0.05
_LEAST_MICROSECONDS = 1.0


@dataclass(frozen=True)
class Speed:
    """The microseconds of each call on each release. `ratio` is of the fastest of each, and 1 if within the `noise`."""

    old: dict[int, float]
    new: dict[int, float]
    noise: float
    ratio: float


def measure(old: Mapping[int, Clock], new: Mapping[int, Clock]) -> Speed:
    """Time the calls of both releases. A change must show in two measurements, of which the smaller is returned."""
    slowest = max(clock(1) for clock in (*old.values(), *new.values()))
    repeats = max(1, min(_MOST_REPEATS, int(_MICROSECONDS_A_ROUND / max(slowest, 1.0))))
    first = _once(old, new, repeats)
    if first.ratio == 1:
        return first
    second = _once(old, new, repeats)
    is_confirmed = second.ratio != 1 and (first.ratio > 1) == (second.ratio > 1)
    if not is_confirmed:
        return Speed(second.old, second.new, max(first.noise, second.noise), 1.0)
    return min(first, second, key=lambda each: abs(each.ratio - 1))


def _once(old: Mapping[int, Clock], new: Mapping[int, Clock], repeats: int) -> Speed:
    """Measure once. The builds take turns, in both orders, so that drift falls on all alike."""
    old_rounds: dict[int, list[float]] = {call: [] for call in old}
    new_rounds: dict[int, list[float]] = {call: [] for call in new}
    turns = [(old[call], old_rounds[call]) for call in old] + [(new[call], new_rounds[call]) for call in new]
    for _ in range(_ROUNDS):
        for clock, times in turns:
            times.append(clock(repeats))
        turns.reverse()

    old_best = min(old_rounds.values(), key=statistics.median)
    new_best = min(new_rounds.values(), key=statistics.median)
    before = statistics.median(old_best)
    after = statistics.median(new_best)
    noise = max(_spread(old_best) + _spread(new_best), _LEAST_SHARE * before, _LEAST_MICROSECONDS)
    ratio = after / before if before > 0 and abs(after - before) > noise else 1.0
    return Speed(_medians(old_rounds), _medians(new_rounds), noise, ratio)


def _medians(rounds: Mapping[int, Sequence[float]]) -> dict[int, float]:
    return {call: statistics.median(times) for call, times in rounds.items()}


def _spread(times: Sequence[float]) -> float:
    """Return the range of the rounds without the two extremes, so that one disturbed round hides no change."""
    ordered = sorted(times)
    return ordered[-2] - ordered[1]
