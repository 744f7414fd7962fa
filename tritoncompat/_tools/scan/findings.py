"""Find what breaks on this Triton in a tree of Python files. The files are parsed, never imported."""

from __future__ import annotations

import ast
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass

from tritoncompat._tools.scan import constants, finder, name_rules, pointers, sources, tuner_rules
from tritoncompat._tools.scan.edits import Edit, Editor, Fix, NoFix
from tritoncompat._tools.scan.exclusions import Exclusions
from tritoncompat._tools.scan.installed import InstalledTriton
from tritoncompat._tools.scan.language_rules import LanguageRules
from tritoncompat._tools.scan.name_fixes import NameFixes
from tritoncompat._tools.scan.output import Finding, FixJson, Span
from tritoncompat._tools.scan.problems import File, Problem
from tritoncompat._tools.scan.project import Project
from tritoncompat._tools.scan.scopes import Scopes
from tritoncompat._tools.scan.sources import Place, Source
from tritoncompat._tools.scan.uses import FileUses
from tritoncompat._triton.targets import Target
from tritoncompat.errors import InputError


@dataclass(frozen=True)
class Repair:
    """The edits that fix `count` findings in one file. Its kernels then read copies of the `copied` globals."""

    source: Source
    edits: list[Edit]
    count: int
    copied: list[str]


@dataclass(frozen=True)
class Scan:
    """The result of a scan. `triton` is the installed version, and `files` the count of files that were looked at."""

    triton: str
    files: int
    findings: list[Finding]
    repairs: list[Repair]
    project: Project


@dataclass(frozen=True)
class _Parsed:
    """What can be learnt from one file without looking at any other."""

    source: Source
    globals: dict[str, constants.Global]
    found: FileUses


def scan(paths: Sequence[str], targets: Sequence[Target] = (), exclude: Sequence[str] = ()) -> Scan:
    """Scan files and folders. A name counts as broken if it fails for one of `targets` or, with none, on all GPUs."""
    exclusions = Exclusions(exclude)
    names = list(dict.fromkeys(file for path in paths for file in sources.files_in(path, exclusions)))
    parsed, findings = _parse_all(names, tells_vendors=bool(targets))
    project = Project([each.source for each in parsed])
    files = [_file(each, project) for each in parsed]
    build = InstalledTriton(_dotted_names(files), targets)
    if not names:
        outside = " outside --exclude" if exclude else ""
        raise InputError(f"There is no Python file or notebook in {', '.join(paths)}{outside}, so nothing was scanned.")

    by_path = {os.path.abspath(file.source.path): file for file in files}
    block_pointer_accesses = _block_pointer_accesses(files, build)
    language_rules = LanguageRules(files, build, project)
    repairs = []
    for file in files:
        name_fixes = NameFixes(file, build, project, by_path)
        problems = [
            *name_rules.NameRules(file, build, name_fixes, block_pointer_accesses).problems(),
            *language_rules.problems(file),
            *tuner_rules.problems(file, build),
        ]
        problems = [problem for problem in problems if not _is_silenced(problem, file.source)]
        findings += [_finding(file.source, problem) for problem in problems]
        fixes = [problem.fix for problem in problems if isinstance(problem.fix, Fix)]
        if fixes and file.source.cells is None:
            copied = sorted({fix.copied for fix in fixes if fix.copied})
            repairs.append(Repair(file.source, file.editor.all_edits(fixes), len(fixes), copied))
    findings.sort(key=lambda finding: (finding["file"], finding["cell"] or 0, finding["line"], finding["column"]))
    return Scan(build.version, len(names), findings, repairs, project)


def _parse_all(names: Sequence[str], *, tells_vendors: bool) -> tuple[list[_Parsed], list[Finding]]:
    """Return the files that can be read, and a finding for each file or cell of a notebook that cannot."""
    parsed = []
    findings = []
    for name in names:
        try:
            file = _parse(name, tells_vendors=tells_vendors)
        except SyntaxError as error:
            place = Place(error.lineno or 1, error.offset or 1)
            findings.append(_unreadable(name, f"does not parse: {error.msg}", place))
        except sources.UNREADABLE as error:
            findings.append(_unreadable(name, f"was not scanned: {error}", Place(1, 1)))
        else:
            parsed.append(file)
            findings += [_broken_cell(file.source, error) for error in file.source.broken]
    return parsed, findings


def _parse(name: str, *, tells_vendors: bool) -> _Parsed:
    source = sources.read(name)
    module_globals = constants.globals_of(name, source.tree)
    if "triton" not in source.text and "tl." not in source.text:
        return _Parsed(source, module_globals, FileUses())
    watched = {variable for variable, value in module_globals.items() if value.kind != "other"}
    return _Parsed(source, module_globals, finder.find(source.tree, watched, tells_vendors=tells_vendors))


def _file(parsed: _Parsed, project: Project) -> File:
    source = parsed.source
    scopes = Scopes(source.tree)
    exports_all = functools.cache(lambda: project.exports_all(source))
    return File(source, parsed.globals, parsed.found, scopes, Editor(source, scopes, exports_all))


def _dotted_names(files: Sequence[File]) -> set[str]:
    """Return each name in Triton that the files use or test for."""
    paths: set[str] = set()
    for file in files:
        paths.update(use.path for use in file.found.uses)
        paths.update(file.found.tested_paths)
    return paths


def _block_pointer_accesses(files: Sequence[File], build: InstalledTriton) -> set[ast.Call]:
    """Return the calls that are given a block pointer, if this Triton has none."""
    makers = [kernel.node for file in files if "make_block_ptr" in file.source.text for kernel in file.found.kernels]
    if not makers or not build.failure("block_pointer"):
        return set()
    return pointers.accesses(files, makers)


def _is_silenced(problem: Problem, source: Source) -> bool:
    return source.is_silenced(problem.node) or (problem.call is not None and source.is_silenced(problem.call))


def _finding(source: Source, problem: Problem) -> Finding:
    start = source.start(problem.node)
    end = source.end(problem.node)
    cell, lines_before = source.cell_of(start.line)
    fix = problem.fix
    if fix is not None and cell is not None:
        fix = NoFix("notebooks are not rewritten")
    return {
        "file": source.path,
        "cell": cell,
        **_span(Place(start.line - lines_before, start.column), Place(end.line - lines_before, end.column)),
        "kind": problem.kind,
        "cause": problem.cause,
        "replacement": problem.replacement,
        "fix": _fix_as_json(fix) if isinstance(fix, Fix) else None,
        "reason": fix.reason if isinstance(fix, NoFix) else None,
        "run_cures": problem.run_cures,
    }


def _broken_cell(source: Source, error: SyntaxError) -> Finding:
    line = error.lineno or 1
    cell, lines_before = source.cell_of(line)
    return _unreadable(source.path, f"does not parse: {error.msg}", Place(line - lines_before, error.offset or 1), cell)


def _unreadable(path: str, cause: str, place: Place, cell: int | None = None) -> Finding:
    return {
        "file": path,
        "cell": cell,
        **_span(place, place),
        "kind": "unreadable",
        "cause": cause,
        "replacement": None,
        "fix": None,
        "reason": None,
        "run_cures": False,
    }


def _span(start: Place, end: Place) -> Span:
    return {"line": start.line, "column": start.column, "end_line": end.line, "end_column": end.column}


def _fix_as_json(fix: Fix) -> FixJson:
    return {
        "edits": [{**_span(edit.start, edit.end), "text": edit.text} for edit in fix.edits],
        "imports": sorted({f"from {need.module} import {need.clause}" for need in fix.needs}),
    }
