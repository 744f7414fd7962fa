"""`check`: say whether each launch of an unmodified program would work on each GPU."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import cast

from tritoncompat._autotune.launch_lists import launch_list
from tritoncompat._base import secrets
from tritoncompat._shim.probes.session import Session
from tritoncompat._tools.check import records, runner
from tritoncompat._tools.check.records import (
    Advice,
    Defined,
    Harmful,
    Launched,
    Secret,
    StaleEntry,
    Stopped,
    Unlisted,
    Unseen,
)
from tritoncompat._tools.check.result import (
    SCHEMA_VERSION,
    CheckResult,
    Launch,
    LaunchList,
    NeverLaunched,
    NotSeen,
    Stop,
    TargetResult,
    fails,
)
from tritoncompat._tools.check.runner import DryRun, Options
from tritoncompat._tools.layout.output import Progress
from tritoncompat._tools.program.files import landlock
from tritoncompat._tools.program.sandbox import Sandbox
from tritoncompat._tools.report.command import DEFAULT_TARGETS, live_targets, versions
from tritoncompat._triton import install
from tritoncompat.errors import UnsupportedError


def check(options: Options, spellings: Sequence[str], box: Sandbox, progress: Progress) -> CheckResult:
    """Check the program for the GPUs that `spellings` name, else for the live ones, else for five common ones."""
    require_triton()
    gpus = runner.gpus(spellings or [f"cuda:{target.device}" for target in live_targets()[0]] or DEFAULT_TARGETS)
    runs = runner.run_all(options, gpus, box, progress)
    with Session() as session:
        builds = versions(session.build(), session.install.path)
    found = result_of(options, runs, were_named=bool(spellings))
    return cast(CheckResult, {"schema_version": SCHEMA_VERSION, **builds, **found})


def require_triton() -> None:
    if problem := install.locate().problem:
        raise UnsupportedError(f"This needs Triton, but {problem}. `tritoncompat doctor` gives the cure.")


def result_of(options: Options, runs: Sequence[DryRun], *, were_named: bool) -> CheckResult:
    """Gather the records of the runs, with every secret hidden.

    A target that this Triton cannot compile for counts against the program only if the targets `were_named`.
    """
    targets = {run.gpu.label: _target_result(run) for run in runs}
    launches = [launch for target in targets.values() for launch in target["launches"]]
    failures = sum(map(fails, launches))
    lacks_a_target = were_named and any(run.problem for run in runs)
    status = 0
    if failures or lacks_a_target or any(map(_is_incomplete, runs)):
        status = 1
    elif not launches:
        status = 2
    result: CheckResult = {
        "status": status,
        "failures": failures,
        "as_run": options.as_run,
        "targets": targets,
        "never_launched": _never_launched(runs),
        "protected": sorted({path for run in runs for path in run.changes.protected}),
        "discarded": sorted({path for run in runs for path in run.changes.discarded}),
        "unconfined": "" if options.files.allow_writes else landlock.problem(),
    }
    if options.launches is not None:
        result["launch_list"] = _launch_list(options.launches, runs, was_replayed=not options.program)
    return secrets.hide_in(result, also={secret.value for run in runs for secret in run.all(Secret)})


def _is_incomplete(run: DryRun) -> bool:
    """Say whether the program may make launches that this run has given no verdict on."""
    has_gap = any(unseen.kind in records.GAPS for unseen in run.all(Unseen))
    return has_gap or bool(run.all(Stopped) or run.all(StaleEntry))


def _target_result(run: DryRun) -> TargetResult:
    launches = sorted(_launches(run), key=lambda launch: (launch.file, launch.line, repr(launch)))
    return {
        "target": str(run.gpu.target),
        "gpu": run.gpu.card.name,
        "multiprocessors": run.gpu.card.multiprocessors,
        "stands_in_for": run.gpu.card.stands_in_for,
        "problem": run.problem,
        "launches": [cast(Launch, dataclasses.asdict(launch)) for launch in launches],
        "stopped": [cast(Stop, dataclasses.asdict(stop)) for stop in run.all(Stopped)],
        "not_seen": [cast(NotSeen, dataclasses.asdict(unseen)) for unseen in run.all(Unseen)],
        "notes": [{"what": advice.what, "at": advice.at} for advice in run.all(Advice)],
        "output": run.output,
    }


def _launches(run: DryRun) -> list[Launched]:
    """Return a run's launches. One that compiles and fits, but would reach the wrong memory, is an error."""
    launches = run.all(Launched)
    working = {(each.launch_place, each.arguments): each for each in launches if each.status == "ok"}
    harmful: dict[object, Launched] = {}
    for fault in (record.launch for record in run.all(Harmful)):
        same = (fault.launch_place, fault.arguments)
        launches = [each for each in launches if each is not working.get(same)]
        failure = dataclasses.replace(
            working.get(same, fault), status="error", error=fault.error, error_at=fault.error_at, cure=fault.cure
        )
        harmful.setdefault((same, fault.error_at), failure)  # one stands for all of its sizes
    return [*launches, *harmful.values()]


def _never_launched(runs: Sequence[DryRun]) -> list[NeverLaunched]:
    """Return the jitted functions that were defined, are no helpers of others, and were launched on no target."""
    defined = {(function.file, function.line): function for run in runs for function in run.all(Defined)}
    launched = {(launch.file, launch.line) for run in runs for launch in run.all(Launched)}
    called = {name for function in defined.values() for name in function.reads}
    return [
        {"name": function.name, "file": function.file, "line": function.line, "installed": function.is_installed}
        for place, function in sorted(defined.items())
        if place not in launched and function.name not in called and not function.returns
    ]


def _launch_list(path: str, runs: Sequence[DryRun], *, was_replayed: bool) -> LaunchList:
    listed = launch_list.at(path).read()
    recorded_for = sorted({str(target) for entry in listed for target in entry["targets"]})
    replayed_on = dict.fromkeys(str(run.gpu.target) for run in runs if was_replayed and not run.problem)
    stale = dict.fromkeys(entry for run in runs for entry in run.all(StaleEntry))
    return {
        "path": path,
        "launches": len(listed),
        "replayed": was_replayed,
        "recorded_for": recorded_for,
        "not_recorded_for": [target for target in replayed_on if target not in recorded_for],
        "stale": [{"kernel": entry.kernel, "reason": entry.reason} for entry in stale],
        "unlisted": list(dict.fromkeys(launch.message for run in runs for launch in run.all(Unlisted))),
    }
