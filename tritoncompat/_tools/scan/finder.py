"""Walk one syntax tree for each use of Triton, and what guards it. Nothing here knows what Triton has."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from tritoncompat._tools.scan import guards
from tritoncompat._tools.scan.aliases import Aliases, tritons_path
from tritoncompat._tools.scan.conditions import FREE, OPAQUE, All, Condition, Guard, Level, Not
from tritoncompat._tools.scan.guards import last_name
from tritoncompat._tools.scan.uses import (
    Alias,
    FileUses,
    Function,
    Import,
    Kernel,
    Tuner,
    Use,
    decorator_function,
    module_of,
    parts,
)


def find(tree: ast.Module, watched: Collection[str], *, tells_vendors: bool) -> FileUses:
    """Return a file's uses of Triton, with each read of the `watched` globals in its kernels.

    Tests of the GPU's vendor count as guards only with `tells_vendors`.
    """
    finder = _Finder(tree, watched, tells_vendors)
    finder.block(tree.body, Guard())
    for deferred in finder.deferred:  # it grows meanwhile, by nested functions
        finder.function_body(*deferred)
    found = finder.found
    if patched := finder.patched:
        found.uses = [use for use in found.uses if not any(parts(use.path)[: len(path)] == path for path in patched)]
    return found


class _Deferred(NamedTuple):
    """A function whose body is walked after its module's, since it sees names that are bound below it."""

    function: Function | ast.Lambda
    scope: dict[str, Alias]
    guard: Guard
    outer: Kernel | None


