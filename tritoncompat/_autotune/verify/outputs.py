"""Launch builds on the inputs of one call, and measure how far their outputs are apart."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeVar

from tritoncompat._autotune import faults
from tritoncompat._autotune.benchmarker import Benchmarker
from tritoncompat._autotune.memory.snapshots import Outputs, Snapshot, View
from tritoncompat._autotune.verify.vote import Runs
from tritoncompat._prune.policy import Candidate
from tritoncompat._triton.tuner import stock

T = TypeVar("T")


class OutputReader:
    """Each of its launches is undone. With `runs_hooks`, it stands between the tuner's hooks as a timed one does."""

    def __init__(self, benchmarker: Benchmarker, suspect: Candidate, *, runs_hooks: bool) -> None:
        self._benchmarker = benchmarker
        self._runs_hooks = runs_hooks
        self._suspect = suspect
        benchmarker.protect([suspect])
        self._snapshot: Snapshot = benchmarker.backup.to_compare(functools.partial(self._launch, suspect, lambda: None))

    @property
    def has_atomics(self) -> bool:
        return self._benchmarker.backup.footprint.has_atomics

    @property
    def views(self) -> list[View]:
        return self._snapshot.views

    def run(self, candidate: Candidate) -> Outputs | None:
        """Return what one launch makes of the inputs, or None if it cannot launch."""
        return self._read_after(candidate, self._snapshot.outputs)

    def run_twice(self, candidate: Candidate) -> Runs[Outputs] | None:
        first = self.run(candidate)
        second = None if first is None else self.run(candidate)
        return None if first is None or second is None else Runs(first, second)

    def agrees(self, expected: Outputs, candidate: Candidate) -> bool | None:
        """Say whether a launch gives the suspect's outputs. Return None if it cannot launch.

        A tensor that only one of the two writes differs by design, as does a scratch buffer that some configs need.
        """

        def compare() -> bool:
            found = self._snapshot.live_outputs()
            footprints = [self._benchmarker.footprint_of(each) for each in (self._suspect, candidate)]
            shared = [view for view in self.views if all(each.writes(view.tensor) for each in footprints)]
            return all(self.distance(view, expected, found) <= view.tolerance for view in shared)

        return self._read_after(candidate, compare)

    def distance(self, view: View, first: Outputs, second: Outputs) -> float:
        return self._snapshot.distance(view, first, second, in_any_order=self.has_atomics)

    def _read_after(self, candidate: Candidate, read: Callable[[], T]) -> T | None:
        if candidate.is_too_big or candidate.result.status != "compiled" or faults.has_faulted(candidate):
            return None
        self._benchmarker.protect([candidate])
        try:
            with self._benchmarker.undone(functools.partial(self._launch, candidate, lambda: None)):
                return self._launch(candidate, read)
        except stock.OutOfResources:  # registers
            return None

    def _launch(self, candidate: Candidate, read: Callable[[], T]) -> T:
        return self._benchmarker.launch(candidate, read, runs_hooks=self._runs_hooks)
