"""Take a program's recorded launches through every release, and add up what comes of them."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

from tritoncompat._base import settings
from tritoncompat._tools.cases import cases
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.compare.findings import PROGRAM, Finding
from tritoncompat._tools.compare.joining import Checked
from tritoncompat._tools.compare.numbers import Numbers
from tritoncompat._tools.compare.releases import Release
from tritoncompat._tools.compare.replay import ComparedRelease, Replay, Replayed, ReplayedCase
from tritoncompat._tools.compare.replayer import Replayer, ReplayError
from tritoncompat._tools.compare.runs import Runs
from tritoncompat._tools.compare.scripts import Scripts
from tritoncompat.errors import UnsupportedError

# Compiles and launches have deadlines of their own. This is for a call that has hundreds of them.
_CALL_SECONDS = 24 * 3600


@dataclass(frozen=True)
class CheckedRelease:
    """A release, its check, and the cases that the check has left."""

    release: Release
    checked: Checked
    cases: Sequence[Case]


class GpuComparison:
    """The cases in `folder`, which were recorded for `target` on the first of `releases`.

    On entry, a worker for each release starts to compile them, so that this goes on beside the checks.
    """

    def __init__(self, folder: str, target: str, releases: Sequence[Release], runs: Runs) -> None:
        self._folder, self._target, self._labels = folder, target, [release.label for release in releases]
        self._cases = cases.in_folder(folder)
        replayable = [(stem, case) for stem, case in self._cases.items() if not case.problem]
        self._replayable = dict(sorted(replayable, key=lambda pair: list(pair[1].variables.items())))
        self._disk_bytes = sum(os.path.getsize(cases.data_of(stem)) for stem in self._replayable)
        self._replayers = [Replayer(release, runs.environment(release)) for release in releases]
        self._stack = contextlib.ExitStack()
        self._compiling: list[Future[dict[str, list[int]]]] = []
        self._results: list[Replayed] = []
        self.findings = [self._passed_over(stem, case) for stem, case in self._cases.items() if case.problem]

    def __enter__(self) -> GpuComparison:
        self._stack.callback(settings.override({"PROBE_TIMEOUT": _CALL_SECONDS}))
        threads = self._stack.enter_context(ThreadPoolExecutor(len(self._replayers)))
        for replayer in self._replayers if self._replayable else ():
            self._stack.callback(replayer.stop)
            self._compiling.append(threads.submit(self._compile, replayer))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(
        self,
        sides: Sequence[CheckedRelease],
        slower_than: float,
        scripts: Scripts | None,
        progress: Callable[[str], None],
    ) -> None:
        rivals: list[ComparedRelease] = []
        for side, replayer, compiling in zip(sides, self._replayers, self._compiling, strict=False):
            progress(f"Compiling {len(self._replayable)} launches on {replayer.label}")
            try:
                usable = compiling.result()
                if sources := self._sources(side, sides[0]):
                    replayer.use_sources(sources)
                    usable = self._compile(replayer)
            except (UnsupportedError, ReplayError) as error:
                summary = f"nothing was replayed on {replayer.label}"
                self.findings.append(self.about_program(summary, str(error), replayer.label))
                if not rivals:
                    return
            else:
                rivals.append(ComparedRelease(replayer, side.checked.launches(self._target), usable))
        for number, (stem, case) in enumerate(self._replayable.items() if rivals[1:] else (), 1):
            progress(f"Replaying {case.name}, launch {number} of {len(self._replayable)}")
            for replayer in self._replayers:
                replayer.use_variables(case.variables)
            subject = ReplayedCase(stem, case, _count(stem), Numbers(stem, case), self._target)
            for rival in rivals[1:]:
                replay = Replay(subject, self._replayers[0], rival, slower_than, scripts)
                replay.run()
                self.findings += replay.findings
                self._results.append(replay.result)
            os.unlink(cases.data_of(stem))

    def about_program(self, summary: str, detail: str, label: str) -> Finding:
        return Finding("not compared", PROGRAM, summary, label, True, self._target, detail=detail, topic=summary)

    def as_json(self) -> dict[str, Any]:
        return {
            "target": self._target,
            "distinct_launches": len(self._cases),
            "launches": sum(map(_count, self._cases)),
            "similar_launches": _count(os.path.join(self._folder, cases.SIMILAR)),
            "disk_bytes": self._disk_bytes,
            "kernel_time": {label: self._total(label) for label in self._labels[1:]},
            "replayed": [asdict(result) for result in self._results],
        }

    def _total(self, label: str) -> dict[str, float] | None:
        """Return the time of all launches that were timed. A change within the noise adds nothing."""
        rows = [
            (each.launches, each.baseline_microseconds, each.ratio)
            for each in self._results
            if each.release == label and each.baseline_microseconds is not None and each.ratio is not None
        ]
        before = sum(count * time for count, time, _ in rows)
        after = sum(count * time * ratio for count, time, ratio in rows)
        if not before:
            return None
        launches = sum(count for count, _, _ in rows)
        return {"launches": launches, "baseline_microseconds": before, "microseconds": after, "ratio": after / before}

    def _compile(self, replayer: Replayer) -> dict[str, list[int]]:
        """Compile each case's own call. A release that must tune gets all calls of the first case of each key."""
        firsts = {case.tuning_key: stem for stem, case in reversed(self._replayable.items())}
        tuned = () if replayer is self._replayers[0] else set(firsts.values())
        usable: dict[str, list[int]] = {}
        # Backwards, so that the last worker is the one for the first replay.
        for variables, group in itertools.groupby(reversed(self._replayable.items()), lambda pair: pair[1].variables):
            counts = {stem: len(case.calls) if stem in tuned else 1 for stem, case in group}
            replayer.use_variables(variables)
            usable |= replayer.compile_ahead({stem: [(call, 0) for call in range(counts[stem])] for stem in counts})
        return usable

    def _sources(self, side: CheckedRelease, baseline: CheckedRelease) -> dict[str, tuple[str, str]]:
        """A library may choose its helpers by the release. Its check has seen which it takes on this one."""

        def variants(of: CheckedRelease, case: Case) -> set[tuple[str, str]]:
            own = [each for each in of.cases if each.place == case.place and not each.problem]
            same = [each for each in own if each.arguments == case.arguments]
            return {(each.symbol, each.source) for each in same or own}

        found = {stem: (variants(side, case), variants(baseline, case)) for stem, case in self._replayable.items()}
        return {stem: min(own) for stem, (own, baselines) in found.items() if len(own) == 1 and own != baselines}

    def _passed_over(self, stem: str, case: Case) -> Finding:
        summary, label = case.problem.partition(",")[0], self._labels[0]
        place = self._target, case.file, case.line, case.arguments
        detail = f"It was not replayed: {case.problem}."
        return Finding(
            "not compared", case.name, summary, label, True, *place, detail, launches=_count(stem), topic=stem
        )


def _count(stem: str) -> int:
    path = cases.tally_of(stem)
    return os.path.getsize(path) if os.path.exists(path) else 0
