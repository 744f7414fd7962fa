"""The findings of `compare` as a page: one table with the worst first, then the details and the totals."""

from __future__ import annotations

import collections
import math
import os
from collections.abc import Sequence
from typing import Any

from tritoncompat._tools.check.records import GAPS
from tritoncompat._tools.layout import Block, Facts, Heading, Lines, Table, counted
from tritoncompat._tools.program.files import landlock

Json = dict[str, Any]

_MOST_ROWS = 12  # of one kind, unless they are wrong or fail
_CELLS_A_DOUBLING, _LONGEST_BAR = 8, 20
_ALWAYS_SHOWN = ("wrong", "fails", "differs")


def render(data: Json) -> list[Block]:
    labels = [release["label"] for release in data["releases"]]
    gpu = data["gpu"]
    where = f"{gpu['name']} ({gpu['target']})" if gpu else f"{', '.join(data['targets'])}, compiled and not run"
    page: list[Block] = [Facts([("Triton", " -> ".join(labels)), ("GPU", where)])]
    page += findings(data["findings"], has_targets=len(data["targets"]) > 1, has_releases=len(labels) > 2)
    if scripts := [each for each in data["findings"] if each["script"] or each["script_problem"]]:
        lines = [f"{each['script'] or 'None for ' + each['kernel'] + '.'} {each['script_problem']}" for each in scripts]
        page += [
            Heading("Scripts, which hold your kernels and data"),
            Lines(list(dict.fromkeys(map(str.strip, lines)))),
        ]
    if totals := [*(_totals(gpu) if gpu else ()), *_unseen(data)]:
        page.append(Facts(totals))
    return [*page, _conclusion(data)]


def findings(found: Sequence[Json], *, has_targets: bool, has_releases: bool) -> list[Block]:
    """Return the table and its details. Findings that read the same share a row."""
    groups: dict[object, list[Json]] = {}
    for each in found:
        # Of a kernel's many specialisations, the one whose figures have changed most stands for all.
        words = each["target"] if each["kind"] == "changed" and "->" in each["summary"] else each["summary"]
        groups.setdefault((each["kind"], each["kernel"], each["file"], each["release"], words), []).append(each)
    shown, by_kind = [], collections.Counter[str]()
    for group in groups.values():
        by_kind[kind := group[0]["kind"]] += 1
        if by_kind[kind] <= _MOST_ROWS or kind in _ALWAYS_SHOWN or (kind == "slower" and group[0]["is_failure"]):
            shown.append(group)
    if not shown:
        return []
    has_counts = any(group[0]["launches"] for group in shown)
    wanted = [True, True, has_targets, has_releases, has_counts, True]
    rows = [["Result", "Kernel", "Target", "First in", "Launches", "Change"], *map(_row, shown)]
    page: list[Block] = [
        Table([[cell for cell, on in zip(row, wanted, strict=True) if on] for row in rows], wraps=False)
    ]
    if hidden := len(groups) - len(shown):
        page.append(f"And {hidden} more, which --json lists.")
    details = dict.fromkeys(_detail(each) for group in shown for each in group if each["detail"])
    return [*page, Lines(list(details))] if details else page


def _row(group: Sequence[Json]) -> list[str]:
    first = group[0]
    change = first["summary"] + " (scan --fix mends it)" * first["scan_fixes"]
    if first["ratio"] is not None:
        change = f"{_bar(first['ratio'])} {first['ratio']:.2f}× time, {change}"
    targets = ", ".join(dict.fromkeys(each["target"] for each in group))
    count = sum(each["launches"] or 0 for each in group)
    return [first["kind"], first["kernel"], targets, first["release"], f"{count:,}" if count else "", change]


def _bar(ratio: float) -> str:
    """Twice as slow and twice as fast are equally long."""
    cells = round(abs(math.log2(ratio)) * _CELLS_A_DOUBLING) if ratio > 0 else _LONGEST_BAR
    return ("█" if ratio > 1 else "░") * max(1, min(cells, _LONGEST_BAR))


