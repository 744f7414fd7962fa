"""Find out whether two releases give the same result on a case's inputs, and if not, which of them is wrong."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tritoncompat._autotune.memory.snapshots import Outputs, Snapshot, View
from tritoncompat._autotune.verify.vote import ABOVE_NOISE, Runs, VoteResult, vote
from tritoncompat._tools.cases import cases, storages
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.compare.replayer import Build, Replayer, ReplayError
from tritoncompat._tools.compare.result import Agreement
from tritoncompat.errors import UnsupportedError

if TYPE_CHECKING:
    from torch import Tensor

_REFERENCES = (1, 2, 3)
_FIRST_SECONDS = 300.0  # for a launch that the program has made already
# Any later launch counts as hanging once it has taken both this long and this many times as long as the first.
_LEAST_SECONDS = 10.0
_TIMES_SLOWER = 100


@dataclass(frozen=True)
class NumbersVerdict:
    """How the results of one launch on two releases compare."""

    kind: Agreement
    distance: float = 0.0
    """The largest distance in relative norm, which is that of the argument named `tensor`."""
    tensor: str = ""
    blames: list[str] = field(default_factory=list)
    """The releases that are wrong."""
    is_unsteady: bool = False
    """Whether the wrong release gives another result on each run."""
    variable: str = ""
    """An assignment, such as "DISABLE_PTXAS_OPT=1", under which the wrong releases have given the right result."""
    expected: Tensor | None = None
    """The bytes of the tensor's storage after a right launch, or on the baseline if it is unclear which is right."""
    tolerance: float = 0.0
    """How far a right result may be from `expected`."""
    is_whole: bool = False
    """Whether the kernel also writes outside the tensor, so that all of its storage counts."""


@dataclass(frozen=True)
class _Suspect:
    """One release's result, with the results of the reference builds that judge it."""

    replayer: Replayer
    build: Build
    runs: Runs[Outputs]
    references: Sequence[Runs[Outputs]]
    last_is_unoptimized: bool
    """Whether the last reference is the first one again, with optimisation off."""


