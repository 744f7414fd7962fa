"""The JSON of `scan`, which docs/reference/scan.md describes, and the text that is made from it."""

from __future__ import annotations

from typing import Literal, TypedDict

from tritoncompat._tools.layout import Block, Lines, counted

Kind = Literal["missing", "keyword", "broken", "language", "key", "vendor", "unreadable"]

MOST_FILES = 20_000
"""How many files around the scanned ones are searched for assignments to a global."""

_MOST_NAMES_SHOWN = 3


class Span(TypedDict):
    """Lines and columns count from 1, and columns count characters."""

    line: int
    column: int
    end_line: int
    end_column: int


class EditJson(Span):
    text: str


class FixJson(TypedDict):
    edits: list[EditJson]
    imports: list[str]


class Finding(Span):
    file: str
    cell: int | None
    kind: Kind
    cause: str
    replacement: str | None
    fix: FixJson | None
    reason: str | None
    run_cures: bool


class SkippedFile(TypedDict):
    file: str
    reason: str


class CopiedGlobal(TypedDict):
    file: str
    name: str


class Searched(TypedDict):
    folders: list[str]
    is_partial: bool


class _Findings(TypedDict):
    triton: str
    files: int
    findings: list[Finding]


class ScanJson(_Findings, total=False):
    """The fields that are declared here are present only with `--fix` or `--diff`."""

    fixed: int
    skipped: list[SkippedFile]
    copied: list[CopiedGlobal]
    searched: Searched | None


def render(data: ScanJson) -> list[Block]:
    """Return the page: one line for each finding, and the summary."""
    return [Lines([*map(_line, data["findings"]), *_summary(data)])]


def conclusion(data: ScanJson) -> list[str]:
    """Return the lines that go with a patch: the findings that it leaves, and the summary."""
    unfixed = [finding for finding in data["findings"] if finding["fix"] is None]
    return [*map(_line, unfixed), *_summary(data)]


def _line(finding: Finding) -> str:
    place = finding["file"]
    if finding["cell"]:
        place += f":cell {finding['cell']}"
    sentences = [f"{place}:{finding['line']}:{finding['column']}:", finding["cause"]]
    if finding["run_cures"]:
        sentences.append("`run` fills it in.")
    if finding["replacement"]:
        sentences.append(f"Use {finding['replacement']}.")
    if finding["reason"]:
        sentences.append(f"--fix leaves it: {finding['reason']}.")
    return " ".join(sentences)


def _summary(data: ScanJson) -> list[str]:
    findings = data["findings"]
    skipped = data.get("skipped", [])
    lines = [f"{file['file']} was left as it is: {file['reason']}." for file in skipped]

    found = counted(len(findings), "finding").capitalize()
    where = f"in {counted(data['files'], 'file')}, on Triton {data['triton']}."
    if data.get("fixed"):
        totals = f"Fixed {data['fixed']}. {found} left {where}"
    else:
        totals = f"{found} {where}"
        fixable = sum(finding["fix"] is not None for finding in findings)
        if fixable and not skipped:
            totals += f" --fix fixes {fixable}."
    cured = sum(finding["run_cures"] for finding in findings)
    if cured:
        totals += f" `tritoncompat run` cures {cured} with no edit."
    lines.append(totals)

    searched = data.get("searched")
    if searched is not None:
        lines.append(_about_copies(data["copied"], searched))
    return lines


def _about_copies(copied: list[CopiedGlobal], searched: Searched) -> str:
    names = sorted({copy["name"] for copy in copied})
    shown = ", ".join(names[:_MOST_NAMES_SHOWN])
    if len(names) > _MOST_NAMES_SHOWN:
        shown += f" and {len(names) - _MOST_NAMES_SHOWN} more"
    folders = ", ".join(searched["folders"])
    if searched["is_partial"]:
        folders = f"the nearest {MOST_FILES:,} files of {folders}"
    return (
        f"With the fix, kernels read a copy of {shown}, made at import. No later assignment was found in {folders}. "
        "Code elsewhere was not seen: to reach a kernel, it must set the copy."
    )
