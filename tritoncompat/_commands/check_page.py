"""The findings of `check` and `warm` as a page: failures first, then what was not seen, then every kernel."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tritoncompat._commands.check import Findings, fails
from tritoncompat._commands.layout import Block, Facts, Heading, Lines, Table, Verbatim, counted
from tritoncompat._model.compiles import RESOURCES

Launch = dict[str, Any]
Kernel = tuple[str, str, int]

_MOST_LISTED = 10
_MOST_EXAMPLES = 3
# For each kind of thing that was not seen: what is counted, and what that means.
_UNSEEN = {
    "test": ("test", "ended early at an assertion, before any later launch"),
    "process": ("Python", "outlived the program, and had to be ended"),
    "value": ("place", "read values that a kernel or a skipped operator would have written"),
    "operator": ("operator", "had no CPU kernel and gave zeros"),
    "override": ("operator", "of torch's got another CUDA kernel from the program, which was not called"),
    "compiled": ("region", "of torch.compile ran eagerly, so Inductor's kernels were not checked"),
    "extension": ("GPU extension", "could not be loaded"),
    "property": ("figure", "of the GPU had to be made up"),
    "autocast": ("set", "of CUDA's autocast rules was not found, so the CPU's were used"),
    "handler": ("failure", "may be caught by the program, which was not tried"),
}


def render(data: Findings, *, registers: bool = True) -> list[Block]:
    targets = {label: column for label, column in data["targets"].items() if not column["problem"]}
    by_kernel: defaultdict[Kernel, defaultdict[str, list[Launch]]] = defaultdict(lambda: defaultdict(list))
    for label, column in targets.items():
        for launch in column["launches"]:
            by_kernel[launch["name"], launch["file"], launch["line"]][label].append(launch)
    titles = _titles(sorted(by_kernel))

    def table(heading: str, cell: Callable[[list[Launch]], str]) -> Table:
        rows = [[heading, *targets]]
        for kernel, title in titles.items():
            rows.append([title, *(cell(group) if (group := by_kernel[kernel][label]) else "-" for label in targets)])
        return Table(rows)

    failures = [
        line for label, column in targets.items() for each in column["launches"] for line in _explained(each, label)
    ]
    page = [*_section("Launches that would fail", failures, most=None), *_stops(targets)]
    page += _section("Not seen", _unseen(each for column in targets.values() for each in column["not_seen"]))
    page += _section("Files that the program changed, and that were left as they were", map(_short, data["protected"]))
    page.append(Facts([(label, _gpu(column)) for label, column in data["targets"].items()]))
    if titles:
        page += [table("Kernels", _verdict), *([table("Registers (spills)", _registers)] if registers else [])]
    page += _section("Never launched", _unlaunched(data["never_launched"]), most=None)
    return [*page, *_launch_list(data.get("launch_list")), _conclusion(data, len(titles))]


def _section(heading: str, lines: Iterable[str], most: int | None = _MOST_LISTED) -> list[Block]:
    distinct = _some(list(dict.fromkeys(lines)), most)
    return [Heading(heading), Lines(distinct)] if distinct else []


def _some(lines: list[str], most: int | None) -> list[str]:
    return lines if most is None or len(lines) <= most else [*lines[:most], f"and {len(lines) - most} more"]


def _unseen(unseen: Iterable[dict[str, str]]) -> list[str]:
    by_kind: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for each in unseen:
        by_kind[each["kind"]][_short(each["at"]) if each["kind"] == "value" else each["what"]] = None
    return [
        f"{counted(len(examples), noun)} {meaning}: {', '.join(_some(list(examples), _MOST_EXAMPLES))}."
        for kind, (noun, meaning) in _UNSEEN.items()
        if (examples := by_kind.get(kind))
    ]


def _unlaunched(kernels: Sequence[dict[str, Any]]) -> list[str]:
    own = [f"{_short(each['file'])}:{each['line']}: {each['name']}" for each in kernels if not each["installed"]]
    others = len(kernels) - len(own)
    return _some(own, _MOST_LISTED) + [f"{counted(others, 'kernel')} of installed packages"] * bool(others)


def _titles(kernels: Sequence[Kernel]) -> dict[Kernel, str]:
    """Kernels of one name are told apart by the ends of their paths."""
    folders: defaultdict[str, list[str]] = defaultdict(list)
    for name, file, _ in kernels:
        folders[name].append(os.path.dirname(os.path.abspath(file)))
    shared = {name: os.path.commonpath(paths) for name, paths in folders.items() if len(paths) > 1}
    return {
        (name, file, line): f"{name} ({os.path.relpath(file, shared[name])}:{line})" if name in shared else name
        for name, file, line in kernels
    }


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
    stands_in = f", in place of {column['stands_in_for']}, which is unknown" if column["stands_in_for"] else ""
    return f"{column['gpu']}, {column['multiprocessors']} multiprocessors{stands_in}"


def _verdict(launches: list[Launch]) -> str:
    """Of the kernel's worst launch."""
    worst = max(launches, key=lambda each: (fails(each), not each["caught"], -each["fit"] / each["configs"]))
    if worst["status"] == "too big":
        return f"{worst['need']:,} > {worst['limit']:,}" + (", caught" if worst["caught"] else "")
    if worst["status"] != "ok":
        return str(worst["status"]) + (", caught" if worst["caught"] else "")
    if worst["stages"] is not None:
        return f"lowered to {worst['stages']}"
    return "fits" if worst["configs"] == 1 else f"{worst['fit']} of {worst['configs']} fit"


