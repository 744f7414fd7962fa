"""Do two releases give the same result on a case's inputs, and if not, which of them is wrong?"""

from __future__ import annotations

import contextlib
import functools
import os
from dataclasses import dataclass, field
from typing import Literal

from tritoncompat._autotune.memory.distances import Tensor
from tritoncompat._autotune.memory.snapshots import Outputs, Snapshot, View
from tritoncompat._autotune.verify.vote import ABOVE_NOISE, Runs, vote
from tritoncompat._tools.cases import cases, storages
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.compare.replayer import Build, Replayer, ReplayError

Agreement = Literal["identical", "rounding", "varies", "unclear", "wrong"]
"""From the best to the worst."""

_PLAIN_BUILDS = (1, 2, 3)
_FIRST_SECONDS = 300.0  # for a launch that the program has made already
_LEAST_SECONDS, _TIMES_SLOWER = 10.0, 100  # after both, a launch counts as hanging


@dataclass(frozen=True)
class Verdict:
    """The largest `distance`, in relative norm, and the tensor that has it.

    Two results are "identical", differ by "rounding", or differ no more than the kernel "varies" by itself. Otherwise
    the releases in `blames` are "wrong", or it is "unclear" which is. `expected` is then the result that is trusted, or
    the baseline's, as the bytes of the tensor's storage. It holds within `tolerance`, and with `is_whole` also outside
    the tensor.
    """

    kind: Agreement
    distance: float = 0.0
    tensor: str = ""
    blames: list[str] = field(default_factory=list)
    is_unsteady: bool = False
    expected: Tensor | None = None
    tolerance: float = 0.0
    is_whole: bool = False


class Numbers:
    """Collects the results of one case in the host's memory, where no fault of the GPU reaches them."""

    def __init__(self, stem: str, case: Case) -> None:
        self._stem = stem
        inputs = storages.read(cases.data_of(stem))
        self._snapshot = Snapshot(storages.views(case, [inputs[str(index)] for index in range(len(inputs))]))
        self._storages = {str(case.tensors[view.name].storage): view.storage for view in self._snapshot.views}
        self._runs: dict[tuple[str, Build], Runs[Outputs]] = {}
        self._last: dict[str, Outputs] = {}
        self._distances: dict[object, float] = {}
        self._has_atomics = False
        self._took: float | None = None

    @property
    def seconds(self) -> float:
        """How long one launch may take."""
        return _FIRST_SECONDS if self._took is None else max(_LEAST_SECONDS, _TIMES_SLOWER * self._took)

    def runs(self, replayer: Replayer, build: Build) -> Runs[Outputs]:
        """Return two results of a build, or raise `ReplayError`."""
        if (replayer.label, build) not in self._runs:
            self._runs[replayer.label, build] = Runs(self._run(replayer, build), self._run(replayer, build))
        return self._runs[replayer.label, build]

    def verdict(self, old: Replayer, new: Replayer, call: int, *, old_build: int = 0) -> Verdict:
        before, after = self.runs(old, (call, old_build)), self.runs(new, (call, 0))
        gaps = {
            view.name: max(
                self._distance(view, before.first, other) for other in (before.second, after.first, after.second)
            )
            for view in self._snapshot.views
        }
        doubted = [view for view in self._snapshot.views if gaps[view.name] > view.tolerance]
        if not doubted:
            return self._within_tolerance(before, after, gaps)
        plain = self._plain(old, new, call)
        suspects = {old.label: before, new.label: after}
        verdicts = [self._judge(view, suspects, plain, gaps[view.name]) for view in doubted]
        return max(
            verdicts,
            key=lambda each: (new.label in each.blames, each.kind == "unclear", bool(each.blames), each.distance),
        )

    def _within_tolerance(self, before: Runs[Outputs], after: Runs[Outputs], gaps: dict[str, float]) -> Verdict:
        first, others = before.first, (before.second, after.first, after.second)
        if all(first.keys() == other.keys() and all(first[key].equal(other[key]) for key in first) for other in others):
            return Verdict("identical")
        for view in self._snapshot.views:
            strict = self._snapshot.distance(view, first, after.first, in_any_order=self._has_atomics, is_strict=True)
            if strict <= view.tolerance:  # or a sum has cancelled, and only its rounding is left
                gaps[view.name] = max(gaps[view.name], strict)
        name = max(gaps, key=gaps.__getitem__)
        return Verdict("rounding", gaps[name], name)

    def _plain(self, old: Replayer, new: Replayer, call: int) -> list[Runs[Outputs]]:
        """Return the results of the plain builds that launch on both, so that neither release has more votes."""
        builds = [(call, number) for number in _PLAIN_BUILDS]
        for replayer in (old, new):
            replayer.compile_ahead({self._stem: builds})
        plain: list[Runs[Outputs]] = []
        for build in builds:
            with contextlib.suppress(ReplayError):  # a kernel need not work with other warps
                plain += [self.runs(old, build), self.runs(new, build)]
        return plain

    def _judge(self, view: View, suspects: dict[str, Runs[Outputs]], plain: list[Runs[Outputs]], gap: float) -> Verdict:
        distance = functools.partial(self._distance, view)
        rulings = {
            label: vote(runs, plain, distance, view.tolerance, atomics=self._has_atomics)
            for label, runs in suspects.items()
        }
        wrong = {label: each for label, each in rulings.items() if each.kind in ("wrong", "unsteady")}
        spread = max(distance(runs.first, runs.second) for runs in suspects.values())
        is_right = all(each.kind == "right" for each in rulings.values())
        if not wrong and (is_right or (self._has_atomics and gap <= ABOVE_NOISE * spread)):
            return Verdict("varies" if spread else "rounding", gap, view.name)
        worst = max(wrong.values(), key=lambda each: each.distance, default=None)
        trusted = next(iter(suspects.values())) if worst is None else plain[worst.trusted[0]]
        return Verdict(
            "wrong" if wrong else "unclear",
            gap if worst is None else worst.distance,
            view.name,
            list(wrong),
            worst is not None and worst.kind == "unsteady",
            trusted.first.get(view.storage, view.storage.before),
            max(view.tolerance, ABOVE_NOISE * distance(trusted.first, trusted.second)),
            view.storage.reached is not None,
        )

    def _run(self, replayer: Replayer, build: Build) -> Outputs:
        path = f"{self._stem}.outputs"
        try:
            launch = replayer.launch(self._stem, build, self.seconds, path)
            if not launch.is_same:
                self._last[replayer.label] = {self._storages[name]: each for name, each in storages.read(path).items()}
                self._snapshot.adopt(self._last[replayer.label])
                self._distances.clear()
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
        self._has_atomics |= launch.atomics
        self._took = launch.seconds if self._took is None else self._took
        return self._last[replayer.label]

    def _distance(self, view: View, first: Outputs, second: Outputs) -> float:
        key = view.name, frozenset([id(first), id(second)])
        if key not in self._distances:
            self._distances[key] = self._snapshot.distance(view, first, second, in_any_order=self._has_atomics)
        return self._distances[key]
