"""The fix for a global that a kernel may not read: a constexpr copy beside it, which the kernels read instead.

The global itself never changes, since any module may import it. The copy is right only if the global has its last
value where the copy is made.
"""

from __future__ import annotations

import ast
import functools
from collections import defaultdict

from tritoncompat._tools.scan.aliases import tritons_path
from tritoncompat._tools.scan.edits import Fix, NoFix
from tritoncompat._tools.scan.guards import last_name
from tritoncompat._tools.scan.problems import File
from tritoncompat._tools.scan.project import Project
from tritoncompat._tools.scan.uses import Kernel, module_of, owner_of, parts


class GlobalFixes:
    """Makes the fixes of globals for one file."""

    def __init__(self, file: File, project: Project) -> None:
        self._file = file
        self._project = project
        self._scopes = file.scopes
        self._changes: dict[str, str] = {}
        self._shared: dict[str, Kernel | None] = {}

    def fix(self, read: ast.Name, kernel: Kernel) -> Fix | NoFix:
        """Return the fix for one read of a global in a kernel, or the reason to leave it."""
        name = read.id
        file = self._file
        if kernel.node in file.found.also_on_host:
            return NoFix(f"{kernel.node.name} may also run as plain Python")
        if file.source.between(file.source.start(read), file.source.end(read)) != name:
            return NoFix("the place of the name in the text is not known")
        if isinstance(self._scopes.links[read].parent, ast.Attribute):
            return NoFix(f"a constexpr lacks the attributes of {name}")
        if any(self._is_pythons_math(parent) for parent, _ in self._scopes.ancestors(read)):
            return NoFix("some releases cannot pass a constexpr to Python's math")
        if name not in self._changes:
            self._changes[name] = self._change(name)
        if self._changes[name]:
            return NoFix(f"{self._changes[name]}, and a constexpr copy would not follow")
        first = self._first_reader(name)
        if first is None or first.node.lineno > kernel.node.lineno:
            first = kernel
            if obstacle := self._obstacle(name, kernel):
                return NoFix(obstacle)
        copy = file.editor.free_name(f"{name}_CONSTEXPR", f"{name}_CONSTEXPR")
        definition = file.editor.before(self._holder(first), f"{copy} = {self._language(first)}.constexpr({name})")
        return Fix([file.editor.replacing(read, copy), definition], copied=name)

    def _is_pythons_math(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return False
        bindings = self._scopes.bindings(last_name(owner_of(node.func)))
        aliases = [binding for binding in bindings if isinstance(binding, ast.alias)]
        return any((module_of(self._scopes.statement_of(alias)) or alias.name) == "math" for alias in aliases)

    def _change(self, name: str) -> str:
        """Say what gives a global a value, other than a plain statement of its own module."""
        plain = set(self._file.globals[name].statements)
        for node in self._scopes.bindings(name):
            statement = self._scopes.statement_of(node)
            if statement not in plain or isinstance(self._scopes.links[node].parent, ast.NamedExpr):
                return f"line {statement.lineno} changes {name}"
        return self._project.assigner(name, self._file.source)

    def _first_reader(self, name: str) -> Kernel | None:
        """Return the first kernel before which a copy serves all later ones."""
        if name not in self._shared:
            always_defined = (
                kernel
                for kernel in self._readers[name]
                if self._scopes.links[self._holder(kernel)].parent is self._file.source.tree
            )
            self._shared[name] = next((kernel for kernel in always_defined if not self._obstacle(name, kernel)), None)
        return self._shared[name]

    def _obstacle(self, name: str, kernel: Kernel) -> str:
        """Say why no copy can be made right before a kernel's definition."""
        scopes = self._scopes
        holder = self._holder(kernel)
        statements = self._file.globals[name].statements
        if (last := max(each.lineno for each in statements)) > holder.lineno:
            return f"line {last} assigns {name} after the kernel is defined"
        stars = (scopes.statement_of(star).lineno for star in scopes.bindings("*"))
        if (last := max(stars, default=0)) > holder.lineno:
            return f"the star import on line {last} may assign {name} after the kernel is defined"
        if any(isinstance(parent, ast.For | ast.While) for parent, _ in scopes.ancestors(holder)):
            return "the kernel is defined in a loop"
        if not scopes.has_run(statements, holder):
            return f"{name} may have no value where the kernel is defined"
        if not self._language(kernel):
            return "triton.language may not be imported where the kernel is defined"
        return ""

    def _language(self, kernel: Kernel) -> str:
        """Return a spelling of `triton.language` that is sure to work where a kernel is defined, or ""."""
        for path, suffix in ((["triton", "language"], ""), (["triton"], ".language")):
            for name, alias in kernel.scope.items():
                if parts(alias.path) == path and self._is_imported(name, kernel):
                    return name + suffix
        return ""

    def _is_imported(self, name: str, kernel: Kernel) -> bool:
        """Say whether an alias is sure to have been imported from Triton where a kernel is defined."""
        scopes = self._scopes
        holder = self._holder(kernel)
        imports = kernel.scope[name].imports
        if not imports or not all(any(tritons_path(each, alias) for alias in each.names) for each in imports):
            return False  # a project's shim may supply a placeholder, and a star import nothing
        lines = [scopes.statement_of(node).lineno for node in scopes.bindings(name)]
        if not lines or max(lines) > holder.lineno or scopes.scope_of(name, kernel.node) is not self._tree:
            return False
        if scopes.has_run(imports, holder):
            return True
        if holder is not kernel.node or not self._has_no_substitute(name):
            return False
        # Where a real `triton.jit` runs, the imports beside that of `triton` have run too.
        jit = ast.unparse(kernel.node.decorator_list[-1]).partition("(")[0].partition(".")[0]
        beside = kernel.scope[jit].imports if jit in kernel.scope and self._has_no_substitute(jit) else ()
        return {scopes.links[each] for each in beside} == {scopes.links[each] for each in imports}

    def _has_no_substitute(self, name: str) -> bool:
        """Say whether a global is bound in one way only, apart from a None for a missing package."""
        statements = map(self._scopes.statement_of, self._scopes.bindings(name))
        return len({ast.unparse(each) for each in statements if not self._file.assigns_none(each)}) == 1

    def _holder(self, kernel: Kernel) -> ast.stmt:
        """Return the statement in the module's scope that is, or holds, a kernel."""
        return self._scopes.statement_of([kernel.node, *self._scopes.around(kernel.node)][-1])

    @property
    def _tree(self) -> ast.Module:
        return self._file.source.tree

    @functools.cached_property
    def _readers(self) -> dict[str, list[Kernel]]:
        """The kernels that read each global, from the top of the file down."""
        found = defaultdict(list)
        for kernel in sorted(self._file.found.kernels, key=lambda kernel: kernel.node.lineno):
            for name in {mark.id for mark, _ in kernel.marks if isinstance(mark, ast.Name)}:
                found[name].append(kernel)
        return found
