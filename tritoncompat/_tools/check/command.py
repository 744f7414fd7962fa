"""`check`: would each launch of an unmodified program work on each GPU?"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from tritoncompat._autotune.launch_lists import launch_list
from tritoncompat._base import secrets
from tritoncompat._shim.probes.session import Session
from tritoncompat._tools.check import records, runner
from tritoncompat._tools.check.records import Defined, Launched, Secret, StaleEntry, Stopped, Unlisted, Unseen
from tritoncompat._tools.check.runner import DryRun, Options, Progress
from tritoncompat._tools.program.files import landlock
from tritoncompat._tools.program.sandbox import Sandbox
from tritoncompat._tools.report.command import DEFAULT_TARGETS, live_targets, versions
from tritoncompat._triton import install
from tritoncompat.errors import UnsupportedError

SCHEMA_VERSION = 1

Findings = dict[str, Any]
"""The JSON that docs/guides/check.md describes."""


def check(options: Options, spellings: Sequence[str], box: Sandbox, progress: Progress) -> Findings:
    require_triton()
    gpus = runner.gpus(spellings or [f"cuda:{target.device}" for target in live_targets()[0]] or DEFAULT_TARGETS)
    runs = runner.run_all(options, gpus, box, progress)
    with Session() as session:
        head = {"schema_version": SCHEMA_VERSION, **versions(session.build(), session.install.path)}
    return head | findings(options, runs, were_named=bool(spellings)) | about_list(options, runs)


def about_list(options: Options, runs: Sequence[DryRun]) -> Findings:
    """Return the field `launch_list`, if there is a list."""
    path, was_replayed = options.launches, not options.program
    if path is None:
        return {}
    listed = launch_list.at(path).read()
    recorded_for = sorted({str(target) for entry in listed for target in entry["targets"]})
    replayed_on = dict.fromkeys(str(run.gpu.target) for run in runs if was_replayed and not run.problem)
    about = {
        "path": path,
        "launches": len(listed),
        "replayed": was_replayed,
        "recorded_for": recorded_for,
        "not_recorded_for": [target for target in replayed_on if target not in recorded_for],
        "stale": [dataclasses.asdict(each) for each in dict.fromkeys(e for run in runs for e in run.all(StaleEntry))],
        "unlisted": list(dict.fromkeys(each.message for run in runs for each in run.all(Unlisted))),
    }
    return {"launch_list": about}


def require_triton() -> None:
    if problem := install.locate().problem:
        raise UnsupportedError(f"This needs Triton, but {problem}. `tritoncompat doctor` gives the cure.")


def findings(options: Options, runs: Sequence[DryRun], *, were_named: bool) -> Findings:
    """A target that this Triton cannot compile for counts against the program only if the user has named it."""
    targets = {each.gpu.label: _column(each) for each in runs}
    launches = [launch for column in targets.values() for launch in column["launches"]]
    failures = sum(map(fails, launches))
    has_stopped = any(column["stopped"] for column in targets.values())
    has_refused = were_named and any(column["problem"] for column in targets.values())
    has_missed = any(each.kind in records.GAPS for run in runs for each in run.all(Unseen))
    has_stale = any(run.all(StaleEntry) for run in runs)
    status = int(bool(failures) or has_stopped or has_refused or has_missed or has_stale)
    if not status and not launches:
        status = 2
    found = {
        "status": status,
        "failures": failures,
        "targets": targets,
        "never_launched": _unlaunched(runs),
        "protected": sorted({path for run in runs for path in run.changes.protected}),
        "discarded": sorted({path for run in runs for path in run.changes.discarded}),
        "unconfined": "" if options.files.allow_writes else landlock.problem(),
    }
    return secrets.hide_in(found, also={each.value for run in runs for each in run.all(Secret)})


def _column(run: DryRun) -> dict[str, Any]:
    launches = sorted(dict.fromkeys(run.all(Launched)), key=lambda each: (each.file, each.line, repr(each)))
    return {
        "target": str(run.gpu.target),
        "gpu": run.gpu.card.name,
        "multiprocessors": run.gpu.card.multiprocessors,
        "stands_in_for": run.gpu.card.stands_in_for,
        "problem": run.problem,
        "launches": [dataclasses.asdict(launch) for launch in launches],
        "stopped": [dataclasses.asdict(stop) for stop in dict.fromkeys(run.all(Stopped))],
        "not_seen": [dataclasses.asdict(each) for each in dict.fromkeys(run.all(Unseen))],
        "output": run.output,
    }


def fails(launch: dict[str, Any]) -> bool:
    return launch["status"] != "ok" and not launch["caught"]


def _unlaunched(runs: Sequence[DryRun]) -> list[dict[str, Any]]:
    """Jitted functions that were defined, are no helpers of others, and ran for no target."""
    defined = {(each.file, each.line): each for run in runs for each in run.all(Defined)}
    launched = {(each.file, each.line) for run in runs for each in run.all(Launched)}
    called = {name for each in defined.values() for name in each.reads}
    return [
        {"name": each.name, "file": each.file, "line": each.line, "installed": each.is_installed}
        for place, each in sorted(defined.items())
        if place not in launched and each.name not in called and not each.returns
    ]
