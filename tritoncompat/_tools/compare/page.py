"""The findings of `compare` as a page: one table with the worst first, then the details and the totals."""

from __future__ import annotations

import collections
import math
import os
from collections.abc import Iterator, Sequence

from tritoncompat._tools.check.records import GAPS
from tritoncompat._tools.compare.findings import Finding, from_json
from tritoncompat._tools.compare.result import Agreement, Comparison, GpuResult, KernelTime, ReplayedLaunch
from tritoncompat._tools.layout import Block, Facts, Heading, Lines, Table, counted
from tritoncompat._tools.program.files import landlock

_Row = list[Finding]
"""Findings that share a row, the worst first."""

_MOST_ROWS = 12  # of one kind, unless they are failures or `--verbose` is given
_CELLS_FOR_A_DOUBLING = 8
_LONGEST_BAR = 20


def render(comparison: Comparison, *, verbose: bool = False) -> list[Block]:
    found = from_json(comparison["findings"])
    has_targets = len(comparison["targets"]) > 1
    has_releases = len(comparison["releases"]) > 2
    page = [_header(comparison), *findings(found, has_targets=has_targets, has_releases=has_releases, verbose=verbose)]
    if scripts := _scripts(found):
        page += [Heading("Scripts, which hold your kernels and data"), Lines(scripts)]
    totals = list(_totals(comparison["gpu"])) if comparison["gpu"] else []
    totals += _caveats(comparison)
    if totals:
        page.append(Facts(totals))
    return [*page, _conclusion(comparison, found)]


def _header(comparison: Comparison) -> Facts:
    releases = " -> ".join(release["label"] for release in comparison["releases"])
    if comparison.get("as_run"):
        releases += ", as under tritoncompat run"
    gpu = comparison["gpu"]
    where = f"{gpu['name']} ({gpu['target']})" if gpu else f"{', '.join(comparison['targets'])}, compiled and not run"
    return Facts([("Triton", releases), ("GPU", where)])


def findings(found: Sequence[Finding], *, has_targets: bool, has_releases: bool, verbose: bool) -> list[Block]:
    """Return the table and its details. `found` is sorted with the worst first."""
    rows = _rows(found)
    shown = rows if verbose else _worth_acting_on(rows)
    page: list[Block] = []
    if shown:
        page.append(_table(shown, has_targets=has_targets, has_releases=has_releases))
    if details := dict.fromkeys(line for row in shown for line in _details(row)):
        page.append(Lines(list(details)))
    if len(rows) > len(shown):
        page.append(f"--verbose shows {counted(len(rows) - len(shown), 'smaller change')}.")
    return page


def _rows(found: Sequence[Finding]) -> list[_Row]:
    """Give the launches of one kernel that have one cause one row. Inductor's kernels count as one kernel."""
    rows: dict[object, _Row] = {}
    for finding in found:
        key = finding.problem
        if finding.is_generated:
            # Nobody can act on their figures one by one, so only a failure is told apart by its cause.
            cause = finding.cause or finding.summary
            key = finding.kind, finding.is_failure, finding.is_minor, cause if finding.is_failure else ""
        rows.setdefault((key, finding.release), []).append(finding)
    return list(rows.values())


def _worth_acting_on(rows: Sequence[_Row]) -> list[_Row]:
    kept = []
    count_by_kind = collections.Counter[str]()
    for row in rows:
        worst = row[0]
        if not worst.is_minor:
            count_by_kind[worst.kind] += 1
            if worst.is_failure or count_by_kind[worst.kind] <= _MOST_ROWS:
                kept.append(row)
    return kept


def _table(rows: Sequence[_Row], *, has_targets: bool, has_releases: bool) -> Table:
    is_shown = {
        "Result": True,
        "Kernel": True,
        "Target": has_targets,
        "First in": has_releases,
        "Launches": any(row[0].launches for row in rows),
        "Change": True,
    }
    header = [column for column in is_shown if is_shown[column]]
    body = [[cells[column] for column in header] for cells in map(_cells, rows)]
    return Table([header, *body], wraps=False)


def _cells(row: _Row) -> dict[str, str]:
    worst = row[0]
    change = worst.summary
    if worst.ratio is not None:
        change = f"{_bar(worst.ratio)} {worst.ratio:.2f}× time, {change}"
    if worst.scan_fixes:
        change += " (scan --fix rewrites it)"
    kernels = {(finding.kernel, finding.file, finding.line) for finding in row}
    launches = sum(finding.launches or 0 for finding in row)
    return {
        "Result": worst.kind,
        "Kernel": worst.kernel if len(kernels) == 1 else f"{len(kernels)} of Inductor's",
        "Target": ", ".join(dict.fromkeys(finding.target for finding in row)),
        "First in": worst.release,
        "Launches": f"{launches:,}" if launches else "",
        "Change": change,
    }


def _bar(ratio: float) -> str:
    """Draw a change in speed. Twice as slow and twice as fast are equally long."""
    cells = round(abs(math.log2(ratio)) * _CELLS_FOR_A_DOUBLING) if ratio > 0 else _LONGEST_BAR
    return ("█" if ratio > 1 else "░") * max(1, min(cells, _LONGEST_BAR))


