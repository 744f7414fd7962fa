"""What differs between two reports, or between two checks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tritoncompat._tools.compare import findings, joining
from tritoncompat._tools.compare import page as compare_page
from tritoncompat._tools.layout import Block, Facts, Heading, counted, shown
from tritoncompat._tools.report.command import IMPLIED_OPTIONS, Report, build_name

ABSENT = "(absent)"
_SECTIONS = {
    "target": "Targets",
    "feature": "Features",
    "limit": "Limits",
    "option": "Option defaults",
    "knob": "Knobs",
    "environment": "Environment",
}


def compare(old: Report, new: Report) -> dict[str, Any]:
    """Each change has a `kind` (target, feature, limit, option, knob or environment), a `target`, a `name`, and the
    `old` and `new` values. The builds are context, and no change in themselves."""
    changes = []
    for target, before, after in _pairs(old["targets"], new["targets"]):
        if before is None or after is None:
            values = ["reported" if column else ABSENT for column in (before, after)]
            changes.append({"kind": "target", "target": target, "name": target, "old": values[0], "new": values[1]})
            continue
        was, now = _facts(before), _facts(after)
        for kind in was:
            changes += _changes(kind, target, was[kind], now[kind])
    changes += _changes("knob", None, old["knobs"], new["knobs"])
    changes += _changes("environment", None, old["environment"], new["environment"])
    builds = [{"triton": report["triton"], "torch": report["torch"]} for report in (old, new)]
    return {"old": builds[0], "new": builds[1], "changes": changes}


def compare_checks(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Each change is a finding as `compare` has them. A check from before 0.4 does not name its build."""
    found = joining.join(joining.Checked("old", old), joining.Checked("new", new), were_named=False)
    changes = [each.as_json() for each in findings.merged(found) if len(each.releases) == 1]
    builds = [{name: check.get(name) for name in ("triton", "torch")} for check in (old, new)]
    return {"old": builds[0], "new": builds[1], "changes": changes}


def _pairs(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    if len(old) == len(new) == 1 and old.keys() != new.keys():  # two machines, each with its own GPU
        (first,), (second,) = old, new
        yield f"{first} to {second}", old[first], new[second]
    else:
        yield from ((name, old.get(name), new.get(name)) for name in old | new)


def _facts(column: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {
        "feature": {name: answer["status"] for name, answer in column["features"].items()},
        "limit": {name: value for name, value in column["limits"].items() if name != "source"},
        "option": {name: value for name, value in (column.get("options") or {}).items() if name not in IMPLIED_OPTIONS},
        "knob": {f"{name}_enabled": value for name, value in column["enabled"].items()},
    }


def _changes(kind: str, target: str | None, old: dict[str, Any], new: dict[str, Any]) -> list[dict[str, Any]]:
    both = ((name, old.get(name, ABSENT), new.get(name, ABSENT)) for name in old | new)
    return [{"kind": kind, "target": target, "name": name, "old": a, "new": b} for name, a, b in both if a != b]


def render_checks(data: dict[str, Any]) -> list[Block]:
    table = compare_page.findings(data["changes"], has_targets=True, has_releases=False)
    return [_builds(data), *table, _conclusion(data)]


def render(data: dict[str, Any]) -> list[Block]:
    page: list[Block] = [_builds(data)]
    for kind, title in _SECTIONS.items():
        where: dict[tuple[str, str], list[str]] = {}
        for change in data["changes"]:
            if change["kind"] == kind:
                text = f"{shown(change['old'])} -> {shown(change['new'])}"
                where.setdefault((change["name"], text), []).extend(
                    [change["target"]] if change["target"] and kind != "target" else []
                )
        if where:
            lines = [
                (name, f"{text} ({', '.join(targets)})" if targets else text) for (name, text), targets in where.items()
            ]
            page += [Heading(title), Facts(lines)]
    return [*page, _conclusion(data)]


def _builds(data: dict[str, Any]) -> Facts:
    def described(build: dict[str, Any]) -> str:
        if build["triton"] is None or build["torch"] is None:
            return "not recorded"
        return f"{build_name(build['triton'])}, torch {build['torch'].get('version') or 'none'}"

    return Facts([(side.capitalize(), described(data[side])) for side in ("old", "new")])


def _conclusion(data: dict[str, Any]) -> str:
    return f"{counted(len(data['changes']), 'change').capitalize()}."
