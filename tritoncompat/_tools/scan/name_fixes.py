"""The fixes that replace one of Triton's names or keywords, and the reasons to leave one as it is.

Which name replaces which is for the catalogue of polyfills to say.
"""

from __future__ import annotations

import ast
import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path

from tritoncompat._tools.scan import constants, project
from tritoncompat._tools.scan.aliases import tritons_path
from tritoncompat._tools.scan.edits import LANGUAGE, Edit, Fix, NeededImport, NoFix
from tritoncompat._tools.scan.guards import last_name
from tritoncompat._tools.scan.installed import InstalledTriton
from tritoncompat._tools.scan.problems import File
from tritoncompat._tools.scan.sources import Place
from tritoncompat._tools.scan.uses import Import, Use, parts

LIBDEVICE = f"{LANGUAGE}.libdevice"

# Every release from 3.0 has this module, so an import of one of its functions needs nothing of ours.
_TRITONS_LIBDEVICE = "triton.language.extra.libdevice"

# Accelerators whose vendors ship a Triton of their own, which has other names.
_OTHER_PLATFORM = re.compile(
    r"(?i)(^|[\W_])(npu|ascend|cann|xpu|mlu|cambricon|musa|mthreads|maca|metax|gcu|hpu|iluvatar|kunlunxin)($|[\W_])"
)
_VERSION = re.compile(r"(?i)version|(^|_)(torch|triton)_?(ge|gt|le|lt|\d)|(newer|older)_than|at_least")
_MOST_REEXPORTS = 10


