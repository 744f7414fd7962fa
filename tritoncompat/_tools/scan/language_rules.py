"""Rules about what a kernel may say. A probe tells whether this build refuses each form."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence

from tritoncompat._tools.scan import constants
from tritoncompat._tools.scan.conditions import Level
from tritoncompat._tools.scan.constants import Global
from tritoncompat._tools.scan.edits import Fix, NoFix
from tritoncompat._tools.scan.global_fixes import GlobalFixes
from tritoncompat._tools.scan.guards import last_name
from tritoncompat._tools.scan.installed import InstalledTriton
from tritoncompat._tools.scan.problems import File, Problem
from tritoncompat._tools.scan.project import Project
from tritoncompat._tools.scan.uses import Function, Kernel, items_of


class LanguageRules:
    """Judges the kernels of all scanned files, since a global may come from another of them."""

    def __init__(self, files: Sequence[File], build: InstalledTriton, project: Project) -> None:
        self._build = build
        self._project = project
        self._modules: Mapping[str, Mapping[str, Global]] = {
            os.path.abspath(file.source.path): file.globals for file in files
        }
        self._origins: dict[tuple[str, str], Global] = {}

    def problems(self, file: File) -> Iterator[Problem]:
        fixes = GlobalFixes(file, self._project)
        kernels = {kernel.node.name for kernel in file.found.kernels}
        for kernel in file.found.kernels:
            for node, guard in kernel.marks:
                if guard.level is not Level.NONE or not guard.lets_through(self._build):
                    continue
                if isinstance(node, ast.Name):
                    yield from self._of_global(node, kernel, file, fixes)
                elif isinstance(node, ast.Assign):
                    yield from self._of_unpacking(node, kernel, file)
                elif isinstance(node, ast.Subscript):
                    yield from self._refused(
                        node, "item_assignment", "A kernel cannot assign to an item", "a new tuple"
                    )
                elif _is_constexpr_tuple(node, kernel.node, file):
                    cause = f"{ast.unparse(node.value)} is a tuple, which has no .value"
                    yield from self._refused(node, "value_of_tuple", cause, "the tuple itself")
        for node, guard in file.found.assigned_sources:
            if guard.lets_through(self._build) and _is_kernel(node.value, kernels, file):
                cause = "A kernel's .src cannot be assigned"
                advice = "its _unsafe_update_src, where it has that"
                yield from self._refused(node, "source_assignment", cause, advice)

    def _refused(self, node: ast.expr, form: str, cause: str, advice: str) -> Iterator[Problem]:
        if self._build.refusal(form):
            yield Problem(node, "language", f"{cause} in this Triton.", advice, run_cures=self._run_cures(form))

    def _run_cures(self, form: str) -> bool:
        return self._build.polyfills.supplies_form(form)

    def _of_unpacking(self, node: ast.Assign, kernel: Kernel, file: File) -> Iterator[Problem]:
        names = items_of(node.targets[0])
        values = items_of(node.value)
        if not 1 < len(names) < len(values) or any(isinstance(each, ast.Starred) for each in (*names, *values)):
            return
        if not self._build.refusal("surplus_values"):
            return
        surplus = values[len(names) :]
        fix: Fix | NoFix = NoFix("a surplus value may have an effect, or go to another target")
        if len(node.targets) == 1 and all(_is_idle(part, kernel) for value in surplus for part in ast.walk(value)):
            fix = Fix(file.editor.without(values, surplus))
        cause = f"{len(values)} values go to {len(names)} names, which this Triton refuses."
        yield Problem(surplus[0], "language", cause, fix=fix, run_cures=self._run_cures("surplus_values"))

    def _of_global(self, node: ast.Name, kernel: Kernel, file: File, fixes: GlobalFixes) -> Iterator[Problem]:
        value = file.globals[node.id]
        if value.kind == "imported":
            if value.origin not in self._origins:
                self._origins[value.origin] = constants.at_its_origin(value, self._modules)
            value = self._origins[value.origin]
        if value.kind == "other" or file.scopes.scope_of(node.id, node) is not file.source.tree:
            return
        form = f"{value.kind}_global"
        if not self._build.refusal(form):
            return
        why = "is only annotated as a constexpr" if value.kind == "annotated" else "is no constexpr"
        cause = f"The global {node.id} {why}, so a kernel cannot read it in this Triton."
        fix: Fix | NoFix
        if not value.is_scalar:
            fix = NoFix(f"{node.id} may be no plain number or string")
        elif not value.is_literal and self._build.refusal("changed_global"):
            fix = NoFix(
                f"{node.id} may differ between runs, and this Triton's cache would serve a kernel with its old value. "
                "Pass it as a constexpr argument"
            )
        else:
            fix = fixes.fix(node, kernel)
        yield Problem(node, "language", cause, f"tl.constexpr({node.id})", fix, run_cures=self._run_cures(form))


def _is_idle(node: ast.AST, kernel: Kernel) -> bool:
    """Say whether working out this node changes nothing."""
    if not isinstance(node, ast.Call):
        return not isinstance(node, ast.NamedExpr)
    is_tritons = ast.unparse(node.func).partition(".")[0] in kernel.scope
    return is_tritons and last_name(node.func) in ("program_id", "num_programs")


def _is_constexpr_tuple(node: ast.Attribute, kernel: Function, file: File) -> bool:
    """Say whether `node` reads `.value` of an argument or a local that shows itself to be a tuple."""
    name = node.value.id if isinstance(node.value, ast.Name) else None
    inside = list(ast.walk(kernel))
    if any(
        isinstance(each, ast.AnnAssign) and last_name(each.target) == name and isinstance(each.value, ast.Tuple)
        for each in inside
    ):
        return True
    arguments = kernel.args.args
    argument = next((each for each in arguments if each.arg == name), None)
    if argument is None or argument.annotation is None or "constexpr" not in ast.unparse(argument.annotation):
        return False
    position = arguments.index(argument)
    first_with_default = len(arguments) - len(kernel.args.defaults)
    given = [kernel.args.defaults[position - first_with_default]] if position >= max(first_with_default, 0) else []
    for call in file.scopes.calls_of(kernel.name):
        given += call.args[position : position + 1]
        given += [keyword.value for keyword in call.keywords if keyword.arg == name]
    return any(isinstance(value, ast.Tuple) for value in given) or any(_takes_apart(each, node) for each in inside)


def _takes_apart(parent: ast.AST, node: ast.expr) -> bool:
    """Say whether `parent` treats `node` as a sequence."""
    if isinstance(parent, ast.Call):
        return last_name(parent.func) == "len" and node in parent.args
    if isinstance(parent, ast.Assign):
        return parent.value is node and isinstance(parent.targets[0], ast.Tuple)
    if isinstance(parent, ast.For | ast.comprehension):
        return parent.iter is node
    return isinstance(parent, ast.Subscript | ast.Starred) and parent.value is node


def _is_kernel(node: ast.expr, kernels: set[str], file: File) -> bool:
    """Say whether the owner of a `.src` is a kernel: a jitted function of this file, or named like one."""
    names = {last_name(part) for part in ast.walk(node)} - {""}
    if names & kernels:
        return True
    return any(re.search(r"(?i)kernel|jit|(^|_)fn$", name) for name in names) and bool(file.found.uses)