class Numbers:
    """Collects the results of one case in the host's memory, where no fault of the GPU reaches them."""

    def __init__(self, stem: str, case: Case) -> None:
        self._stem = stem
        inputs = storages.read(cases.data_of(stem))
        self._snapshot = Snapshot(storages.views(case, [inputs[str(index)] for index in range(len(inputs))]))
        self._storages = {str(case.tensors[view.name].storage): view.storage for view in self._snapshot.views}
        self._runs: dict[tuple[Replayer, Build], Runs[Outputs]] = {}
        self._last_outputs: dict[Replayer, Outputs] = {}
        self._distances: dict[object, float] = {}
        self._has_atomics = False
        self._first_took: float | None = None

    @property
    def seconds(self) -> float:
        """How long one launch may take."""
        if self._first_took is None:
            return _FIRST_SECONDS
        return max(_LEAST_SECONDS, _TIMES_SLOWER * self._first_took)

    def runs(self, replayer: Replayer, build: Build) -> Runs[Outputs]:
        """Return two results of a build, or raise `ReplayError`."""
        if (replayer, build) not in self._runs:
            self._runs[replayer, build] = Runs(self._run(replayer, build), self._run(replayer, build))
        return self._runs[replayer, build]

    def verdict(self, old: Replayer, new: Replayer, on_baseline: Build, *, means_the_same: bool) -> NumbersVerdict:
        """Compare a build on the baseline with the same call on the new release.

        Unless the kernel `means_the_same` on both, each release is held only to its own reference builds.
        """
        call = on_baseline.call
        before = self.runs(old, on_baseline)
        after = self.runs(new, Build(call))
        others = (before.second, after.first, after.second)
        gaps = {
            view.name: max(self._distance(view, before.first, other) for other in others)
            for view in self._snapshot.views
        }
        doubted = [view for view in self._snapshot.views if gaps[view.name] > view.tolerance]
        if not doubted:
            if all(_are_identical(before.first, other) for other in others):
                return NumbersVerdict("identical")
            return self._rounding(before.first, after.first, gaps)

        references = self._reference_builds(old, new, call)
        suspects = [
            self._suspect(old, on_baseline, references, others=[new] if means_the_same else []),
            self._suspect(new, Build(call), references, others=[old] if means_the_same else []),
        ]
        verdicts = [self._judge(view, suspects, gaps[view.name]) for view in doubted]

        def severity(verdict: NumbersVerdict) -> tuple[bool, bool, bool, float]:
            return new.label in verdict.blames, verdict.kind == "unclear", bool(verdict.blames), verdict.distance

        return max(verdicts, key=severity)

    def _rounding(self, before: Outputs, after: Outputs, gaps: dict[str, float]) -> NumbersVerdict:
        """Name the tensor that differs most, where all are within their tolerance."""
        for view in self._snapshot.views:
            strict = self._snapshot.distance(view, before, after, in_any_order=self._has_atomics, is_strict=True)
            if strict <= view.tolerance:  # or a sum has cancelled, and only its rounding is left
                gaps[view.name] = max(gaps[view.name], strict)
        name = max(gaps, key=gaps.__getitem__)
        return NumbersVerdict("rounding", gaps[name], name)

    def _reference_builds(self, old: Replayer, new: Replayer, call: int) -> list[Build]:
        """Return the reference builds that launch on both, so that neither release has more votes."""
        builds = [Build(call, number) for number in _REFERENCES]
        for replayer in (old, new):
            replayer.compile_ahead({self._stem: builds})
        working = []
        for build in builds:
            with contextlib.suppress(ReplayError):  # a kernel need not work with other warps
                self.runs(old, build)
                self.runs(new, build)
                working.append(build)
        return working

    def _suspect(
        self, replayer: Replayer, build: Build, references: Sequence[Build], others: Sequence[Replayer]
    ) -> _Suspect:
        """Gather the votes on one release: its own reference builds, those of the `others`, and one unoptimised."""
        votes = [self.runs(voter, reference) for voter in (replayer, *others) for reference in references]
        unoptimized = self._unoptimized_runs(replayer, references[0]) if references else None
        if unoptimized is not None:
            votes.append(unoptimized)
        return _Suspect(replayer, build, self.runs(replayer, build), votes, unoptimized is not None)

    def _unoptimized_runs(self, replayer: Replayer, build: Build) -> Runs[Outputs] | None:
        """Return None if the build does not launch with optimisation off, as when it then needs too many registers."""
        try:
            return self.runs(replayer.unoptimized(self._stem).replayer, build)
        except (ReplayError, UnsupportedError):
            return None

    def _judge(self, view: View, suspects: Sequence[_Suspect], gap: float) -> NumbersVerdict:
        """Let the reference builds vote on each release's result for one tensor. `suspects` has the baseline first."""
        votes = [(suspect, self._vote(view, suspect)) for suspect in suspects]
        if wrong := [(suspect, result) for suspect, result in votes if result.kind in ("wrong", "unsteady")]:
            return self._blame(view, wrong)

        spread = max(self._distance(view, suspect.runs.first, suspect.runs.second) for suspect in suspects)
        # Both may be near the same references, and still a little too far from each other.
        old_trusted, new_trusted = ({id(each.references[index]) for index in result.trusted} for each, result in votes)
        are_both_right = all(result.kind == "right" for _, result in votes) and bool(old_trusted & new_trusted)
        if are_both_right or (self._has_atomics and gap <= ABOVE_NOISE * spread):
            return NumbersVerdict("varies" if spread else "rounding", gap, view.name)
        return self._expecting(NumbersVerdict("unclear", gap, view.name), view, suspects[0].runs)

    def _vote(self, view: View, suspect: _Suspect) -> VoteResult:
        return vote(
            suspect.runs,
            suspect.references,
            functools.partial(self._distance, view),
            view.tolerance,
            atomics=self._has_atomics,
            last_is_unoptimized=suspect.last_is_unoptimized,
        )

    def _blame(self, view: View, wrong: Sequence[tuple[_Suspect, VoteResult]]) -> NumbersVerdict:
        worst, result = max(wrong, key=lambda pair: pair[1].distance)
        blames = [suspect.replayer.label for suspect, _ in wrong]
        verdict = NumbersVerdict("wrong", result.distance, view.name, blames, is_unsteady=result.kind == "unsteady")
        trusted = worst.references[result.trusted[0]]
        verdict = self._expecting(verdict, view, trusted)

        def is_right_unoptimized(suspect: _Suspect) -> bool:
            runs = self._unoptimized_runs(suspect.replayer, suspect.build)
            if runs is None:
                return False
            return all(
                self._distance(view, trusted.first, run) <= verdict.tolerance for run in (runs.first, runs.second)
            )

        if all(is_right_unoptimized(suspect) for suspect, _ in wrong):
            return replace(verdict, variable=f"{worst.replayer.unoptimized(self._stem).variable}=1")
        return verdict

    def _expecting(self, verdict: NumbersVerdict, view: View, trusted: Runs[Outputs]) -> NumbersVerdict:
        """Add what a script needs in order to check a result."""
        return replace(
            verdict,
            expected=trusted.first.get(view.storage, view.storage.before),
            tolerance=max(view.tolerance, ABOVE_NOISE * self._distance(view, trusted.first, trusted.second)),
            is_whole=view.storage.reached is not None,
        )

    def _run(self, replayer: Replayer, build: Build) -> Outputs:
        path = f"{self._stem}.outputs"
        try:
            reply = replayer.launch(self._stem, build, self.seconds, path)
            if not reply.is_same:
                outputs = {self._storages[index]: content for index, content in storages.read(path).items()}
                self._last_outputs[replayer] = outputs
                # The snapshot may learn of bytes outside the arguments that the kernel writes, which count from now on.
                self._snapshot.adopt(outputs)
                self._distances.clear()
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
        self._has_atomics |= reply.has_atomics
        if self._first_took is None:
            self._first_took = reply.seconds
        return self._last_outputs[replayer]

    def _distance(self, view: View, first: Outputs, second: Outputs) -> float:
        key = view.name, frozenset([id(first), id(second)])
        if key not in self._distances:
            self._distances[key] = self._snapshot.distance(view, first, second, in_any_order=self._has_atomics)
        return self._distances[key]


def _are_identical(first: Outputs, second: Outputs) -> bool:
    return first.keys() == second.keys() and all(first[storage].equal(second[storage]) for storage in first)
