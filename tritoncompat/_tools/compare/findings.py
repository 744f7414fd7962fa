"""A finding is one thing that another release does to a program."""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tritoncompat._base import typed_json

Kind = Literal[
    "wrong", "fails", "differs", "retyped", "redefined", "slower", "not compared", "lost", "changed", "faster", "cured"
]
"""From the worst to the best."""

FindingJson = dict[str, object]
"""The fields of a `Finding`. Files of earlier versions lack some, so read them with `from_json`."""

PROGRAM = "(program)"
"""Stands in place of a kernel's name in a finding about the whole run."""

# The causes of the two "changed" findings that a user should see without asking.
NEW_SPILLS = "new spills"
CAUGHT_FAILURE = "caught failure"

_NOT_IN_JSON = ("topic", "weight")


@dataclass
class Finding:
    """docs/guides/compare.md describes the fields that the JSON has."""

    kind: Kind
    kernel: str
    summary: str
    release: str
    is_failure: bool
    target: str = ""
    file: str = ""
    line: int = 0
    arguments: str = ""
    detail: str = ""
    error_at: str = ""
    blames: list[str] = field(default_factory=list)
    ratio: float | None = None
    launches: int | None = None
    scan_fixes: bool = False
    releases: list[str] = field(default_factory=list)
    script: str | None = None
    script_problem: str = ""
    cause: str = ""
    is_generated: bool = False
    under_run: str = ""
    expression: str = ""
    old_type: str = ""
    new_type: str = ""
    replacement: str = ""
    variable: str = ""

    topic: str = ""
    """Tells apart findings that agree in kind, launch and cause, such as those about two configs."""
    weight: float = 0.0
    """Among the findings of one kind, more weight is worse."""

    @property
    def problem(self) -> tuple[object, ...]:
        """A value that is equal for all launches of one kernel that have this finding for the same reason."""
        return self.kind, self.is_failure, self.kernel, self.file, self.line, self.cause or self.summary

    @property
    def identity(self) -> tuple[object, ...]:
        """A value that is equal for the same finding on two releases."""
        return *self.problem, self.target, self.arguments, self.topic

    @property
    def is_minor(self) -> bool:
        """Whether there is nothing to act on, so that the page shows it only with `--verbose`."""
        return self.kind in ("changed", "faster") and self.cause not in (NEW_SPILLS, CAUGHT_FAILURE)

    def as_json(self) -> FindingJson:
        return {name: value for name, value in dataclasses.asdict(self).items() if name not in _NOT_IN_JSON}


def from_json(findings: Sequence[FindingJson]) -> list[Finding]:
    return typed_json.convert(list[Finding], findings)


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Keep each finding of the first release that has it, with all that do in `releases`. The worst come first."""
    firsts: dict[object, Finding] = {}
    for finding in findings:
        first = firsts.setdefault(finding.identity, finding)
        first.releases += [label for label in (finding.releases or [finding.release]) if label not in first.releases]
    kinds = typing.get_args(Kind)
    return sorted(firsts.values(), key=lambda each: (not each.is_failure, kinds.index(each.kind), -each.weight))
