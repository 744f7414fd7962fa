"""Decide, from distances alone, whether one build's result is right."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

R = TypeVar("R")

# How many times the distance between two runs of one build a difference must be, to count as more than noise.
ABOVE_NOISE = 5


@dataclass(frozen=True)
class Runs(Generic[R]):
    """Two results of one build on the same inputs."""

    first: R
    second: R


@dataclass(frozen=True)
class VoteResult:
    """`trusted` are the references that agree on a result. `distance` is the suspect's, from them or from itself."""

    kind: Literal["right", "wrong", "unsteady", "unclear"]
    trusted: tuple[int, ...]
    distance: float


def vote(
    suspect: Runs[R],
    plain: Sequence[Runs[R]],
    distance: Callable[[R, R], float],
    tolerance: float,
    *,
    atomics: bool,
    last_is_unoptimized: bool = False,
) -> VoteResult:
    """Judge a build by the reference builds, among which it may be itself.

    No majority of all builds is asked, since several may share a fault. With `atomics`, results depend on the order in
    which blocks run, so it takes two steady builds to convict.

    With `last_is_unoptimized`, the last build is the first one with optimisation off. Where the two differ, the
    optimiser is at fault, and the last one alone is believed. Where they agree, it would only give the first two votes.
    """
    spreads = [distance(runs.first, runs.second) for runs in plain]
    others = [spread for runs, spread in zip(plain, spreads, strict=True) if runs is not suspect]
    tolerance = max(tolerance, ABOVE_NOISE * (max if atomics else min)(others, default=0.0))
    steady = [index for index, spread in enumerate(spreads) if spread <= tolerance]

    def camp_of(index: int) -> tuple[int, ...]:
        return tuple(other for other in steady if distance(plain[index].first, plain[other].first) <= tolerance)

    last = len(plain) - 1
    is_overruled = last_is_unoptimized and last in steady and 0 not in camp_of(last)
    if last_is_unoptimized and last in steady and not is_overruled and len(others) > 1:
        steady.remove(last)
    camps = {camp_of(last)} if is_overruled else set(map(camp_of, steady))
    largest = sorted(camp for camp in camps if len(camp) == max(map(len, camps)))
    references = [plain[index] for index in (largest[0] if len(largest) == 1 else steady)]
    gap = max(
        (distance(run, runs.first) for run in (suspect.first, suspect.second) for runs in references), default=0.0
    )
    spread = distance(suspect.first, suspect.second)
    if len(largest) != 1 or not any(runs is not suspect for runs in references):
        return VoteResult("unclear", tuple(steady), max(gap, spread))
    trusted = largest[0]
    # The nearest counts: the camp's own members may be up to the tolerance apart.
    gap = max(min(distance(run, runs.first) for runs in references) for run in (suspect.first, suspect.second))
    if max(gap, spread) <= tolerance:
        return VoteResult("right", trusted, gap)
    if atomics and len(trusted) < 2 and not is_overruled:
        return VoteResult("unclear", trusted, max(gap, spread))
    return VoteResult("unsteady", trusted, spread) if spread > tolerance else VoteResult("wrong", trusted, gap)