_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class _Finder:
    """The state of one walk. `_kernel` is the jitted function that the walk is in, if any."""

    def __init__(self, tree: ast.Module, watched: Collection[str], tells_vendors: bool) -> None:
        self.found = FileUses()
        self.patched: list[list[str]] = []  # names that the file itself sets on Triton
        self.deferred: list[_Deferred] = []
        self._watched = watched
        self._names = Aliases(tree)
        self._tests = guards.ConditionReader(self._path, self.found.tested_paths, tells_vendors=tells_vendors)
        self._kernel: Kernel | None = None
        self._defined: dict[str, Function] = {}
        self._jitted: set[Function] = set()
        self._lazy_annotations = False

    def function_body(
        self, function: Function | ast.Lambda, scope: dict[str, Alias], guard: Guard, outer: Kernel | None
    ) -> None:
        arguments = {node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}
        self._names.scope = {name: alias for name, alias in scope.items() if name not in arguments}
        self._kernel = outer
        if not isinstance(function, ast.Lambda) and function in self._jitted:
            self._kernel = Kernel(function, scope, guard)
            self.found.kernels.append(self._kernel)
        self._tests.in_kernel = self._kernel is not None
        self.block(function.body if isinstance(function.body, list) else [function.body], guard)

    def block(self, statements: Iterable[ast.AST], guard: Guard) -> None:
        for statement in statements:
            self.visit(statement, guard)
            if type(statement) is ast.Assert or type(statement) is ast.If:
                guard = self._tests.after(statement, guard)

    def visit(self, node: ast.AST, guard: Guard) -> None:
        # The time of a scan is spent here, hence `type(node) is` and no NodeVisitor.
        if type(node) is ast.Name:
            if node.id in self._names.scope and type(node.ctx) is not ast.Load:
                self._names.unbind(node.id, guard)
            elif self._kernel is not None and node.id in self._watched:
                self._kernel.marks.append((node, guard))
        elif type(node) is ast.BinOp:
            self.visit(node.left, guard)
            self.visit(node.right, guard)
        elif type(node) is not ast.Constant:
            _HANDLERS.get(type(node), _Finder._children)(self, node, guard)

    def _children(self, node: ast.AST, guard: Guard) -> None:
        for name in node._fields:
            value = getattr(node, name, None)
            if type(value) is list:
                if name in ("body", "orelse", "finalbody"):
                    self.block(value, guard)
                    continue
                for item in value:
                    if isinstance(item, ast.AST):
                        self.visit(item, guard)
            elif isinstance(value, ast.AST) and value._fields:
                self.visit(value, guard)

    def _path(self, node: ast.AST) -> str | None:
        found = self._names.resolve(node)
        return found[0] if found else None

    def _attribute(self, node: ast.expr, guard: Guard, call: ast.Call | None = None) -> None:
        if (found := self._names.resolve(node)) is None:
            if type(node) is ast.Attribute:
                self._mark_attribute(node, guard)
            while type(node) is ast.Attribute:
                node = node.value
            self.visit(node, guard)
            return
        path, alias = found
        if type(node) is ast.Attribute and type(node.ctx) is ast.Store:
            self.patched.append(parts(path))
        elif not (alias.guarded and path == alias.path):
            known = 0 if alias.is_unchecked else len(parts(alias.path))
            self.found.uses.append(Use(path, known, node, call, guard, alias.imports))

    def _mark_attribute(self, node: ast.Attribute, guard: Guard) -> None:
        if node.attr == "src" and type(node.ctx) is ast.Store:
            self.found.assigned_sources.append((node, guard))
        elif node.attr == "value" and self._kernel is not None:
            self._kernel.marks.append((node, guard))

    def _subscript(self, node: ast.Subscript, guard: Guard) -> None:
        if self._kernel is not None and type(node.ctx) is ast.Store:
            self._kernel.marks.append((node, guard))
        self.visit(node.value, guard)
        self.visit(node.slice, guard)

    def _call(self, node: ast.Call, guard: Guard) -> None:
        if self._kernel is None and len(node.args) == 1:
            self._note_decorating(node, guard)
        self._attribute(node.func, guard, node)
        for argument in node.args:
            self.visit(argument, guard)
        for keyword in node.keywords:
            self.visit(keyword.value, guard)

    def _note_decorating(self, call: ast.Call, guard: Guard) -> None:
        """Note a decorator that is applied by a call, as in `triton.autotune(...)(triton.jit(kernel))`."""
        name = call.args[0]
        between = []
        while type(name) is ast.Call and len(name.args) == 1:
            between.append(name.func)
            name = name.args[0]
        if type(name) is not ast.Name:
            return
        if type(call.func) is ast.Call and self._is_tuner(call.func):
            self._note_tuner(call.func, name, between, guard)
        elif name.id in self._defined and self._is_tritons_jit(call.func):
            self._jitted.add(self._defined[name.id])
            self.found.also_on_host.add(self._defined[name.id])

    def _assign(self, node: ast.Assign | ast.AnnAssign, guard: Guard) -> None:
        value = node.value
        if self._kernel is not None and type(node) is ast.Assign and type(value) is ast.Tuple:
            self._kernel.marks.append((node, guard))
        found = None if value is None else self._names.resolve(value)
        if value is not None:
            self.visit(value, guard)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if type(target) is not ast.Name or value is None:
                self.visit(target, guard)
                continue
            if not (type(value) is ast.Constant and value.value is None):
                self._names.unbind(target.id, guard)
            if found and not found[0].endswith("__version__"):
                guarded = found[1].guarded or guard.level is Level.HOST
                self._names.scope[target.id] = Alias(found[0], guarded, found[1].imports)
            elif self._kernel is None:
                self._tests.note_assignment(target.id, value, guard)

    def _import(self, node: Import, guard: Guard) -> None:
        for name in node.names:
            if module_of(node) == "__future__" and name.name == "annotations":
                self._lazy_annotations = True
            if path := tritons_path(node, name):
                self.found.uses.append(Use(path, 0, name, None, guard, (node,)))
            if not self._names.note_import(node, name, guard):
                self._tests.imported.add(name.asname or name.name.partition(".")[0])

    def _function(self, node: Function | ast.Lambda, guard: Guard) -> None:
        evaluated: list[ast.expr | None] = [*node.args.defaults, *node.args.kw_defaults]
        if not isinstance(node, ast.Lambda):
            evaluated += node.decorator_list
            if any(map(self._is_tritons_jit, node.decorator_list)):
                self._jitted.add(node)
            if node in self._jitted or not self._lazy_annotations:
                evaluated += [node.returns, *(each.annotation for each in (*node.args.args, *node.args.kwonlyargs))]
        for expression in filter(None, evaluated):
            self.visit(expression, guard)
        if not isinstance(node, ast.Lambda):
            self._note_definition(node, guard)
            guard = replace(guard, level=Level.NONE)
        self.deferred.append(_Deferred(node, self._names.scope, guard, self._kernel))

    def _is_tritons_jit(self, decorator: ast.expr) -> bool:
        """Tell Triton's `jit` from those of CuTe, Numba and JAX."""
        function = decorator_function(decorator)
        if self._names.own_name(function) != "jit":
            return False
        return self._names.resolve(function) is not None or "triton" in ast.unparse(function)

    def _is_tuner(self, call: ast.Call) -> bool:
        return self._names.own_name(call.func).endswith("autotune")

    def _note_tuner(self, call: ast.Call, tuned: Function | ast.Name, between: list[ast.expr], guard: Guard) -> None:
        is_known = bool(self._path(call.func)) or ast.unparse(call.func) in ("tc.autotune", "tritoncompat.autotune")
        is_direct = all(self._path(decorator_function(decorator)) for decorator in between)
        self.found.tuners.append(Tuner(call, tuned, guard, is_known and is_direct))

    def _note_definition(self, node: Function, guard: Guard) -> None:
        self._names.unbind(node.name, guard)
        self._defined[node.name] = node
        for index, decorator in enumerate(node.decorator_list):
            if isinstance(decorator, ast.Call) and self._is_tuner(decorator) and node in self._jitted:
                self._note_tuner(decorator, node, node.decorator_list[index + 1 :], guard)
        # A host function that returns a test of Triton is a guard wherever it is called.
        last = node.body[-1]
        if (
            isinstance(last, ast.Return)
            and last.value
            and node not in self._jitted
            and self._tests.read(last.value).asks_triton
        ):
            self._tests.flags[node.name] = OPAQUE

    def _class(self, node: ast.ClassDef, guard: Guard) -> None:
        outer = self._names.scope
        first = len(self.deferred)
        self._names.scope = dict(outer)
        self._children(node, guard)
        self._names.scope = outer  # methods do not see the class's names
        self.deferred[first:] = [method._replace(scope=outer) for method in self.deferred[first:]]

    def _comprehension(self, node: _Comprehension, guard: Guard) -> None:
        outer = self._names.scope
        self._names.scope = dict(outer)
        for loop in node.generators:
            self._children(loop, guard)
            for test in loop.ifs:
                guard, _ = self._tests.branches(test, guard)
        for result in (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,):
            self.visit(result, guard)
        self._names.scope = outer

    def _if(self, node: ast.If | ast.IfExp, guard: Guard) -> None:
        self.visit(node.test, guard)
        for branch, inside in zip((node.body, node.orelse), self._tests.branches(node.test, guard), strict=True):
            self.block(branch if isinstance(branch, list) else [branch], inside)

    def _boolean(self, node: ast.BoolOp, guard: Guard) -> None:
        for value in node.values:
            self.visit(value, guard)
            if_true, if_false = self._tests.branches(value, guard)
            guard = if_false if isinstance(node.op, ast.Or) else if_true

    def _try(self, node: ast.Try, guard: Guard) -> None:
        """Treat the names that a `try` uses as tests: what follows them runs only if they exist."""
        caught = any(handler.type is None or guards.catches(handler.type) for handler in node.handlers)
        inside = replace(guard, level=Level.HOST) if caught else guard
        got_through = FREE
        tried: list[Condition] = []
        for statement in node.body:
            first = len(self.found.uses)
            self.visit(statement, inside.under(got_through))
            if caught and not isinstance(statement, Function | ast.ClassDef):  # a decorator is no test
                tried += [
                    OPAQUE if use.call and use.call.keywords else self._tests.exists(use.path)
                    for use in self.found.uses[first:]
                ]
                got_through = All(*tried) if tried else FREE
        self.block(node.handlers, inside if got_through is FREE else inside.under(Not(got_through)))
        self.block(node.orelse, inside.under(got_through))
        self.block(node.finalbody, guard)

    def _with_statement(self, node: ast.With, guard: Guard) -> None:
        calls = [item.context_expr for item in node.items if isinstance(item.context_expr, ast.Call)]
        caught = any(last_name(call.func) in ("suppress", "raises") and guards.catches(call) for call in calls)
        self._children(node, replace(guard, level=Level.HOST) if caught else guard)


# Each handler takes the type of node under which it is listed, which a dict's type cannot say.
_HANDLERS: dict[type, Callable[[_Finder, Any, Guard], None]] = {
    ast.Attribute: _Finder._attribute,
    ast.Subscript: _Finder._subscript,
    ast.Call: _Finder._call,
    ast.ClassDef: _Finder._class,
    ast.BoolOp: _Finder._boolean,
    ast.Try: _Finder._try,
    ast.With: _Finder._with_statement,
    **dict.fromkeys((ast.Assign, ast.AnnAssign), _Finder._assign),
    **dict.fromkeys((ast.Import, ast.ImportFrom), _Finder._import),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda), _Finder._function),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), _Finder._comprehension),
    **dict.fromkeys((ast.If, ast.IfExp), _Finder._if),
}
