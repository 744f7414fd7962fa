"""Follow block pointers through variables, tuples and helpers, to the loads and stores that take them."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence

from tritoncompat._tools.scan.constants import module_statements
from tritoncompat._tools.scan.guards import last_name
from tritoncompat._tools.scan.problems import File
from tritoncompat._tools.scan.uses import Function

_MAKERS = ("make_block_ptr", "advance")
_WHOLE = -1

Positions = frozenset[int]
"""Which items of a tuple are block pointers, or `_WHOLE` for a value that is one."""

_NONE: Positions = frozenset()
_POINTER: Positions = frozenset([_WHOLE])

_Step = ast.Assign | ast.AnnAssign | ast.Call | ast.Return


def accesses(files: Sequence[File], makers: Sequence[Function]) -> set[ast.Call]:
    """Return the calls whose first argument is a block pointer.

    `makers` are the kernels that may make one. A helper is found by its name alone, in any of the files.
    """
    flow = _Flow(files)
    flow.todo += makers
    while flow.todo:
        flow.follow(flow.todo.pop())
    return flow.calls


class _Body:
    """One kernel, and what is known so far of the block pointers in its variables."""

    def __init__(self, kernel: Function, aliases: dict[str, str]) -> None:
        self.steps = [node for node in ast.walk(kernel) if isinstance(node, _Step)]
        self.variables: dict[str, Positions] = {}
        self._aliases = aliases

    def callee(self, call: ast.Call) -> str:
        """Return the original name of the function that is called."""
        name = last_name(call.func)
        return self._aliases.get(name, name) if isinstance(call.func, ast.Name) else name

    def learn(self, name: str, positions: Positions) -> bool:
        """Note that a variable holds block pointers at these positions. Return whether that was not known."""
        known = self.variables.get(name, _NONE)
        if positions <= known:
            return False
        self.variables[name] = known | positions
        return True


class _Flow:
    """Spreads what is known from kernel to kernel, until `todo` is empty. `calls` is the result."""

    def __init__(self, files: Sequence[File]) -> None:
        self._by_name: dict[str, list[Function]] = {}
        self._aliases: dict[Function, dict[str, str]] = {}
        for file in (file for file in files if file.found.kernels):
            aliases = _aliases_in(file.source.tree)
            for kernel in file.found.kernels:
                self._by_name.setdefault(kernel.node.name, []).append(kernel.node)
                self._aliases[kernel.node] = aliases
        self._bodies: dict[Function, _Body] = {}
        self._results: dict[str, Positions] = {}
        self.todo: list[Function] = []
        self.calls: set[ast.Call] = set()

    def follow(self, kernel: Function) -> None:
        body = self._body(kernel)
        before = None
        while before != body.variables:
            before = dict(body.variables)
            for step in body.steps:
                if isinstance(step, ast.Assign | ast.AnnAssign) and step.value is not None:
                    for target in step.targets if isinstance(step, ast.Assign) else [step.target]:
                        self._assign(target, self._positions(step.value, body), body)
        for step in body.steps:
            if isinstance(step, ast.Call):
                self._pass_on(step, body)
            elif isinstance(step, ast.Return) and step.value is not None:
                self._give_back(kernel.name, self._positions(step.value, body))

    def _body(self, kernel: Function) -> _Body:
        if kernel not in self._bodies:
            self._bodies[kernel] = _Body(kernel, self._aliases[kernel])
        return self._bodies[kernel]

    def _positions(self, value: ast.expr, body: _Body) -> Positions:
        if isinstance(value, ast.Name):
            return body.variables.get(value.id, _NONE)
        if isinstance(value, ast.Call):
            callee = body.callee(value)
            return _POINTER if callee in _MAKERS else self._results.get(callee, _NONE)
        if isinstance(value, ast.Tuple | ast.List):
            return frozenset(index for index, item in enumerate(value.elts) if self._positions(item, body))
        if isinstance(value, ast.IfExp):
            return self._positions(value.body, body) | self._positions(value.orelse, body)
        if isinstance(value, ast.Subscript):
            items = self._positions(value.value, body) - _POINTER
            # Any other index may reach one. Our `load` and `store` take plain pointers too, so a false guess is safe.
            is_other_item = isinstance(value.slice, ast.Constant) and value.slice.value not in items
            return _POINTER if items and not is_other_item else _NONE
        return _NONE

    def _assign(self, target: ast.expr, positions: Positions, body: _Body) -> None:
        if isinstance(target, ast.Name):
            body.learn(target.id, positions)
        elif isinstance(target, ast.Tuple | ast.List):
            for index, item in enumerate(target.elts):
                if index in positions:
                    self._assign(item, _POINTER, body)

    def _pass_on(self, call: ast.Call, body: _Body) -> None:
        """Carry the block pointers among a call's arguments to the parameters of the helper that it calls."""
        by_position = [self._positions(value, body) for value in call.args]
        by_name = {each.arg: self._positions(each.value, body) for each in call.keywords if each.arg}
        if not any(by_position) and not any(by_name.values()):
            return
        if _WHOLE in (by_position[0] if by_position else by_name.get("pointer", _NONE)):
            self.calls.add(call)
        if not isinstance(call.func, ast.Name) and last_name(call.func) in ("load", "store"):
            return
        for helper in self._by_name.get(body.callee(call), ()):
            parameters = [argument.arg for argument in helper.args.args]
            for name, positions in (*zip(parameters, by_position, strict=False), *by_name.items()):
                if self._body(helper).learn(name, positions):
                    self.todo.append(helper)

    def _give_back(self, name: str, positions: Positions) -> None:
        """Note that a helper returns block pointers, and have its callers looked at again."""
        if positions <= self._results.get(name, _NONE):
            return
        self._results[name] = positions | self._results.get(name, _NONE)
        self.todo += self._callers.get(name, ())

    @functools.cached_property
    def _callers(self) -> dict[str, list[Function]]:
        found: dict[str, list[Function]] = {}
        for kernel in self._aliases:
            body = self._body(kernel)
            for name in {body.callee(step) for step in body.steps if isinstance(step, ast.Call)}:
                found.setdefault(name, []).append(kernel)
        return found


def _aliases_in(tree: ast.Module) -> dict[str, str]:
    """Return the original name of each function that the module has imported or assigned under another."""
    aliases = {}
    for statement in module_statements(tree.body):
        if isinstance(statement, ast.ImportFrom):
            aliases.update({alias.asname: alias.name for alias in statement.names if alias.asname})
        elif isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Name | ast.Attribute):
            original = last_name(statement.value)
            aliases.update({last_name(target): aliases.get(original, original) for target in statement.targets})
    return aliases