class NameFixes:
    """Makes the fixes of names for one file. `scanned` has all files, by their absolute paths."""

    def __init__(
        self, file: File, build: InstalledTriton, around: project.Project, scanned: Mapping[str, File]
    ) -> None:
        self._file = file
        self._build = build
        self._project = around
        self._scanned = scanned
        self._doubts: dict[tuple[ast.AST, str], str] = {}

    def new_name(self, use: Use) -> str | None:
        """Return the dotted name that means the same as a use's, and takes the keywords of its call."""
        # `triton.language` takes its functions from `core`, and code may name either.
        dotted = re.sub(r"^triton\.language\.core\.", "triton.language.", use.dotted)
        new = self._build.polyfills.new_name(use.dotted) or self._build.polyfills.new_name(dotted)
        if new is None:
            return None
        given = {keyword.arg for keyword in use.call.keywords} if use.call else set()
        return new["name"] if given <= set(new["keywords"]) else None

    def fix(self, use: Use) -> Fix | NoFix | None:
        """Return the fix that puts another name in a use's place, or None if no other name does the same."""
        new = self.new_name(use)
        if new is None:
            return None
        if reason := self._obstacle(use):
            return NoFix(reason)
        if isinstance(use.node, ast.alias):
            return self._fix_import(use)
        editor = self._file.editor
        if new.startswith(f"{LIBDEVICE}."):
            return editor.by_import(use.node, LANGUAGE, "libdevice", use.imports, new.removeprefix(LIBDEVICE))
        if spelling := _through_same_alias(use, new):
            return editor.by_text(use.node, spelling)
        module, _, name = new.rpartition(".")
        return editor.by_import(use.node, module, name, use.imports)

    def fix_keyword(self, use: Use, keyword: ast.keyword) -> Fix | NoFix | None:
        """Return the fix that drops or renames a keyword which this Triton lacks, or None if neither would do."""
        assert use.call is not None
        name = str(keyword.arg)
        polyfills = self._build.polyfills
        new = polyfills.new_keyword(use.dotted, name)
        can_rename = new in self._build.names[use.path]["keywords"]
        if not can_rename and not polyfills.can_drop(use.dotted, name):
            return None
        if reason := self._obstacle(use):
            return NoFix(reason)
        if can_rename:
            if any(other.arg in (new, None) for other in use.call.keywords):
                return NoFix(f"the call may give {new} already")
            start = self._file.source.start(keyword)
            return Fix([Edit(start, Place(start.line, start.column + len(name)), str(new))])
        if any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(keyword.value)):
            return NoFix(f"working out the value of {name} may have an effect")
        return Fix(self._file.editor.without_argument(use.call, keyword))

    def _obstacle(self, use: Use) -> str:
        """Say why a use must stay as it is, or return ""."""
        if self._platform:
            return f"the file is for the Triton of another platform ({self._platform})"
        if line := self._test_of_the_build(use):
            return f"the test on line {line} may keep this for another Triton, which the new name could break"
        for name in parts(use.path)[2:]:
            if place := self._project.patcher(name):
                return f"{place} puts its own {name} into Triton"
        root = _root_of(use.node)
        variable = (root.asname or root.name) if isinstance(root, ast.alias) else last_name(root)
        scope = self._file.scopes.scope_of(variable, root)
        if (scope, variable) not in self._doubts:
            self._doubts[scope, variable] = self._doubt(self._file, scope, variable)
        return self._doubts[scope, variable]

    @functools.cached_property
    def _platform(self) -> str:
        """The other platform that is named by the file's place in its package or by a top-level import, or ""."""
        source = self._file.source
        names = [str(Path(os.path.abspath(source.path)).relative_to(project.top_package(source.path).parent))]
        for statement in source.tree.body:
            if isinstance(statement, ast.ImportFrom) and statement.module:
                modules = [statement.module]
            elif isinstance(statement, Import):
                modules = [alias.name for alias in statement.names]
            else:
                continue
            names += [module for module in modules if module.startswith(("torch_", "triton."))]
        return next((match[2] for match in map(_OTHER_PLATFORM.search, names) if match), "")

    def _test_of_the_build(self, use: Use) -> int:
        """Return the line of a test around a use that may send another build of Triton there, or 0."""
        scopes = self._file.scopes
        conditions = use.guard.conditions
        is_understood = any(each.asks_triton for each in conditions) and not any(each.is_opaque for each in conditions)
        for parent, field in scopes.ancestors(use.node):
            if not isinstance(parent, ast.If | ast.IfExp) or field == "test":
                continue
            if _holds_on_another_platform(parent.test, wanted=field == "body"):
                return parent.lineno
            is_on_host = self._file.jitted.isdisjoint(scopes.around(parent))
            names_a_version = any(_VERSION.search(last_name(node)) for node in ast.walk(parent.test))
            if is_on_host and names_a_version and not is_understood:
                return parent.lineno
        return 0

    def _doubt(self, file: File, scope: ast.AST, name: str, depth: int = 0) -> str:
        """Say why a variable may hold something other than the part of Triton that it seems to, or return ""."""
        scopes = file.scopes
        unknown = f"{name} comes from another module, and may not be Triton's own"
        bindings = [each for each in scopes.bindings(name, scope) if not file.assigns_none(scopes.statement_of(each))]
        if len({_origin(each, file) for each in bindings}) > 1:
            lines = sorted(scopes.statement_of(each).lineno for each in bindings)
            return f"{name} is bound on lines {lines[0]} and {lines[-1]}, and may mean either"
        if depth > _MOST_REEXPORTS:
            return unknown
        # All bindings give the same object, so the first will do. A name with none comes from a star import.
        for node in bindings[:1] or scopes.bindings("*"):
            statement = scopes.statement_of(node)
            if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value is not None:
                root = _root_of(statement.value)
                if not isinstance(root, ast.Name):
                    return unknown
                return self._doubt(file, scopes.scope_of(root.id, root), root.id, depth + 1)
            if not isinstance(statement, Import) or not isinstance(node, ast.alias):
                return unknown
            if tritons_path(statement, node):
                return ""
            exporter = self._file_imported_by(statement, file)
            exported_name = node.name if bindings else name
            if exporter and not self._doubt(exporter, exporter.source.tree, exported_name, depth + 1):
                return ""
        return unknown

    def _file_imported_by(self, statement: Import, file: File) -> File | None:
        if not isinstance(statement, ast.ImportFrom):
            return None
        return constants.module_at(constants.file_of(file.source.path, statement), self._scanned)

    @functools.cached_property
    def _imported(self) -> dict[ast.AST, Use]:
        """The uses that are names in import statements, by their nodes."""
        return {use.node: use for use in self._file.found.uses if isinstance(use.node, ast.alias)}

    def _fix_import(self, use: Use) -> Fix | None:
        """Return the fix for a name in a `from` statement. All the names that move out of it have the same fix."""
        (statement,) = use.imports
        if not isinstance(statement, ast.ImportFrom):
            return None
        moves = self._moves_out_of(statement)
        if use.node not in moves:
            return None
        source = self._file.source
        editor = self._file.editor
        if len(moves) < len(statement.names):
            return Fix(editor.without(statement.names, list(moves)), list(moves.values()))

        # No name stays, so the statement itself now imports from the first name's new module.
        first = statement.names[0]
        module = moves[first].module
        start = source.start(statement)
        opening = source.between(start, source.start(first))
        opening = re.sub(r"(?<=from)([\s\\]+)[\w.]+", rf"\g<1>{module}", opening, count=1)
        edits = [Edit(start, source.start(first), opening)]
        edits += [editor.replacing(alias, need.clause) for alias, need in moves.items() if need.module == module]
        elsewhere = [alias for alias, need in moves.items() if need.module != module]
        edits += editor.without(statement.names, elsewhere)
        return Fix(edits, [moves[alias] for alias in elsewhere])

    def _moves_out_of(self, statement: ast.ImportFrom) -> dict[ast.alias, NeededImport]:
        """Return the new import for each name of a statement that is missing and can be replaced."""
        moves = {}
        for alias in statement.names:
            use = self._imported.get(alias)
            if use is None or self._build.has(use.path) or self._file.source.is_silenced(alias):
                continue
            new = self.new_name(use)
            if new is None or self._obstacle(use):
                continue
            module, _, name = new.rpartition(".")
            local = alias.asname or alias.name
            clause = name if name == local else f"{name} as {local}"
            moves[alias] = NeededImport(_TRITONS_LIBDEVICE if module == LIBDEVICE else module, clause, statement)
        return moves


