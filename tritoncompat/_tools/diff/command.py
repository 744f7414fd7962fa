"""Find what differs between two reports, or between two checks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypedDict

from tritoncompat._tools.check.result import CheckResult
from tritoncompat._tools.compare import findings, joining
from tritoncompat._tools.compare import page as compare_page
from tritoncompat._tools.compare.findings import FindingJson
from tritoncompat._tools.layout import Block, Facts, Heading, counted, shown
from tritoncompat._tools.report.page import build_name
from tritoncompat._tools.report.result import IMPLIED_OPTIONS, Report, TargetReport, TorchBuild, TritonBuild

ABSENT = "(absent)"

# The kinds of change, each with the heading of its section.
_SECTIONS = {
    "target": "Targets",
    "feature": "Features",
    "limit": "Limits",
    "option": "Option defaults",
    "knob": "Knobs",
    "environment": "Environment",
}


class Builds(TypedDict):
    """What a file was made with. It is context, and no change in itself. A check from before 0.4 does not say."""

    triton: TritonBuild | None
    torch: TorchBuild | None


class Change(TypedDict):
    """One value that differs. `target` is None for a setting that holds for all."""

    kind: str
    target: str | None
    name: str
    old: object
    new: object


class ReportDiff(TypedDict):
    old: Builds
    new: Builds
    changes: list[Change]


class CheckDiff(TypedDict):
    old: Builds
    new: Builds
    changes: list[FindingJson]


def compare_reports(old: Report, new: Report) -> ReportDiff:
    changes = [
        *_target_changes(old["targets"], new["targets"]),
        *_changes("knob", None, old["knobs"], new["knobs"]),
        *_changes("environment", None, old["environment"], new["environment"]),
    ]
    return {"old": _builds(old), "new": _builds(new), "changes": changes}


def compare_checks(old: CheckResult, new: CheckResult) -> CheckDiff:
    """Return the findings of `compare` for two checks, without those that both checks have."""
    found = joining.join(joining.Checked("old", old), joining.Checked("new", new), were_named=False)
    changes = [finding.as_json() for finding in findings.merged(found) if len(finding.releases) == 1]
    return {"old": _builds(old), "new": _builds(new), "changes": changes}


def _builds(saved: Report | CheckResult) -> Builds:
    return {"triton": saved.get("triton"), "torch": saved.get("torch")}


def _target_changes(old: Mapping[str, TargetReport], new: Mapping[str, TargetReport]) -> Iterator[Change]:
    if len(old) == len(new) == 1 and old.keys() != new.keys():  # two machines, each with its own GPU
        (old_name,) = old
        (new_name,) = new
        yield from _changes_of_target(f"{old_name} to {new_name}", old[old_name], new[new_name])
        return
    for name in {**old, **new}:
        if name not in new:
            yield {"kind": "target", "target": name, "name": name, "old": "reported", "new": ABSENT}
        elif name not in old:
            yield {"kind": "target", "target": name, "name": name, "old": ABSENT, "new": "reported"}
        else:
            yield from _changes_of_target(name, old[name], new[name])


def _changes_of_target(label: str, old: TargetReport, new: TargetReport) -> Iterator[Change]:
    new_values = _values_by_kind(new)
    for kind, old_values in _values_by_kind(old).items():
        yield from _changes(kind, label, old_values, new_values[kind])


def _values_by_kind(target: TargetReport) -> dict[str, dict[str, object]]:
    return {
        "feature": {name: answer["status"] for name, answer in target["features"].items()},
        "limit": {name: value for name, value in target["limits"].items() if name != "source"},
        "option": {name: value for name, value in (target["options"] or {}).items() if name not in IMPLIED_OPTIONS},
        "knob": {f"{name}_enabled": value for name, value in target["enabled"].items()},
    }


def _changes(kind: str, target: str | None, old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[Change]:
    for name in {**old, **new}:
        before = old.get(name, ABSENT)
        after = new.get(name, ABSENT)
        if before != after:
            yield {"kind": kind, "target": target, "name": name, "old": before, "new": after}


def render_checks(diff: CheckDiff) -> list[Block]:
    changes = findings.from_json(diff["changes"])
    table = compare_page.findings(changes, has_targets=True, has_releases=False, verbose=True)
    return [_header(diff), *table, _conclusion(diff)]


def render_reports(diff: ReportDiff) -> list[Block]:
    page: list[Block] = [_header(diff)]
    for kind, title in _SECTIONS.items():
        if lines := _lines([change for change in diff["changes"] if change["kind"] == kind]):
            page += [Heading(title), Facts(lines)]
    return [*page, _conclusion(diff)]


def _lines(changes: list[Change]) -> list[tuple[str, str]]:
    """Give each change a line, which it shares with the same change on other targets."""
    targets_by_line: dict[tuple[str, str], list[str]] = {}
    for change in changes:
        text = f"{shown(change['old'])} -> {shown(change['new'])}"
        targets = targets_by_line.setdefault((change["name"], text), [])
        if change["target"] and change["kind"] != "target":
            targets.append(change["target"])
    return [
        (name, f"{text} ({', '.join(targets)})" if targets else text)
        for (name, text), targets in targets_by_line.items()
    ]


def _header(diff: ReportDiff | CheckDiff) -> Facts:
    return Facts([("Old", _in_words(diff["old"])), ("New", _in_words(diff["new"]))])


def _in_words(builds: Builds) -> str:
    if builds["triton"] is None or builds["torch"] is None:
        return "not recorded"
    return f"{build_name(builds['triton'])}, torch {builds['torch']['version'] or 'none'}"


def _conclusion(diff: ReportDiff | CheckDiff) -> str:
    return f"{counted(len(diff['changes']), 'change').capitalize()}."
