"""`compare`: check a program on each release, replay it on the GPU if there is one, and gather the findings."""

from __future__ import annotations

import contextlib
import importlib.util
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tritoncompat import __version__
from tritoncompat._prune import scheduler
from tritoncompat._tools.cases import cases
from tritoncompat._tools.check import runner
from tritoncompat._tools.check.runner import Options
from tritoncompat._tools.compare import joining, meaning_changes, releases, scripts
from tritoncompat._tools.compare.findings import Finding, merged
from tritoncompat._tools.compare.meaning_changes import TracedCheck
from tritoncompat._tools.compare.on_gpu import CheckedRelease, GpuComparison
from tritoncompat._tools.compare.release_runner import ReleaseRunner
from tritoncompat._tools.compare.releases import Release
from tritoncompat._tools.compare.result import SCHEMA_VERSION, Comparison, GpuResult
from tritoncompat._tools.compare.scripts import Scripts
from tritoncompat._tools.layout.output import Progress
from tritoncompat._tools.program import sandbox
from tritoncompat._tools.program.sandbox import Sandbox
from tritoncompat._tools.report.command import DEFAULT_TARGETS
from tritoncompat._triton import driver
from tritoncompat._triton.targets import Target
from tritoncompat.errors import UnsupportedError


@dataclass(frozen=True)
class Request:
    """The command's arguments."""

    tritons: Sequence[str]
    targets: Sequence[str]
    options: Options
    slower_than: float
    reproduce: str | None


def compare(request: Request, status_line: contextlib.AbstractContextManager[Progress]) -> Comparison:
    """Compare the releases. `status_line` is entered only after the installer has shown its own progress."""
    # Bad input is found before anything is installed.
    wanted = [releases.parse(text) for text in request.tritons]
    runner.command_line(request.options.program, request.options.launches)
    for spelling in request.targets:
        Target.parse(spelling)
    gpu = _gpu_for_replay(request)
    if request.reproduce is not None:
        scripts.check_folder(request.reproduce)

    with _scratch() as box:
        provided = releases.provide(wanted, box.folder)
        with status_line as progress:
            return _Comparer(request, provided, gpu, box, progress).run()


def _gpu_for_replay(request: Request) -> driver.Device | None:
    """Return the first live GPU, unless the user has named targets or has given no program to record."""
    if request.targets or not request.options.program or not driver.devices():
        return None
    missing = [name for name in ("torch", "safetensors", "numpy") if importlib.util.find_spec(name) is None]
    if missing:
        raise UnsupportedError(
            f"A replay on the GPU needs {' and '.join(missing)}. Install torch and `tritoncompat[compare]`, or name a "
            "--target to compare without the GPU."
        )
    return driver.devices()[0]


