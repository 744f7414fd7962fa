"""One thing that another release does to a program."""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["wrong", "fails", "differs", "slower", "not compared", "lost", "changed", "faster", "cured"]
"""From the worst to the best."""

PROGRAM = "(program)"
"""Stands in place of a kernel's name in a finding about the whole run."""


@dataclass
class Finding:
    """docs/guides/compare.md describes the fields, but for two that the JSON leaves out.

    `topic` tells apart findings of one kind about the same launch. Among those of a kind, more `weight` is worse.
    """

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
    topic: str = ""
    weight: float = 0.0

    @property
    def identity(self) -> object:
        """A value that is equal for the same finding on two releases."""
        return self.kind, self.is_failure, self.kernel, self.file, self.line, self.target, self.arguments, self.topic

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in dataclasses.asdict(self).items() if name not in ("topic", "weight")}


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Keep each finding of the first release that has it, with all that do in `releases`. The worst come first."""
    firsts: dict[object, Finding] = {}
    for finding in findings:
        first = firsts.setdefault(finding.identity, finding)
        first.releases += [label for label in (finding.releases or [finding.release]) if label not in first.releases]
    kinds = typing.get_args(Kind)
    return sorted(firsts.values(), key=lambda each: (not each.is_failure, kinds.index(each.kind), -each.weight))