def _through_same_alias(use: Use, new: str) -> str:
    """Spell a member of `triton` or `triton.language` through the alias that a use starts with, or return ""."""
    root = _root_of(use.node)
    module, _, name = new.rpartition(".")
    if not isinstance(root, ast.Name) or not use.known or module not in ("triton", "triton.language"):
        return ""
    module_parts = module.split(".")
    if parts(use.path)[: use.known] != module_parts[: use.known]:
        return ""
    return ".".join([root.id, *module_parts[use.known :], name])


def _root_of(node: ast.AST) -> ast.AST:
    """Return `a` of `a.b.c`, and any other node as it is."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node


def _origin(binding: ast.AST, file: File) -> object:
    """Return something that is equal for two bindings only if they give the same object."""
    statement = file.scopes.statement_of(binding)
    if not isinstance(binding, ast.alias) or not isinstance(statement, Import):
        return binding
    path = parts(tritons_path(statement, binding) or "")
    if isinstance(statement, ast.Import) and not binding.asname:
        path = path[:1]  # `import triton.language` binds `triton`
    return tuple(path) or ast.unparse(statement)


def _holds_on_another_platform(test: ast.expr, *, wanted: bool) -> bool:
    """Say whether being on another platform helps a test to come out as `wanted`."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _holds_on_another_platform(test.operand, wanted=not wanted)
    if isinstance(test, ast.BoolOp):
        return any(_holds_on_another_platform(value, wanted=wanted) for value in test.values)
    is_negated = isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.NotEq | ast.NotIn | ast.Is)
    return wanted != is_negated and bool(_OTHER_PLATFORM.search(ast.unparse(test)))