class _Comparer:
    """One run of the command. The first of `releases` is the baseline."""

    def __init__(
        self, request: Request, releases: Sequence[Release], gpu: driver.Device | None, box: Sandbox, progress: Progress
    ) -> None:
        self._request = request
        self._releases = releases
        self._gpu = gpu
        self._progress = progress
        self._targets = request.targets if gpu is None else [f"cuda:{gpu.index}"]
        self._runner = ReleaseRunner(box, request.options, self._targets)
        self._scripts = None
        if request.reproduce is not None:
            self._scripts = Scripts(request.reproduce, releases, gpu.name if gpu else "", as_run=request.options.as_run)
        self._checked: list[CheckedRelease] = []
        self._findings: list[Finding] = []

    def run(self) -> Comparison:
        on_gpu = None
        if self._gpu is None:
            self._check_all()
        else:
            on_gpu = self._check_and_replay(self._gpu)
        if self._scripts is not None:
            self._progress.update("Trying the scripts")
            self._scripts.confirm(self._runner, self._findings)
        return self._result(on_gpu)

    def _check_all(self) -> None:
        """Check the program on each release, and join each check with the baseline's."""
        self._progress.update(f"Checking the program on {', '.join(release.label for release in self._releases)}")
        # Each check runs the program once for each target, all at the same time.
        at_once = scheduler.available_cores() // len(self._targets or DEFAULT_TARGETS)
        with ThreadPoolExecutor(max(1, at_once)) as threads:
            self._checked = list(threads.map(self._check, self._releases))
        baseline, *others = self._checked
        for other in others:
            self._findings += self._join(baseline, other)

    def _check(self, release: Release) -> CheckedRelease:
        folder = self._runner.new_folder("cases")
        check = self._runner.check(release, folder)
        for name, target in check.data["targets"].items():
            outcome = runner.in_short(len(target["launches"]), target["problem"])
            self._progress.finish(f"{release.label}, {name}: {outcome}")
        return CheckedRelease(release, check, folder, list(cases.in_folder(folder).values()))

    def _join(self, old: CheckedRelease, new: CheckedRelease) -> list[Finding]:
        findings = joining.join(old.check, new.check, were_named=bool(self._targets))
        self._runner.mark_fixable(new.release, [each for each in findings if each.kind == "fails"])
        if self._scripts is not None:
            for finding in (each for each in findings if each.blames):
                if finding.kind == "cured":
                    self._scripts.of_check(finding, on_bad=old.cases, on_good=new.cases)
                else:
                    self._scripts.of_check(finding, on_bad=new.cases, on_good=old.cases)
        of_traces = list(meaning_changes.find(TracedCheck(old.check, old.folder), TracedCheck(new.check, new.folder)))
        new.meaning_changes.extend(each for each in of_traces if each.kind in ("retyped", "redefined"))
        return findings + of_traces

    def _check_and_replay(self, gpu: driver.Device) -> GpuResult:
        baseline = self._releases[0]
        self._progress.update(f"Running the program on {baseline.label}")
        recorded = self._runner.new_folder("recorded")
        early_stop = self._runner.record(baseline, recorded)
        self._progress.finish(f"{baseline.label}, {gpu.name}: the program has run")

        target = str(Target.parse(f"cuda:{gpu.index}"))
        with GpuComparison(recorded, target, self._releases, self._runner) as replays:
            self._check_all()
            replays.run(self._checked, self._request.slower_than, self._scripts, self._progress.update)
        self._findings += replays.findings
        result = replays.result(gpu.name, self._request.options.files.limit)

        if early_stop:
            finding = replays.about_program("the run on the GPU stopped early", early_stop, baseline.label)
            # A program that only the baseline cannot run has nothing to lose.
            baseline_status, *other_statuses = (each.check.data["status"] for each in self._checked)
            finding.is_failure = baseline_status == 0 or any(other_statuses)
            self._findings.append(finding)
        elif not result["launches"] and self._checked_kernels():
            self._findings.append(replays.about_program("no launch was seen on the GPU", "", baseline.label))
        return result

    def _checked_kernels(self) -> set[tuple[str, str, int]]:
        return {
            (launch["name"], launch["file"], launch["line"])
            for each in self._checked
            for target in each.check.data["targets"].values()
            for launch in target["launches"]
        }

    def _result(self, on_gpu: GpuResult | None) -> Comparison:
        checks = [each.check.data for each in self._checked]
        not_seen = {
            tuple(entry.values()): entry
            for check in checks
            for target in check["targets"].values()
            for entry in target["not_seen"]
        }
        launch_lists = [check["launch_list"] for check in checks if "launch_list" in check]
        stale = {tuple(entry.values()): entry for launch_list in launch_lists for entry in launch_list["stale"]}
        findings = merged(self._findings)
        kernels = len(self._checked_kernels())

        status = 0
        if stale or any(finding.is_failure for finding in findings):
            status = 1
        elif not kernels and not (on_gpu and on_gpu["launches"]):
            status = 2
        return {
            "schema_version": SCHEMA_VERSION,
            "tritoncompat": __version__,
            "status": status,
            "as_run": self._request.options.as_run,
            "releases": [{"label": each.release.label, **each.check.data["triton"]} for each in self._checked],
            "torch": checks[0]["torch"],
            "targets": list(checks[0]["targets"]),
            "kernels": kernels,
            "slower_than": self._request.slower_than,
            "findings": [finding.as_json() for finding in findings],
            "not_seen": list(not_seen.values()),
            "stale": list(stale.values()),
            "unconfined": checks[0]["unconfined"],
            "gpu": on_gpu,
        }


@contextlib.contextmanager
def _scratch() -> Iterator[Sandbox]:
    """Yield a sandbox that is removed however the command ends. A signal ends its processes, and then the command."""

    def end(number: int, frame: object) -> None:
        sandbox.kill(box.folder)
        raise SystemExit(128 + number)

    with sandbox.opened() as box:  # which puts the handlers back
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, end)
        yield box
