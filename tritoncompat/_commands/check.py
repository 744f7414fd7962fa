"""`check`: would each launch of an unmodified program work on each GPU?"""

from __future__ import annotations

import dataclasses
import os
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

from tritoncompat._capture import launch_list
from tritoncompat._commands.layout import Block, Facts, Heading, Lines, Table, Verbatim, counted
from tritoncompat._commands.report import DEFAULT_TARGETS, live_targets
from tritoncompat._dry_run import runner
from tritoncompat._dry_run.records import Defined, Launched, StaleEntry, Stopped, Unlisted
from tritoncompat._dry_run.runner import DryRun
from tritoncompat._host import install
from tritoncompat._model.compiles import RESOURCES
from tritoncompat.errors import UnsupportedError

Findings = dict[str, Any]
"""The JSON that docs/programs.md describes."""

_MOST_LISTED = 10


def check(
    program: Sequence[str], spellings: Sequence[str], launches: str | None, progress: Callable[[str], None]
) -> Findings:
    require_triton()
    gpus = runner.gpus(spellings or [f"cuda:{target.device}" for target in live_targets()[0]] or DEFAULT_TARGETS)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        runs = runner.run_all(program, gpus, folder, progress, launches=launches)
    return findings(runs, were_named=bool(spellings)) | about_list(launches, runs, was_replayed=not program)


def about_list(path: str | None, runs: Sequence[DryRun], *, was_replayed: bool) -> Findings:
    """Return the field `launch_list`, if there is a list."""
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


def findings(runs: Sequence[DryRun], *, were_named: bool) -> Findings:
    """A target that this Triton cannot compile for counts against the program only if the user has named it."""
    targets = {each.gpu.label: _column(each) for each in runs}
    launches = [launch for column in targets.values() for launch in column["launches"]]
    failures = sum(map(_fails, launches))
    has_stopped = any(column["stopped"] for column in targets.values())
    has_refused = were_named and any(column["problem"] for column in targets.values())
    status = int(bool(failures) or has_stopped or has_refused)
    if not launches and not has_refused:
        status = 2
    return {"status": status, "failures": failures, "targets": targets, "never_launched": _unlaunched(runs)}


def _column(run: DryRun) -> dict[str, Any]:
    launches = sorted(dict.fromkeys(run.all(Launched)), key=lambda each: (each.file, each.line, repr(each)))
    return {
        "target": str(run.gpu.target),
        "gpu": run.gpu.card.name,
        "multiprocessors": run.gpu.card.multiprocessors,
        "problem": run.problem,
        "launches": [dataclasses.asdict(launch) for launch in launches],
        "stopped": [dataclasses.asdict(stop) for stop in dict.fromkeys(run.all(Stopped))],
        "output": run.output,
    }


def _fails(launch: dict[str, Any]) -> bool:
    return launch["status"] != "ok" and not launch["caught"]


def _unlaunched(runs: Sequence[DryRun]) -> list[dict[str, Any]]:
    """Jitted functions that were defined, are no helpers of others, and ran for no target."""
    defined = {(each.file, each.line): each for run in runs for each in run.all(Defined)}
    launched = {(each.file, each.line) for run in runs for each in run.all(Launched)}
    called = {name for each in defined.values() for name in each.reads}
    return [
        {"name": each.name, "file": each.file, "line": each.line}
        for place, each in sorted(defined.items())
        if place not in launched and each.name not in called and not each.returns
    ]


def render(data: Findings, *, registers: bool = True) -> list[Block]:
    targets = {label: column for label, column in data["targets"].items() if not column["problem"]}
    page: list[Block] = [Facts([(label, _gpu(column)) for label, column in data["targets"].items()])]
    kernels = sorted({_kernel(launch) for column in targets.values() for launch in column["launches"]})

    def table(title: str, cell: Callable[[list[dict[str, Any]]], str]) -> Table:
        rows = [[title, *targets]]
        for kernel in kernels:
            groups = ([each for each in column["launches"] if _kernel(each) == kernel] for column in targets.values())
            rows.append([_title(kernel, kernels), *(cell(launches) if launches else "-" for launches in groups)])
        return Table(rows)

    if kernels:
        page.append(table("Kernels", _verdict))
    if kernels and registers:
        page.append(table("Registers (spills)", _registers))
    failures = [
        line for label, column in targets.items() for each in column["launches"] for line in _explained(each, label)
    ]
    if failures:
        page += [Heading("Launches that would fail"), Lines(list(dict.fromkeys(failures)))]
    page += _stops(targets)
    if unlaunched := data["never_launched"]:
        lines = [f"{_short(each['file'])}:{each['line']}: {each['name']}" for each in unlaunched[:_MOST_LISTED]]
        more = len(unlaunched) - len(lines)
        page += [Heading("Never launched"), Lines(lines + [f"and {more} more, which --json lists"] * bool(more))]
    return [*page, *_launch_list(data.get("launch_list")), _conclusion(data, kernels)]