def _details(row: _Row) -> Iterator[str]:
    """Yield the detail of a row's worst finding. Of a failure in several of Inductor's kernels, yield one for each."""
    worst_by_problem: dict[object, Finding] = {}
    for finding in row if row[0].is_failure else row[:1]:
        worst_by_problem.setdefault(finding.problem, finding)
    return (_detail(finding) for finding in worst_by_problem.values() if finding.detail)


def _detail(finding: Finding) -> str:
    """Return a line that starts with a place, as a compiler's message does."""
    place = finding.error_at
    if not place and finding.file:
        place = f"{finding.file}:{finding.line}"
    place = place.removeprefix(os.getcwd() + os.sep)
    text = ": ".join(filter(None, [place, finding.kernel, finding.detail]))
    if finding.under_run:
        return f"{text.removesuffix('.')}. {finding.under_run}"
    if finding.scan_fixes:
        return f"{text.removesuffix('.')}. On {finding.releases[-1]}, tritoncompat scan --fix rewrites it."
    return text


def _scripts(found: Sequence[Finding]) -> list[str]:
    lines = []
    for finding in found:
        if finding.script:
            lines.append(f"{finding.script} {finding.script_problem}".strip())
        elif finding.script_problem:
            lines.append(f"None for {finding.kernel}. {finding.script_problem}")
    return list(dict.fromkeys(lines))


def _totals(gpu: GpuResult) -> Iterator[tuple[str, str]]:
    recorded = f"{gpu['distinct_launches']:,} distinct of {counted(gpu['launches'], 'launch')}"
    yield "Recorded", f"{recorded}, in {_size(gpu['disk_bytes'])} of the {_size(gpu['disk_limit'])} allowed"
    if gpu["similar_launches"]:
        yield "Not replayed", f"{gpu['similar_launches']:,} that differ from a recorded one only in scalars"
    for label, time in gpu["kernel_time"].items():
        if compared := [each for each in gpu["replayed"] if each["release"] == label and each["numbers"]]:
            yield f"Numbers on {label}", _agreements(compared)
        if time is not None:
            yield f"Kernel time on {label}", _time(time)


def _agreements(compared: Sequence[ReplayedLaunch]) -> str:
    counts = collections.Counter(each["numbers"] for each in compared)
    rounding = max((each["distance"] or 0 for each in compared if each["numbers"] == "rounding"), default=0)
    words: dict[Agreement, str] = {
        "identical": "identical",
        "rounding": f"within rounding (at most {rounding:.1g})",
        "varies": "within the kernel's own variation",
        "wrong": "wrong on a release",
        "unclear": "different",
    }
    return ", ".join(f"{counts[agreement]} {text}" for agreement, text in words.items() if counts[agreement])


def _time(time: KernelTime) -> str:
    before = time["baseline_microseconds"] / 1e3
    after = time["microseconds"] / 1e3
    if time["ratio"] == 1:
        change = f"{before:,.3f} ms, with no change above the noise"
    else:
        change = f"{before:,.3f} -> {after:,.3f} ms ({time['ratio'] - 1:+.1%})"
    return f"{change}, in {counted(time['launches'], 'launch')}"


def _caveats(comparison: Comparison) -> Iterator[tuple[str, str]]:
    # A gap is in the table already, as "not compared".
    kinds = collections.Counter(each["kind"] for each in comparison["not_seen"] if each["kind"] not in GAPS)
    if kinds:
        counts = ", ".join(f"{kind} ({count})" for kind, count in kinds.items())
        yield "Not seen", f"by the checks: {counts}. tritoncompat check explains each."
    if unconfined := comparison.get("unconfined"):
        yield "Files", landlock.caveat(unconfined)
    for entry in comparison["stale"]:
        yield "Stale", f"{entry['kernel']}: {entry['reason']}."


def _size(count: int) -> str:
    return f"{count / 2**30:.3g} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"


def _conclusion(comparison: Comparison, found: Sequence[Finding]) -> str:
    if comparison["status"] == 2:
        return "Nothing was launched, so nothing was compared."
    slower = f"slower than {comparison['slower_than']:g}×"
    problems = {finding.problem: finding.kind for finding in found if finding.is_failure}
    if failures := collections.Counter(problems.values()):
        words = {"fails": "failing", "differs": "differing", "slower": slower}
        return ", ".join(f"{count} {words.get(kind, kind)}" for kind, count in failures.items()) + "."
    if comparison["stale"]:
        return "Nothing got worse, but the comparison is not complete: the list has stale entries."

    kernels = counted(comparison["kernels"], "kernel")
    if on_both := sum(finding.kind == "fails" for finding in found):
        verdict = f"Nothing got worse. {counted(on_both, 'launch')} would fail on the baseline too."
    elif found:  # which may tell of a failure that the program catches, or that only the baseline has
        verdict = f"No launch of {kernels} has a regression."
    elif comparison["gpu"] is None:
        verdict = f"No launch of {kernels} fails."
    else:
        verdict = f"No launch of {kernels} fails, is wrong or is {slower}."
    if comparison["gpu"] is None:
        verdict += " Numbers and speed are compared only on a GPU, with a program."
    return verdict
