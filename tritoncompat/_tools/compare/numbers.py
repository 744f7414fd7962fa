"""Find out whether two releases give the same result on a case's inputs, and if not, which of them is wrong."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tritoncompat._autotune.memory.snapshots import Outputs, Snapshot, View
from tritoncompat._autotune.verify.vote import ABOVE_NOISE, Runs, vote
from tritoncompat._tools.cases import cases, storages
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.compare.replayer import Build, Replayer, ReplayError
from tritoncompat._tools.compare.result import Agreement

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
    expected: Tensor | None = None
    """The bytes of the tensor's storage after a right launch, or on the baseline if it is unclear which is right."""
    tolerance: float = 0.0
    """How far a right result may be from `expected`."""
    is_whole: bool = False
    """Whether the kernel also writes outside the tensor, so that all of its storage counts."""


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

    def verdict(self, old: Replayer, new: Replayer, on_baseline: Build) -> NumbersVerdict:
        """Compare a build on the baseline with the same call on the new release."""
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

        references = self._references(old, new, call)
        suspects = {old.label: before, new.label: after}
        verdicts = [self._judge(view, suspects, references, gaps[view.name]) for view in doubted]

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

    def _references(self, old: Replayer, new: Replayer, call: int) -> list[Runs[Outputs]]:
        """Return the results of the reference builds that launch on both, so that neither release has more votes."""
        builds = [Build(call, number) for number in _REFERENCES]
        for replayer in (old, new):
            replayer.compile_ahead({self._stem: builds})
        references: list[Runs[Outputs]] = []
        for build in builds:
            with contextlib.suppress(ReplayError):  # a kernel need not work with other warps
                references += [self.runs(old, build), self.runs(new, build)]
        return references

    def _judge(
        self, view: View, suspects: Mapping[str, Runs[Outputs]], references: Sequence[Runs[Outputs]], gap: float
    ) -> NumbersVerdict:
        """Let the reference builds vote on each release's result for one tensor. `suspects` has the baseline first."""
        distance = functools.partial(self._distance, view)
        votes = {
            label: vote(runs, references, distance, view.tolerance, atomics=self._has_atomics)
            for label, runs in suspects.items()
        }
        blames = [label for label in votes if votes[label].kind in ("wrong", "unsteady")]
        if blames:
            worst = votes[max(blames, key=lambda label: votes[label].distance)]
            verdict = NumbersVerdict("wrong", worst.distance, view.name, blames, is_unsteady=worst.kind == "unsteady")
            return self._expecting(verdict, view, references[worst.trusted[0]])

        spread = max(distance(runs.first, runs.second) for runs in suspects.values())
        are_right = all(each.kind == "right" for each in votes.values())
        if are_right or (self._has_atomics and gap <= ABOVE_NOISE * spread):
            return NumbersVerdict("varies" if spread else "rounding", gap, view.name)
        baseline = next(iter(suspects.values()))
        return self._expecting(NumbersVerdict("unclear", gap, view.name), view, baseline)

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
