"""`compare`: what does another Triton do to a program?"""

from __future__ import annotations

import contextlib
import importlib.util
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from tritoncompat import __version__
from tritoncompat._prune import scheduler
from tritoncompat._tools.cases import cases
from tritoncompat._tools.check import runner
from tritoncompat._tools.check.runner import Options, Progress
from tritoncompat._tools.compare import joining, releases, scripts
from tritoncompat._tools.compare.findings import Finding, merged
from tritoncompat._tools.compare.on_gpu import CheckedRelease, GpuComparison
from tritoncompat._tools.compare.releases import Release
from tritoncompat._tools.compare.runs import Runs
from tritoncompat._tools.compare.scripts import Scripts
from tritoncompat._tools.program import sandbox
from tritoncompat._tools.program.sandbox import Sandbox
from tritoncompat._tools.report.command import DEFAULT_TARGETS
from tritoncompat._triton import driver
from tritoncompat._triton.targets import Target
from tritoncompat.errors import UnsupportedError

SCHEMA_VERSION = 1

Comparison = dict[str, Any]
"""The JSON that docs/guides/compare.md describes."""


@dataclass(frozen=True)
class Request:
    """The command's arguments."""

    tritons: Sequence[str]
    targets: Sequence[str]
    options: Options
    slower_than: float
    reproduce: str | None


def compare(request: Request, status_line: contextlib.AbstractContextManager[Progress]) -> Comparison:
    """Bad input is found before anything is installed."""
    wanted = [releases.parse(text) for text in request.tritons]
    runner.command_line(request.options.program, request.options.launches)
    for spelling in request.targets:
        Target.parse(spelling)
    gpu = None if request.targets or not request.options.program else next(iter(driver.devices()), None)
    missing = [name for name in ("torch", "safetensors", "numpy") if gpu and importlib.util.find_spec(name) is None]
    if missing:
        raise UnsupportedError(
            f"A replay on the GPU needs {' and '.join(missing)}. Install torch and `tritoncompat[compare]`, or name a "
            "--target to compare without the GPU."
        )
    if request.reproduce is not None:
        scripts.check_folder(request.reproduce)
    with _scratch() as box:
        found = releases.provide(wanted, box.folder)
        with status_line as progress:
            return _compare(request, found, gpu, box, progress)


def _compare(
    request: Request, found: Sequence[Release], gpu: driver.Device | None, box: Sandbox, progress: Progress
) -> Comparison:
    runs = Runs(box, request.options, request.targets if gpu is None else [f"cuda:{gpu.index}"])
    writer = None if request.reproduce is None else Scripts(request.reproduce, found, gpu.name if gpu else "")
    if gpu is None:
        at_once = scheduler.available_cores() // len(request.targets or DEFAULT_TARGETS)
        sides, findings = _check(runs, found, at_once, bool(request.targets), writer, progress)
        on_gpu = None
    else:
        progress.update(f"Running the program on {found[0].label}")
        recorded = runs.new_folder("recorded")
        stop = runs.record(found[0], recorded)
        progress.finish(f"{found[0].label}, {gpu.name}: the program has run")
        with GpuComparison(recorded, str(Target.parse(f"cuda:{gpu.index}")), found, runs) as replays:
            sides, findings = _check(runs, found, scheduler.available_cores(), True, writer, progress)
            replays.run(sides, request.slower_than, writer, progress.update)
        findings += replays.findings
        on_gpu = {"name": gpu.name, "disk_limit": request.options.files.limit, **replays.as_json()}
        if stop or not on_gpu["launches"]:
            findings += _without_whole_run(replays, sides, stop)
    if writer is not None:
        progress.update("Trying the scripts")
        writer.confirm(runs)
    return _as_json(request, sides, merged(findings), on_gpu)


def _check(
    runs: Runs, found: Sequence[Release], at_once: int, were_named: bool, writer: Scripts | None, progress: Progress
) -> tuple[list[CheckedRelease], list[Finding]]:
    """Check the program on each release, and join each check with the baseline's."""

    def check(release: Release) -> CheckedRelease:
        folder = runs.new_folder("cases")
        checked = runs.check(release, folder)
        for target, column in checked.data["targets"].items():
            progress.finish(f"{release.label}, {target}: {runner.in_short(len(column['launches']), column['problem'])}")
        return CheckedRelease(release, checked, list(cases.in_folder(folder).values()))

    progress.update(f"Checking the program on {', '.join(release.label for release in found)}")
    with ThreadPoolExecutor(max(1, at_once)) as threads:
        old, *others = threads.map(check, found)
    findings = []
    for new in others:
        own = joining.join(old.checked, new.checked, were_named=were_named)
        runs.mark_fixable(new.release, [each for each in own if each.kind == "fails"])
        for finding in own:
            if writer is not None and finding.blames:
                bad, good = (old, new) if finding.kind == "cured" else (new, old)
                writer.of_check(finding, bad.cases, good.cases)
        findings += own
    return [old, *others], findings


def _without_whole_run(replays: GpuComparison, sides: Sequence[CheckedRelease], stop: str) -> list[Finding]:
    """Report a run on the GPU that has stopped early, or in which no launch was seen."""
    baseline, statuses = sides[0].release.label, [side.checked.data["status"] for side in sides]
    if not stop:
        has_launched = any(column["launches"] for side in sides for column in side.checked.data["targets"].values())
        return [replays.about_program("no launch was seen on the GPU", "", baseline)] * has_launched
    finding = replays.about_program("the run on the GPU stopped early", stop, baseline)
    # A program that only the baseline cannot run has nothing to lose.
    finding.is_failure = statuses[0] == 0 or any(statuses[1:])
    return [finding]


def _as_json(
    request: Request, sides: Sequence[CheckedRelease], findings: Sequence[Finding], on_gpu: dict[str, Any] | None
) -> Comparison:
    checks = [side.checked.data for side in sides]
    columns = [column for data in checks for column in data["targets"].values()]
    kernels = {(each["name"], each["file"], each["line"]) for column in columns for each in column["launches"]}
    unseen = {tuple(each.items()): each for column in columns for each in column["not_seen"]}
    stale = {tuple(each.items()): each for data in checks for each in data.get("launch_list", {}).get("stale", ())}
    status = int(bool(stale) or any(each.is_failure for each in findings))
    return {
        "schema_version": SCHEMA_VERSION,
        "tritoncompat": __version__,
        "status": status or (0 if kernels or (on_gpu and on_gpu["launches"]) else 2),
        "releases": [{"label": side.release.label, **side.checked.data["triton"]} for side in sides],
        "torch": checks[0]["torch"],
        "targets": list(checks[0]["targets"]),
        "kernels": len(kernels),
        "slower_than": request.slower_than,
        "findings": [finding.as_json() for finding in findings],
        "not_seen": list(unseen.values()),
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
