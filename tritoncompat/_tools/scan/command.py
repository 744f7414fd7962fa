"""`scan`: show what breaks, and with `--fix` mend what can be shown to keep its meaning."""

from __future__ import annotations

import gc
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tritoncompat._base import files
from tritoncompat._tools.layout import Block, Lines, counted
from tritoncompat._tools.scan import edits, findings, patches, project
from tritoncompat._tools.scan.findings import Finding, Repair
from tritoncompat._triton.targets import Target

_MOST_NAMED = 3


def scan(
    paths: Sequence[str], targets: Sequence[Target], *, fix: bool, diff: bool, exclude: Sequence[str] = ()
) -> tuple[dict[str, Any], bytes]:
    """The JSON, and with `diff` the patch, which is in each file's own encoding."""
    gc.disable()  # syntax trees have no cycles, and searching them for some takes a third of the time
    try:
        result = first = findings.scan(paths, targets, exclude)
        fixed, patch, skipped, copied = 0, [], [], []
        once_each = {os.path.realpath(repair.source.path): repair for repair in result.repairs}  # links lead to some
        for repair in once_each.values() if fix or diff else ():
            try:
                patch.append(_carry_out(repair, only_shows=diff))
                fixed += repair.count
                copied += [{"file": repair.source.path, "name": name} for name in repair.copied]
            except (OSError, ValueError) as error:
                skipped.append({"file": repair.source.path, "reason": getattr(error, "strerror", None) or str(error)})
        if fixed and not diff:
            result = findings.scan(paths, targets, exclude)
    finally:
        gc.enable()
    data: dict[str, Any] = {"triton": result.triton, "files": result.files, "findings": result.findings}
    if fix or diff:
        data |= {"fixed": 0 if diff else fixed, "skipped": skipped, "copied": copied}
        data["searched"] = first.project.searched() if copied else None
    return data, b"".join(patch)


def _carry_out(repair: Repair, *, only_shows: bool) -> bytes:
    path = repair.source.path
    old = Path(path).read_bytes()
    new = edits.applied(repair.source, old, repair.edits)
    if only_shows:
        return patches.unified(path, old, new)
    files.replace(os.path.realpath(path), new)  # a link stays a link
    return b""


def render(data: dict[str, Any]) -> list[Block]:
    return [Lines([*map(_line, data["findings"]), *_summary(data)])]


def conclusion(data: dict[str, Any]) -> list[str]:
    """What goes with a patch: the findings that it leaves, and the summary."""
    return [*(_line(finding) for finding in data["findings"] if finding["fix"] is None), *_summary(data)]


def _line(finding: Finding) -> str:
    cell = f":cell {finding['cell']}" if finding["cell"] else ""
    advice = f" Use {finding['replacement']}." if finding["replacement"] else ""
    reason = f" --fix leaves it: {finding['reason']}." if finding["reason"] else ""
    return f"{finding['file']}{cell}:{finding['line']}:{finding['column']}: {finding['cause']}{advice}{reason}"


def _summary(data: dict[str, Any]) -> list[str]:
    lines = [f"{each['file']} was left as it is: {each['reason']}." for each in data.get("skipped", ())]
    found = counted(len(data["findings"]), "finding").capitalize()
    where = f"in {counted(data['files'], 'file')}, on Triton {data['triton']}."
    if data.get("fixed"):
        lines.append(f"Fixed {data['fixed']}. {found} left {where}")
    else:
        fixable = sum(finding["fix"] is not None for finding in data["findings"])
        lines.append(f"{found} {where}" + (f" --fix mends {fixable}." if fixable and not lines else ""))
    return lines + ([_about_copies(data)] if data.get("copied") else [])


def _about_copies(data: dict[str, Any]) -> str:
    names, searched = sorted({each["name"] for each in data["copied"]}), data["searched"]
    shown = ", ".join(names[:_MOST_NAMED]) + (f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED))
    part = f"the nearest {project.MOST_FILES:,} files of " * searched["is_partial"]
    return (
        f"With the fix, kernels read a copy of {shown}, made at import. No later assignment was found in "
        f"{part}{', '.join(searched['folders'])}. Code elsewhere was not seen: to reach a kernel, it must set the copy."
    )
