"""Take a program's recorded launches through every release, and add up what comes of them."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from tritoncompat._base import settings
from tritoncompat._tools.cases import cases
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.compare.findings import PROGRAM, Finding
from tritoncompat._tools.compare.joining import Checked
from tritoncompat._tools.compare.numbers import Numbers
from tritoncompat._tools.compare.release_runner import ReleaseRunner
from tritoncompat._tools.compare.releases import Release
from tritoncompat._tools.compare.replay import ComparedRelease, RecordedLaunch, Replay
from tritoncompat._tools.compare.replayer import Build, KernelSource, Replayer, ReplayError
from tritoncompat._tools.compare.result import GpuResult, KernelTime, ReplayedLaunch
from tritoncompat._tools.compare.scripts import Scripts
from tritoncompat.errors import UnsupportedError

# Compiles and launches have deadlines of their own. This is for a call that has hundreds of them.
_CALL_SECONDS = 24 * 3600


@dataclass(frozen=True)
class CheckedRelease:
    """A release, its check, and the cases that the check has left in `folder`."""

    release: Release
    check: Checked
    folder: str
    cases: Sequence[Case]
    meaning_changes: list[Finding] = field(default_factory=list)
    """The expressions that are retyped or redefined since the baseline."""

    def sources_of(self, recorded: Case) -> set[KernelSource]:
        """Return what the kernel of a recorded launch looks like on this release."""
        of_kernel = [case for case in self.cases if case.place == recorded.place and not case.problem]
        of_launch = [case for case in of_kernel if case.arguments == recorded.arguments]
        return {KernelSource(case.symbol, case.source) for case in of_launch or of_kernel}


class GpuComparison:
    """Replays the cases in `folder`, which were recorded for `target` on the first of `releases`.

    On entry, a worker for each release starts to compile them, so that this goes on beside the checks.
    """

    def __init__(self, folder: str, target: str, releases: Sequence[Release], runner: ReleaseRunner) -> None:
        self._folder = folder
        self._target = target
        self._replayers = [
            Replayer(release, runner.replay_environment(release), as_run=runner.options.as_run) for release in releases
        ]
        self._cases = cases.in_folder(folder)
        # Each change of variables starts the workers anew, so cases with the same variables go together.
        by_variables = sorted(self._cases, key=lambda stem: list(self._cases[stem].variables.items()))
        self._replayable = {stem: self._cases[stem] for stem in by_variables if not self._cases[stem].problem}
        self._disk_bytes = sum(os.path.getsize(cases.data_of(stem)) for stem in self._replayable)
        self._stack = contextlib.ExitStack()
        self._compiling: dict[str, Future[dict[str, list[int]]]] = {}
        self._results: list[ReplayedLaunch] = []
        self.findings = [self._not_replayed(stem, case) for stem, case in self._cases.items() if case.problem]

    def __enter__(self) -> GpuComparison:
        self._stack.callback(settings.override({"PROBE_TIMEOUT": _CALL_SECONDS}))
        threads = self._stack.enter_context(ThreadPoolExecutor(len(self._replayers)))
        if self._replayable:
            for replayer in self._replayers:
                self._stack.callback(replayer.stop)
                self._compiling[replayer.label] = threads.submit(self._compile, replayer)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(
        self,
        checked: Sequence[CheckedRelease],
        slower_than: float,
        scripts: Scripts | None,
        progress: Callable[[str], None],
    ) -> None:
        """Replay every case on each release, and compare it with the baseline. `checked` has the baseline first."""
        if not self._replayable:
            return
        others = self._ready_releases(checked, progress)
        if not others:
            return
        baseline = self._replayers[0]
        for number, (stem, case) in enumerate(self._replayable.items(), 1):
            progress(f"Replaying {case.name}, launch {number} of {len(self._replayable)}")
            for replayer in self._replayers:
                replayer.use_variables(case.variables)
            recorded = RecordedLaunch(stem, case, cases.count_of(stem), Numbers(stem, case), self._target)
            for other in others:
                replay = Replay(recorded, baseline, other, slower_than, scripts)
                replay.run()
                self.findings += replay.findings
                self._results.append(replay.result)
            os.unlink(cases.data_of(stem))

    def _ready_releases(
        self, checked: Sequence[CheckedRelease], progress: Callable[[str], None]
    ) -> list[ComparedRelease]:
        """Wait for the compiles. Return the releases that can be compared with the baseline."""
        ready = []
        for own, replayer in zip(checked, self._replayers, strict=True):
            progress(f"Compiling {len(self._replayable)} launches on {replayer.label}")
            is_baseline = own is checked[0]
            try:
                fitting = self._compiling[replayer.label].result()
                if sources := self._other_sources(own, checked[0]):
                    replayer.use_sources(sources)
                    fitting = self._compile(replayer)
            except (UnsupportedError, ReplayError) as error:
                summary = f"nothing was replayed on {replayer.label}"
                self.findings.append(self.about_program(summary, str(error), replayer.label))
                if is_baseline:
                    return []
                continue
            if not is_baseline:
                ready.append(ComparedRelease(replayer, own.check.launches(self._target), own.meaning_changes, fitting))
        return ready

    def about_program(self, summary: str, detail: str, label: str) -> Finding:
        return Finding("not compared", PROGRAM, summary, label, True, self._target, detail=detail)

    def result(self, gpu_name: str, disk_limit: int) -> GpuResult:
        return {
            "name": gpu_name,
            "disk_limit": disk_limit,
            "target": self._target,
            "distinct_launches": len(self._cases),
            "launches": sum(map(cases.count_of, self._cases)),
            "similar_launches": cases.count_of(os.path.join(self._folder, cases.SIMILAR)),
            "disk_bytes": self._disk_bytes,
            "kernel_time": {replayer.label: self._kernel_time(replayer.label) for replayer in self._replayers[1:]},
            "replayed": self._results,
        }

    def _kernel_time(self, label: str) -> KernelTime | None:
        """Add up the time of all launches that were timed. A change within the noise adds nothing."""
        launches = 0
        before = 0.0
        after = 0.0
        for each in self._results:
            if each["release"] == label and each["baseline_microseconds"] is not None and each["ratio"] is not None:
                launches += each["launches"]
                before += each["launches"] * each["baseline_microseconds"]
                after += each["launches"] * each["baseline_microseconds"] * each["ratio"]
        if not before:
            return None
        return {"launches": launches, "baseline_microseconds": before, "microseconds": after, "ratio": after / before}

    def _compile(self, replayer: Replayer) -> dict[str, list[int]]:
        """Compile each case's own call, and return the calls that fit.

        A release other than the baseline tunes on the first case of each tuning key, so it gets all calls of that.
        """
        first_by_key: dict[str, str] = {}
        for stem, case in self._replayable.items():
            first_by_key.setdefault(case.tuning_key, stem)
        tuned = set() if replayer is self._replayers[0] else set(first_by_key.values())

        fitting: dict[str, list[int]] = {}
        # Backwards, so that the last worker is the one for the first replay.
        backwards = reversed(self._replayable)
        for variables, stems in itertools.groupby(backwards, lambda stem: self._replayable[stem].variables):
            wanted = {}
            for stem in stems:
                count = len(self._replayable[stem].calls) if stem in tuned else 1
                wanted[stem] = [Build(call) for call in range(count)]
            replayer.use_variables(variables)
            fitting |= replayer.compile_ahead(wanted)
        return fitting

    def _other_sources(self, own: CheckedRelease, baseline: CheckedRelease) -> dict[str, KernelSource]:
        """Return the kernels that are written otherwise on a release, since a library chooses its helpers by that."""
        others = {}
        for stem, case in self._replayable.items():
            sources = own.sources_of(case)
            if len(sources) == 1 and sources != baseline.sources_of(case):
                others[stem] = sources.pop()
        return others

    def _not_replayed(self, stem: str, case: Case) -> Finding:
        return Finding(
            "not compared",
            case.name,
            summary=case.problem.partition(",")[0],
            release=self._replayers[0].label,
            is_failure=True,
            target=self._target,
            file=case.file,
            line=case.line,
            arguments=case.arguments,
            detail=f"It was not replayed: {case.problem}.",
            launches=cases.count_of(stem),
            is_generated=case.is_generated,
            topic=stem,
        )
