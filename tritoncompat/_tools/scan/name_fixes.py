"""The fixes that put another name in the place of one of Triton's, and the reasons to leave one as it is."""

from __future__ import annotations

import ast
import functools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tritoncompat._tools.scan import constants, project
from tritoncompat._tools.scan.aliases import tritons_path
from tritoncompat._tools.scan.edits import LANGUAGE, Edit, Fix, Left, Need
from tritoncompat._tools.scan.guards import last_name
from tritoncompat._tools.scan.installed import Installed
from tritoncompat._tools.scan.problems import File
from tritoncompat._tools.scan.uses import Import, Use, parts

LIBDEVICE = "triton.language.extra.libdevice"
MOVED_MATH = re.compile(r"triton\.language\.(?:math|libdevice)\.(\w+)")

# Triton's names of which `tritoncompat.language` has the same, with the same arguments.
_OURS = {
    name: name.removeprefix("_experimental_")
    for name in """make_block_ptr advance load store range make_tensor_descriptor _experimental_make_tensor_descriptor
    load_tensor_descriptor store_tensor_descriptor libdevice""".split()  # noqa: SIM905
}
_KEYWORDS_OF_OURS = {
    "load": "pointer mask other boundary_check padding_option cache_modifier eviction_policy volatile",
    "store": "pointer value mask boundary_check cache_modifier eviction_policy",
    "range": "arg1 arg2 step num_stages loop_unroll_factor disallow_acc_multi_buffer flatten "
    "warp_specialize disable_licm",
    "make_tensor_descriptor": "base shape strides block_shape padding_option",
}
# Accelerators whose vendors ship a Triton of their own, which has other names.
_OTHER_PLATFORM = re.compile(
    r"(?i)(^|[\W_])(npu|ascend|cann|xpu|mlu|cambricon|musa|mthreads|maca|metax|gcu|hpu|iluvatar|kunlunxin)($|[\W_])"
)
_VERSION = re.compile(r"(?i)version|(^|_)(torch|triton)_?(ge|gt|le|lt|\d)|(newer|older)_than|at_least")
_MOST_REEXPORTS = 10


def ours(use: Use) -> str | None:
    """Return the name in `tritoncompat.language` that takes the same call."""
    module, _, name = use.dotted.rpartition(".")
    same = _OURS.get(name) if module in ("triton.language", "triton.language.core") else None
    keywords = {keyword.arg for keyword in use.call.keywords} if use.call and same in _KEYWORDS_OF_OURS else set()
    return same if keywords <= set(_KEYWORDS_OF_OURS.get(str(same), "").split()) else None