def _launch_list(about: dict[str, Any] | None) -> list[Block]:
    if about is None:
        return []
    count = about["launches"]
    lines = [f"{about['path']} has {count} {'launch' if count == 1 else 'launches'}.", *about["unlisted"]]
    if about["not_recorded_for"] and about["recorded_for"]:
        lines.append(
            f"They were recorded for {', '.join(about['recorded_for'])}. On {', '.join(about['not_recorded_for'])} the "
            "program may make other launches, which are not seen here."
        )
    lines += [f"Not checked: {each['kernel']}: {each['reason']}." for each in about["stale"]]
    return [Heading("Launch list"), Lines(lines)]


def _gpu(column: dict[str, Any]) -> str:
    if column["problem"]:
        return f"not checked: {column['problem']}"
    return f"{column['gpu']}, {column['multiprocessors']} multiprocessors"


def _kernel(launch: dict[str, Any]) -> tuple[str, str, int]:
    return launch["name"], launch["file"], launch["line"]


def _title(kernel: tuple[str, str, int], kernels: Sequence[tuple[str, str, int]]) -> str:
    """Kernels of one name are told apart by the ends of their paths."""
    name, file, line = kernel
    files = [other_file for other_name, other_file, _ in kernels if other_name == name]
    if len(files) == 1:
        return name
    shared = os.path.commonpath([os.path.dirname(os.path.abspath(each)) for each in files])
    return f"{name} ({os.path.relpath(file, shared)}:{line})"


def _verdict(launches: list[dict[str, Any]]) -> str:
    """Of the kernel's worst launch."""
    worst = max(launches, key=lambda each: (_fails(each), not each["caught"], -each["fit"] / each["configs"]))
    if worst["status"] == "too big":
        return f"{worst['need']:,} > {worst['limit']:,}" + (", caught" if worst["caught"] else "")
    if worst["status"] != "ok":
        return str(worst["status"])
    if worst["stages"] is not None:
        return f"lowered to {worst['stages']}"
    return "fits" if worst["configs"] == 1 else f"{worst['fit']} of {worst['configs']} fit"


def _registers(launches: list[dict[str, Any]]) -> str:
    known = [(each["spills"] or 0, each["registers"]) for each in launches if each["registers"] is not None]
    if not known:
        return "?"
    spills, registers = max(known)
    return f"{registers} ({spills})" if spills else str(registers)


def _explained(launch: dict[str, Any], label: str) -> list[str]:
    if not _fails(launch):
        return []
    subject, file, line = f"{launch['name']} on {label}", launch["file"], launch["line"]
    if launch["status"] != "too big":
        place = _short(launch["error_at"] or f"{file}:{line}")
        config = f" with {launch['config']}" if launch["configs"] > 1 else ""
        return [f"{place}: {subject}{config}: {launch['error']}"]
    which = f" with its smallest config, {launch['config']}" if launch["configs"] > 1 else ""
    cure = f"It fits with num_stages={launch['stages']}." if launch["stages"] else "No count of stages fits."
    unit = next(resource.unit for resource in RESOURCES if resource.name == launch["resource"])
    need = f"needs {launch['need']:,} {unit}{which}, and the limit is {launch['limit']:,}"
    return [f"{_short(launch['called_from'] or f'{file}:{line}')}: {subject} {need}. {cure}"]


def _stops(targets: dict[str, Any]) -> list[Block]:
    where: dict[str, list[str]] = {}
    for label, column in targets.items():
        for stop in column["stopped"]:
            where.setdefault(": ".join(filter(None, [_short(stop["at"]), stop["error"]])), []).append(label)
    if not where:
        return []
    lines = [f"{text} ({', '.join(labels)})" for text, labels in where.items()]
    output = next((column["output"] for column in targets.values() if column["output"]), "")
    blocks: list[Block] = [Heading("The program stopped early"), Lines(lines[:_MOST_LISTED])]
    return [*blocks, Verbatim(output)] if output else blocks


def _conclusion(data: Findings, kernels: Sequence[object]) -> str:
    if not kernels:
        return "Nothing was launched, so nothing was checked."
    if data["failures"]:
        count = data["failures"]
        return f"{count} {'launch' if count == 1 else 'launches'} would fail."
    if data["status"]:
        return "No launch failed, but the check is not complete."
    if stale := data.get("launch_list", {}).get("stale"):
        return f"No launch failed, and the list's entries for {counted(len(stale), 'kernel')} are stale."
    return f"Every launch of {counted(len(kernels), 'kernel')} would work."


def _short(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)
