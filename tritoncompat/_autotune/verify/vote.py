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
    """What the reference builds say of a suspect build. It is "unsteady" if two of its own runs differ.

    `trusted` are the indices of the references that agree on a result. `distance` is the suspect's, from that result or
    from itself.
    """

    kind: Literal["right", "wrong", "unsteady", "unclear"]
    trusted: tuple[int, ...]
    distance: float


def vote(
    suspect: Runs[R],
    references: Sequence[Runs[R]],
    distance: Callable[[R, R], float],
    tolerance: float,
    *,
    atomics: bool,
    last_is_unoptimized: bool = False,
) -> VoteResult:
    """Judge a build by the reference builds, among which it may be itself.

    No majority of all builds is asked, since several may share a bug. With `atomics`, results depend on the order in
    which blocks run, so it takes two steady builds to find it wrong.

    With `last_is_unoptimized`, the last build is the first one with optimisation off. Where the two differ, the
    optimiser is at fault, and the last one alone is believed. Where they agree, it would only give the first two votes.
    """
    # A build's spread is the distance between its two runs. That of the other builds is noise.
    spreads = [distance(runs.first, runs.second) for runs in references]
    other_spreads = [spread for runs, spread in zip(references, spreads, strict=True) if runs is not suspect]
    noise = max(other_spreads, default=0.0) if atomics else min(other_spreads, default=0.0)
    tolerance = max(tolerance, ABOVE_NOISE * noise)
    steady = [index for index, spread in enumerate(spreads) if spread <= tolerance]

    def agreeing_with(index: int) -> tuple[int, ...]:
        result = references[index].first
        return tuple(other for other in steady if distance(result, references[other].first) <= tolerance)

    last = len(references) - 1
    is_optimizer_at_fault = False
    if last_is_unoptimized and last in steady:
        is_optimizer_at_fault = 0 not in agreeing_with(last)
        if not is_optimizer_at_fault and len(other_spreads) > 1:
            steady.remove(last)
    groups = {agreeing_with(last)} if is_optimizer_at_fault else set(map(agreeing_with, steady))
    largest_size = max(map(len, groups), default=0)
    largest = [group for group in groups if len(group) == largest_size]
    voters = [references[index] for index in (largest[0] if len(largest) == 1 else steady)]
    own_results = (suspect.first, suspect.second)
    own_spread = distance(suspect.first, suspect.second)

    if len(largest) != 1 or all(runs is suspect for runs in voters):
        widest_gap = max((distance(result, runs.first) for result in own_results for runs in voters), default=0.0)
        return VoteResult("unclear", tuple(steady), max(widest_gap, own_spread))
    trusted = largest[0]
    # The nearest voter counts, since the voters themselves may be up to the tolerance apart.
    gap = max(min(distance(result, runs.first) for runs in voters) for result in own_results)
    if max(gap, own_spread) <= tolerance:
        return VoteResult("right", trusted, gap)
    if atomics and len(trusted) < 2 and not is_optimizer_at_fault:
        return VoteResult("unclear", trusted, max(gap, own_spread))
    if own_spread > tolerance:
        return VoteResult("unsteady", trusted, own_spread)
    return VoteResult("wrong", trusted, gap)
