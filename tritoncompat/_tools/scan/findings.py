"""What in a tree of Python files breaks on this Triton. The files are parsed, never imported."""

from __future__ import annotations

import ast
import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tritoncompat._tools.scan import constants, finder, name_rules, pointers, sources, tuner_rules, uses
from tritoncompat._tools.scan.edits import Edit, Editor, Fix, Left
from tritoncompat._tools.scan.exclusions import Exclusions
from tritoncompat._tools.scan.installed import Installed
from tritoncompat._tools.scan.language_rules import LanguageRules
from tritoncompat._tools.scan.name_fixes import NameFixes
from tritoncompat._tools.scan.problems import File, Problem
from tritoncompat._tools.scan.project import Project
from tritoncompat._tools.scan.scopes import Scopes
from tritoncompat._tools.scan.sources import Place, Source
from tritoncompat._triton.targets import Target
from tritoncompat.errors import InputError

Finding = dict[str, Any]
"""The JSON that docs/reference/scan.md describes."""


@dataclass(frozen=True)
class Repair:
    """The edits that mend `count` findings in one file. Its kernels then read copies of the `copied` globals."""

    source: Source
    edits: list[Edit]
    count: int
    copied: list[str]


@dataclass(frozen=True)
class Scan:
    triton: str
    files: int
    findings: list[Finding]
    repairs: list[Repair]
    project: Project


def scan(paths: Sequence[str], targets: Sequence[Target] = (), exclude: Sequence[str] = ()) -> Scan:
    """A name that exists counts as broken if it fails for any of `targets` or, with none, for both vendors."""
    names = list(dict.fromkeys(file for path in paths for file in sources.files_in(path, Exclusions(exclude))))
    findings: list[Finding] = []
    read = list(_read(names, findings, tells_vendors=bool(targets)))
    project = Project([source for source, _, _ in read])
    files = [_file(*each, project) for each in read]
    by_path = {os.path.abspath(file.source.path): file for file in files}
    build = Installed(_paths(files), targets)
    if not names:
        raise InputError(f"There is no Python file or notebook in {', '.join(paths)}, so nothing was scanned.")
    takes_block_pointer = _block_pointer_accesses(files, build)
    language, repairs = LanguageRules(files, build, project), []
    for file in files:
        source = file.source
        found = [
            *name_rules.problems(file, build, NameFixes(file, build, project, by_path), takes_block_pointer),
            *language.problems(file),
            *tuner_rules.problems(file, build),
        ]
        problems = [
            problem
            for problem in found
            if not source.is_silenced(problem.node) and not source.is_silenced(problem.call or problem.node)
        ]
        findings += [_finding(source, problem) for problem in problems]
        if source.cells is None and (fixes := [problem.fix for problem in problems if isinstance(problem.fix, Fix)]):
            copied = sorted({fix.copied for fix in fixes if fix.copied})
            repairs.append(Repair(source, file.editor.all_edits(fixes), len(fixes), copied))
    findings.sort(key=lambda finding: (finding["file"], finding["cell"] or 0, finding["line"], finding["column"]))
    return Scan(build.version, len(names), findings, repairs, project)


def _read(
    names: Sequence[str], findings: list[Finding], *, tells_vendors: bool
) -> Iterator[tuple[Source, dict[str, constants.Global], uses.Found]]:
    """A file that cannot be read becomes a finding."""
    for name in names:
        try:
            source = sources.read(name)
            names_in_it = constants.globals_of(name, source.tree)
            watched = {name for name, each in names_in_it.items() if each.kind != "other"}
            is_relevant = "triton" in source.text or "tl." in source.text
            found = finder.find(source.tree, watched, tells_vendors=tells_vendors) if is_relevant else uses.Found()
        except SyntaxError as error:
            findings.append(_unreadable(name, f"does not parse: {error.msg}", error.lineno, error.offset))
        except sources.UNREADABLE as error:
            findings.append(_unreadable(name, f"was not scanned: {error}"))
        else:
            for broken in source.broken:
                cell, before = source.cell_of(broken.lineno or 1)
                line = (broken.lineno or 1) - before
                findings.append(
                    _unreadable(name, f"does not parse: {broken.msg}", line, broken.offset) | {"cell": cell}
                )
            yield source, names_in_it, found


def _file(source: Source, names: dict[str, constants.Global], found: uses.Found, project: Project) -> File:
    scopes = Scopes(source.tree)
    exports_all = functools.cache(lambda: project.exports_all(source))
    return File(source, names, found, scopes, Editor(source, scopes, exports_all))


def _paths(files: Sequence[File]) -> set[str]:
    paths: set[str] = set()
    for found in (file.found for file in files):
        paths.update(
            path for use in {use.path: use for use in found.uses}.values() for path in name_rules.paths_to_look_up(use)
        )
        paths.update(found.tested_paths)
    return paths


def _block_pointer_accesses(files: Sequence[File], build: Installed) -> set[ast.Call]:
    makers = [kernel.node for file in files if "make_block_ptr" in file.source.text for kernel in file.found.kernels]
    if not makers or not build.failure("block_pointer"):
        return set()
    return pointers.accesses(files, makers)


def _finding(source: Source, problem: Problem) -> Finding:
    start, end = source.start(problem.node), source.end(problem.node)
    cell, before = source.cell_of(start.line)
    fix = Left("notebooks are not rewritten") if problem.fix and cell is not None else problem.fix
    return {
        "file": source.path,
        "cell": cell,
        **_span(Place(start.line - before, start.column), Place(end.line - before, end.column)),
        "kind": problem.kind,
        "cause": problem.cause,
        "replacement": problem.replacement,
        "fix": _as_json(fix) if isinstance(fix, Fix) else None,
        "reason": fix.reason if isinstance(fix, Left) else None,
    }


def _unreadable(path: str, cause: str, line: int | None = None, column: int | None = None) -> Finding:
    place = Place(line or 1, column or 1)
    return {
        "file": path,
        "cell": None,
        **_span(place, place),
        "kind": "unreadable",
        "cause": cause,
        "replacement": None,
        "fix": None,
        "reason": None,
    }


def _span(start: Place, end: Place) -> dict[str, int]:
    return {"line": start.line, "column": start.column, "end_line": end.line, "end_column": end.column}


def _as_json(fix: Fix) -> dict[str, Any]:
    return {
        "edits": [{**_span(edit.start, edit.end), "text": edit.text} for edit in fix.edits],
        "imports": sorted({f"from {need.module} import {need.clause}" for need in fix.needs}),
    }
