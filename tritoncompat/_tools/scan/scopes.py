"""Python's own rules for the names of one file: where each is bound, and whether it is bound by a given statement."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tritoncompat._tools.scan.guards import last_name
from tritoncompat._tools.scan.uses import Function, owner_of

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Link(NamedTuple):
    """The node that holds another, and the field in which it does."""

    parent: ast.AST
    field: str


class Scopes:
    """The variables of one file, by scope. The tree is walked once, at the first question."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree

    @functools.cached_property
    def links(self) -> dict[ast.AST, Link]:
        """The parent of every node but the module, operators and contexts."""
        links: dict[ast.AST, Link] = {}
        todo: list[ast.AST] = [self._tree]
        for node in todo:
            for field, value in ast.iter_fields(node):
                for child in value if type(value) is list else (value,):
                    if isinstance(child, ast.AST) and (child._fields or isinstance(child, ast.stmt)):
                        links[child] = Link(node, field)
                        todo.append(child)
        return links

    def ancestors(self, node: ast.AST) -> Iterator[Link]:
        while link := self.links.get(node):
            yield link
            node = link.parent

    def around(self, node: ast.AST) -> list[ast.AST]:
        """Return the functions, classes and comprehensions that a node runs in, from the inside out."""
        is_walrus = isinstance(self.links[node].parent, ast.NamedExpr)
        return [
            parent
            for parent, field in self.ancestors(node)
            if (field == "body" and isinstance(parent, Function | ast.ClassDef | ast.Lambda))
            or (isinstance(parent, _COMPREHENSIONS) and not is_walrus)
        ]

    def statement_of(self, node: ast.AST) -> ast.stmt:
        nodes = (node, *(link.parent for link in self.ancestors(node)))
        return next(each for each in nodes if isinstance(each, ast.stmt))

    def scope_of(self, name: str, node: ast.AST) -> ast.AST:
        """Return the function, class or module whose variable a name is, where `node` stands."""
        for depth, scope in enumerate(self.around(node)):
            if depth and isinstance(scope, ast.ClassDef):
                continue
            if (scope, name) in self._declared_global:
                break
            if (scope, name) in self._bindings:
                return scope
        return self._tree

    def bindings(self, name: str, scope: ast.AST | None = None) -> Sequence[ast.AST]:
        """Return the nodes that bind or delete a variable of a scope, by default of the module."""
        return self._bindings.get((scope or self._tree, name), ())

    def times_bound(self, name: str) -> int:
        """Count the bindings of a name in all scopes."""
        return sum(len(nodes) for (_, each), nodes in self._bindings.items() if each == name)

    @functools.cached_property
    def names(self) -> set[str]:
        """Every name that the file binds or reads, in any scope."""
        return {name for _, name in self._bindings} | {node.id for node in self.links if isinstance(node, ast.Name)}

    def calls_of(self, name: str) -> Sequence[ast.Call]:
        """Return the calls `name(...)` and `name[grid](...)`."""
        return self._calls.get(name, ())

    def has_run(self, statements: Iterable[ast.stmt], place: ast.stmt) -> bool:
        """Say whether one of `statements` has run whenever `place` is reached."""
        blocks = set(self.ancestors(place))
        blocks |= {Link(owner, "body") for owner, field in blocks if isinstance(owner, ast.Try) and field == "orelse"}
        sure = list(statements)
        done: set[Link] = set()
        for statement in sure:  # it grows by the compound statements that cannot end without one
            block = self.links[statement]
            if block in blocks and statement.lineno < place.lineno:
                return True
            done.add(block)
            owner = self.links[block.parent].parent if isinstance(block.parent, ast.ExceptHandler) else block.parent
            if isinstance(owner, ast.If | ast.Try) and _always_passes(owner, done):
                sure.append(owner)
        return False

    @functools.cached_property
    def _calls(self) -> dict[str, list[ast.Call]]:
        found = defaultdict(list)
        for node in self.links:
            if isinstance(node, ast.Call):
                found[last_name(owner_of(node.func))].append(node)
        return dict(found)

    @functools.cached_property
    def _declared_global(self) -> set[tuple[ast.AST, str]]:
        declarations = (node for node in self.links if isinstance(node, ast.Global))
        return {(scope, name) for node in declarations for scope in self.around(node)[:1] for name in node.names}

    @functools.cached_property
    def _bindings(self) -> dict[tuple[ast.AST, str], list[ast.AST]]:
        found: dict[tuple[ast.AST, str], list[ast.AST]] = defaultdict(list)
        for node, (parent, _) in self.links.items():
            if isinstance(node, ast.arg):
                found[self.links[parent].parent, node.arg].append(node)
            elif isinstance(node, ast.Nonlocal):
                for outer in self.around(node)[1:]:
                    for each in node.names:
                        found[outer, each].append(node)
            elif name := _bound_by(node):
                scope = next(iter(self.around(node)), self._tree)
                is_global = scope is self._tree or (scope, name) in self._declared_global
                if not (is_global and isinstance(parent, ast.AnnAssign) and parent.value is None):
                    found[self._tree if is_global else scope, name].append(node)
        return dict(found)


def _bound_by(node: ast.AST) -> str | None:
    """Return the variable that a node binds or deletes, if any."""
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    name = node.rest if isinstance(node, ast.MatchMapping) else getattr(node, "name", None)
    return name if isinstance(name, str) else None


def _always_passes(statement: ast.If | ast.Try, done: set[Link]) -> bool:
    """Say whether each way through a statement raises, or goes through one of the blocks in `done`."""

    def passes(owner: ast.AST, field: str) -> bool:
        return Link(owner, field) in done or any(isinstance(last, ast.Raise) for last in getattr(owner, field)[-1:])

    if isinstance(statement, ast.If):
        return passes(statement, "body") and passes(statement, "orelse")
    without_error = passes(statement, "body") or passes(statement, "orelse")
    return without_error and all(passes(handler, "body") for handler in statement.handlers)
