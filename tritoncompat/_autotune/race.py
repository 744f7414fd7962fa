"""Find the fastest of some entrants with few measurements, by dropping the clearly slow after each heat."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Heat(NamedTuple):
    """Each entrant runs `rounds` times. Those within `slack` times the leader's time go on."""

    rounds: int
    slack: float


# One time alone may be an outlier, so the first heat drops nobody. It tells how long a round takes.
HEATS = (Heat(1, math.inf), Heat(2, 1.3), Heat(6, 1.12), Heat(16, 1.04), Heat(50, 1.0))
_MILLISECONDS_EACH = 100.0  # what Triton spends on every config


def race(entrants: Sequence[T], clock: Callable[[Sequence[T]], list[float]]) -> list[list[float]]:
    """Each entrant's median and its 20th and 80th percentiles. The winner's median is the least.

    `clock` runs entrants in the order given and returns their times. They take turns, so drift falls on all alike.
    """
    samples: list[list[float]] = [[] for _ in entrants]
    alive = list(range(len(entrants)))
    for heat in HEATS:
        order = []
        for round_number in range(_affordable(heat.rounds, samples[alive[0]])):
            order += alive[::-1] if round_number % 2 else alive
        for index, milliseconds in zip(order, clock([entrants[index] for index in order]), strict=True):
            samples[index].append(milliseconds)
        scores = {index: _score(samples[index]) for index in alive}
        alive.sort(key=scores.__getitem__)
        if heat.slack < math.inf:
            alive = [index for index in alive if scores[index] <= heat.slack * scores[alive[0]]]
            if len(alive) == 1:
                break
    quantiles = [_quantiles(times) for times in samples]
    # One that left early has few times, taken at another moment, so its median may lie below the winner's.
    floor = math.nextafter(quantiles[alive[0]][0], math.inf)
    for index, (median, low, high) in enumerate(quantiles):
        if index != alive[0] and median < floor:
            quantiles[index] = [floor, low, max(high, floor)]
    return quantiles


def _affordable(rounds: int, leaders_times: Sequence[float]) -> int:
    if not leaders_times or min(leaders_times) <= 0:
        return rounds
    left = (_MILLISECONDS_EACH - sum(leaders_times)) / min(leaders_times)
    return max(1, min(rounds, int(left)))


def _score(times: Sequence[float]) -> float:
    """Noise only adds time, so of very few times the least says most."""
    return min(times) if len(times) <= 3 else statistics.median(times)


def _quantiles(times: Sequence[float]) -> list[float]:
    low, _, _, high = statistics.quantiles(times, n=5, method="inclusive")
    return [statistics.median(times), low, high]