def _registers(launches: list[Launch]) -> str:
    known = [(each["spills"] or 0, each["registers"]) for each in launches if each["registers"] is not None]
    if not known:
        return "?"
    spills, registers = max(known)
    return f"{registers} ({spills})" if spills else str(registers)


def _explained(launch: dict[str, Any], label: str) -> list[str]:
    if not fails(launch):
        return []
    subject, file, line = f"{launch['name']} on {label}", launch["file"], launch["line"]
    if launch["status"] != "too big":
        place = _short(launch["error_at"] or f"{file}:{line}")
        config = f" with {launch['config']}" if launch["configs"] > 1 else ""
        cure = launch["cure"] and f"{'' if launch['error'].endswith('.') else '.'} {launch['cure']}"
        return [f"{place}: {subject}{config}: {launch['error']}{cure}"]
    which = f" with its smallest config, {launch['config']}" if launch["configs"] > 1 else ""
    unit = next(resource.unit for resource in RESOURCES if resource.name == launch["resource"])
    need = f"needs {launch['need']:,} {unit}{which}, and the limit is {launch['limit']:,}"
    return [f"{_short(launch['called_from'] or f'{file}:{line}')}: {subject} {need}. {launch['cure']}"]


def _stops(targets: dict[str, Any]) -> list[Block]:
    where: dict[str, list[str]] = {}
    for label, column in targets.items():
        for stop in column["stopped"]:
            where.setdefault(": ".join(filter(None, [_short(stop["at"]), stop["error"]])), []).append(label)
    if not where:
        return []
    lines = [f"{text} ({', '.join(labels)})" for text, labels in where.items()]
    output = next((column["output"] for column in targets.values() if column["output"]), "")
    blocks = [*_section("The program stopped early", lines), *([Verbatim(output)] if output else [])]
    if any(stop["needs_gpu"] for column in targets.values() for stop in column["stopped"]):
        blocks.append(
            "That looks like a CUDA or HIP extension, which needs a real GPU. Record the launches on one with "
            "tritoncompat run --launches FILE, and check them with tritoncompat check --launches FILE."
        )
    return blocks


def _conclusion(data: Findings, kernels: int) -> str:
    if not kernels:
        return "Nothing was launched, so nothing was checked."
    if data["failures"]:
        count = data["failures"]
        return f"{count} {'launch' if count == 1 else 'launches'} would fail."
    if data["status"]:
        return "No launch failed, but the check is not complete."
    if stale := data.get("launch_list", {}).get("stale"):
        return f"No launch failed, and the list's entries for {counted(len(stale), 'kernel')} are stale."
    if any(column["not_seen"] for column in data["targets"].values()):
        return f"No launch of {counted(kernels, 'kernel')} failed, but there may be others: some things were not seen."
    return f"Every launch of {counted(kernels, 'kernel')} would work."


def _short(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)