class NameFixes:
    """Makes them for one file. `scanned` has all files, by their absolute paths."""

    def __init__(self, file: File, build: Installed, around: project.Project, scanned: Mapping[str, File]) -> None:
        self._file, self._build, self._project, self._scanned = file, build, around, scanned
        self._doubts: dict[tuple[ast.AST, str], str] = {}

    def fix(self, use: Use) -> Fix | Left | None:
        """Return None where no other name does the same."""
        function, same = self._in_libdevice(use), ours(use)
        if function is None and same is None:
            return None
        if reason := self._obstacle(use):
            return Left(reason)
        if isinstance(use.node, ast.alias):
            return self._fix_import(use)
        name, suffix = ("libdevice", f".{function}") if function else (str(same), "")
        return self._file.editor.by_ours(use.node, name, use.imports, suffix)

    def _in_libdevice(self, use: Use) -> str | None:
        moved = MOVED_MATH.fullmatch(use.dotted)
        return moved[1] if moved and self._build.has(f"{LIBDEVICE}:{moved[1]}") else None

    def _obstacle(self, use: Use) -> str:
        if self._platform:
            return f"the file is for the Triton of another platform ({self._platform})"
        if line := self._choice_of_a_build(use):
            return f"the test on line {line} may keep this for another Triton, which the new name could break"
        for name in parts(use.path)[2:]:
            if place := self._project.patcher(name):
                return f"{place} puts its own {name} into Triton"
        root = use.node
        while isinstance(root, ast.Attribute):
            root = root.value
        name = (root.asname or root.name) if isinstance(root, ast.alias) else last_name(root)
        key = self._file.scopes.scope_of(name, root), name
        if key not in self._doubts:
            self._doubts[key] = self._doubt(self._file, *key)
        return self._doubts[key]

    @functools.cached_property
    def _platform(self) -> str:
        """The platform that the file's place in its package, or an import that it cannot do without, names."""
        source = self._file.source
        path = Path(os.path.abspath(source.path)).relative_to(project.top_package(source.path).parent)
        imports = [each for each in source.tree.body if isinstance(each, Import)]
        modules = [getattr(each, "module", None) or name.name for each in imports for name in each.names]
        names = [str(path), *(module for module in modules if module.startswith(("torch_", "triton.")))]
        return next((found[2] for found in map(_OTHER_PLATFORM.search, names) if found), "")

    def _choice_of_a_build(self, use: Use) -> int:
        """Return the line of a test around a use that may send another build there, or 0."""
        scopes, conditions = self._file.scopes, use.guard.conditions
        is_known = any(each.asks_triton for each in conditions) and not any(each.is_opaque for each in conditions)
        for parent, field in scopes.ancestors(use.node):
            if not isinstance(parent, ast.If | ast.IfExp) or field == "test":
                continue
            if _holds_elsewhere(parent.test, field == "body"):
                return parent.lineno
            on_host = self._file.jitted.isdisjoint(scopes.around(parent))
            if on_host and not is_known and any(_VERSION.search(last_name(each)) for each in ast.walk(parent.test)):
                return parent.lineno
        return 0

    def _doubt(self, file: File, scope: ast.AST, name: str, depth: int = 0) -> str:
        """Say why a variable may hold something else than the one part of Triton that it seems to."""
        scopes, unknown = file.scopes, f"{name} comes from another module, and may not be Triton's own"
        bindings = [each for each in scopes.bindings(name, scope) if not file.assigns_none(scopes.statement_of(each))]
        if len({_origin(each, file) for each in bindings}) > 1:
            lines = sorted(scopes.statement_of(each).lineno for each in bindings)
            return f"{name} is bound on lines {lines[0]} and {lines[-1]}, and may mean either"
        if depth > _MOST_REEXPORTS:
            return unknown
        for node in bindings[:1] or scopes.bindings("*"):
            statement = scopes.statement_of(node)
            if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value is not None:
                root = statement.value
                while isinstance(root, ast.Attribute):
                    root = root.value
                if not isinstance(root, ast.Name):
                    return unknown
                return self._doubt(file, scopes.scope_of(root.id, root), root.id, depth + 1)
            if not isinstance(statement, Import) or not isinstance(node, ast.alias):
                return unknown
            if tritons_path(statement, node):
                return ""
            home = self._home(file, statement)
            if home and not self._doubt(home, home.source.tree, node.name if bindings else name, depth + 1):
                return ""
        return unknown

    def _home(self, file: File, statement: Import) -> File | None:
        if not isinstance(statement, ast.ImportFrom):
            return None
        return constants.module_at(constants.file_of(file.source.path, statement), self._scanned)

    @functools.cached_property
    def _imported(self) -> dict[ast.AST, Use]:
        return {use.node: use for use in self._file.found.uses if isinstance(use.node, ast.alias)}

    def _fix_import(self, use: Use) -> Fix | None:
        """All the names that move out of one `from` statement have the same fix."""
        (statement,), source, editor = use.imports, self._file.source, self._file.editor
        if not isinstance(statement, ast.ImportFrom):
            return None
        moves: dict[ast.alias, Need] = {}
        for alias in statement.names:
            each = self._imported.get(alias)
            if each is None or self._build.has(each.path) or source.is_silenced(alias):
                continue
            function = self._in_libdevice(each)
            name, local = function or ours(each), alias.asname or alias.name
            if name is not None and not self._obstacle(each):
                clause = name if name == local else f"{name} as {local}"
                moves[alias] = Need(LIBDEVICE if function else LANGUAGE, clause, statement)
        if use.node not in moves:
            return None
        if len(moves) < len(statement.names):
            return Fix(editor.without(statement.names, list(moves)), list(moves.values()))
        start, first = source.start(statement), statement.names[0]
        opening = source.between(start, source.start(first))
        opening = re.sub(r"(?<=from)([\s\\]+)[\w.]+", rf"\g<1>{moves[first].module}", opening, count=1)
        renamed = [editor.replacing(alias, need.clause) for alias, need in moves.items()]
        return Fix([Edit(start, source.start(first), opening), *renamed])


def _origin(binding: ast.AST, file: File) -> object:
    """Return something that is equal for two bindings only if they give the same object."""
    statement = file.scopes.statement_of(binding)
    if not isinstance(binding, ast.alias) or not isinstance(statement, Import):
        return binding
    path: Sequence[str] = parts(tritons_path(statement, binding) or "")
    is_package = isinstance(statement, ast.Import) and not binding.asname
    return tuple(path[:1] if is_package else path) or ast.unparse(statement)


def _holds_elsewhere(test: ast.expr, wanted: bool) -> bool:
    """Say whether being on another platform helps a test to come out as `wanted`."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _holds_elsewhere(test.operand, not wanted)
    if isinstance(test, ast.BoolOp):
        return any(_holds_elsewhere(value, wanted) for value in test.values)
    is_negated = isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.NotEq | ast.NotIn | ast.Is)
    return wanted != is_negated and bool(_OTHER_PLATFORM.search(ast.unparse(test)))