def _detail(finding: Json) -> str:
    place = finding["error_at"] or (finding["file"] and f"{finding['file']}:{finding['line']}")
    place = place.removeprefix(os.getcwd() + os.sep)
    text = ": ".join(filter(None, [place, finding["kernel"], finding["detail"]]))
    if finding["scan_fixes"]:
        return f"{text.removesuffix('.')}. On {finding['releases'][-1]}, tritoncompat scan --fix mends it."
    return text


def _totals(gpu: Json) -> list[tuple[str, str]]:
    recorded = f"{gpu['distinct_launches']:,} distinct of {counted(gpu['launches'], 'launch')}"
    facts = [("Recorded", f"{recorded}, in {_size(gpu['disk_bytes'])} of the {_size(gpu['disk_limit'])} allowed")]
    if gpu["similar_launches"]:
        facts.append(("Not replayed", f"{gpu['similar_launches']:,} that differ from a recorded one only in scalars"))
    for label, total in gpu["kernel_time"].items():
        own = [each for each in gpu["replayed"] if each["release"] == label and each["numbers"]]
        kinds = collections.Counter(each["numbers"] for each in own)
        rounding = max((each["distance"] for each in own if each["numbers"] == "rounding"), default=0)
        words = {
            "identical": "identical",
            "rounding": f"within rounding (at most {rounding:.1g})",
            "varies": "within the kernel's own variation",
            "wrong": "wrong on a release",
            "unclear": "unclear",
        }
        if own:
            facts.append(
                (f"Numbers on {label}", ", ".join(f"{kinds[k]} {text}" for k, text in words.items() if kinds[k]))
            )
        if total is not None:
            before, after = total["baseline_microseconds"] / 1e3, total["microseconds"] / 1e3
            change = f"{before:,.3f} -> {after:,.3f} ms ({total['ratio'] - 1:+.1%})"
            if total["ratio"] == 1:
                change = f"{before:,.3f} ms, with no change above the noise"
            facts.append((f"Kernel time on {label}", f"{change}, in {counted(total['launches'], 'launch')}"))
    return facts


def _unseen(data: Json) -> list[tuple[str, str]]:
    kinds = collections.Counter(each["kind"] for each in data["not_seen"] if each["kind"] not in GAPS)
    counts = ", ".join(f"{kind} ({count})" for kind, count in kinds.items())
    facts = [("Not seen", f"by the checks: {counts}. tritoncompat check explains each.")] * bool(kinds)
    if data.get("unconfined"):
        facts.append(("Files", landlock.caveat(data["unconfined"])))
    return facts + [("Stale", f"{each['kernel']}: {each['reason']}.") for each in data["stale"]]


def _size(count: int) -> str:
    return f"{count / 2**30:.3g} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"


def _conclusion(data: Json) -> str:
    if data["status"] == 2:
        return "Nothing was launched, so nothing was compared."
    kinds = collections.Counter(each["kind"] for each in data["findings"] if each["is_failure"])
    if kinds:
        words = {"fails": "failing", "differs": "differing", "slower": f"slower than {data['slower_than']:g}×"}
        return ", ".join(f"{count} {words.get(kind, kind)}" for kind, count in kinds.items()) + "."
    if data["stale"]:
        return "Nothing got worse, but the comparison is not complete: the list has stale entries."
    kernels = counted(data["kernels"], "kernel")
    if shared := sum(each["kind"] == "fails" for each in data["findings"]):
        verdict = f"Nothing got worse. {counted(shared, 'launch')} would fail on the baseline too."
    elif data["findings"]:  # which may tell of a failure that the program catches, or that only the baseline has
        verdict = f"No launch of {kernels} has a regression."
    elif data["gpu"] is None:
        verdict = f"No launch of {kernels} fails."
    else:
        verdict = f"No launch of {kernels} fails, is wrong or is slower than {data['slower_than']:g}×."
    return verdict if data["gpu"] else f"{verdict} Numbers and speed are compared only on a GPU, with a program."
