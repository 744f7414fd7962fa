"""The names that a module binds to plain values, or imports. A kernel may read only some kinds of global."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from tritoncompat._tools.scan.guards import last_name
from tritoncompat._tools.scan.uses import items_of, owner_of

T = TypeVar("T")
Kind = Literal["plain", "annotated", "imported", "other"]
Assignment = ast.Assign | ast.AnnAssign

_MOST_REEXPORTS = 10
_GIVE_PLAIN_VALUES = ("int", "float", "bool", "str", "len", "min", "max", "abs", "round", "getenv")
_LIMIT_OF_A_TYPE = re.compile(r"torch\.[fi]info\(.*\)\.\w+")
_FOREIGN_MODULES = ("torch", "np", "numpy")
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare)
_CONTAINERS = (ast.Tuple, ast.List, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp)


@dataclass
class Global:
    """What is known of one global of a module, with the `statements` that bind it.

    The `origin` of an imported one is its file, as `file_of` gives it, and its name there. It `is_literal` if
    the source alone gives its value, so that every run has the same.
    """

    kind: Kind
    statements: list[ast.stmt] = field(default_factory=list)
    is_scalar: bool = True
    origin: tuple[str, str] = ("", "")
    is_literal: bool = False


def globals_of(path: str, tree: ast.Module) -> dict[str, Global]:
    """Return the globals that the statements of a module bind, by name."""
    found: dict[str, Global] = {}

    def add(name: str, new: Global, statement: ast.stmt) -> None:
        known = found.setdefault(name, new)
        known.statements.append(statement)
        known.is_scalar &= new.is_scalar
        known.is_literal &= new.is_literal and (known is new or statement in tree.body)
        if known.kind != new.kind:
            is_constant = {known.kind, new.kind} == {"plain", "annotated"}
            known.kind = "annotated" if is_constant else "other"

    for statement in module_statements(tree.body):
        if isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                add(
                    alias.asname or alias.name,
                    Global("imported", origin=(file_of(path, statement), alias.name)),
                    statement,
                )
        elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value is not None:
            is_annotated = isinstance(statement, ast.AnnAssign) and "constexpr" in ast.unparse(statement.annotation)
            for name, value in _pairs(statement):
                is_scalar = _is_scalar(value, found)
                if is_scalar or _is_foreign(value, found):
                    kind: Kind = "annotated" if is_annotated else "plain"
                    add(name, Global(kind, is_scalar=is_scalar, is_literal=_is_literal(value, found)), statement)
                else:
                    add(name, Global("other"), statement)
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
            add(statement.name, Global("other"), statement)
    return found


def module_statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements that run in the module's own scope, also those in branches and loops."""
    for statement in body:
        yield statement
        if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            for owner in (statement, *getattr(statement, "handlers", ())):
                for part in ("body", "orelse", "finalbody"):
                    yield from module_statements(getattr(owner, part, ()))


def at_its_origin(name: Global, modules: Mapping[str, Mapping[str, Global]]) -> Global:
    """Follow imports through the scanned files, by their absolute paths. An annotation does not come along."""
    for _ in range(_MOST_REEXPORTS):
        if name.kind != "imported":
            kind = "plain" if name.kind == "annotated" else name.kind
            return Global(kind, is_scalar=name.is_scalar, is_literal=name.is_literal)
        module, member = name.origin
        names = module_at(module, modules)
        if names is None or member not in names:
            break
        name = names[member]
    return Global("other")


def module_at(module: str, modules: Mapping[str, T]) -> T | None:
    """Return the value for the one file that a result of `file_of` can mean."""
    ends = (f"{module}.py", os.path.join(module, "__init__.py"))
    matches = [value for path, value in modules.items() if path.endswith(ends)]
    return matches[0] if len(matches) == 1 else None


def file_of(path: str, statement: ast.ImportFrom) -> str:
    """Return the path that a statement imports from, without a suffix. Of an absolute import, only its end."""
    folder = os.path.abspath(os.path.join(path, *[os.pardir] * statement.level)) if statement.level else os.sep
    return os.path.join(folder, *(statement.module or "").split(".")).rstrip(os.sep)


def _pairs(statement: Assignment) -> Iterator[tuple[str, ast.expr]]:
    """Yield each name that a statement assigns, with its value. A name stands for a value that cannot be told."""
    assert statement.value is not None
    for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
        if isinstance(target, ast.Name):
            yield target.id, statement.value
        elif isinstance(target, ast.Tuple):
            values = items_of(statement.value)
            for index, name in enumerate(target.elts):
                if isinstance(name, ast.Name):
                    yield name.id, values[index] if len(values) == len(target.elts) else name


def _is_scalar(value: ast.expr, known: Mapping[str, Global]) -> bool:
    """Say whether a value is sure to be one of Python's numbers or strings, and no constexpr, dtype or kernel."""
    if isinstance(value, ast.Constant | ast.JoinedStr):
        return True
    if isinstance(value, ast.Name):
        return _is_plain_name(value.id, known) and known[value.id].is_scalar
    if isinstance(value, ast.Attribute):
        return last_name(value.value) == "math" or bool(_LIMIT_OF_A_TYPE.fullmatch(ast.unparse(value)))
    if isinstance(value, ast.Call):
        owner = last_name(owner_of(value.func))
        return last_name(value.func) in _GIVE_PLAIN_VALUES or owner in ("math", "environ")
    if isinstance(value, ast.IfExp):
        return _is_scalar(value.body, known) and _is_scalar(value.orelse, known)
    if isinstance(value, ast.UnaryOp) and isinstance(value.op, ast.Not):
        return True
    if isinstance(value, ast.Compare) and isinstance(value.ops[0], ast.Is | ast.IsNot | ast.In | ast.NotIn):
        return True
    return isinstance(value, _OPERATIONS) and all(_is_scalar(operand, known) for operand in _operands(value))


def _is_literal(value: ast.expr, known: Mapping[str, Global]) -> bool:
    """Say whether a value is worked out from literals alone, by operators, Python's own functions and `math`."""
    if _LIMIT_OF_A_TYPE.fullmatch(ast.unparse(value)):
        return not any(isinstance(node, ast.Name) and node.id != "torch" for node in ast.walk(value))
    if isinstance(value, ast.Name):
        is_pure = value.id in ("math", *_GIVE_PLAIN_VALUES) and value.id != "getenv"
        return known[value.id].is_literal if value.id in known else is_pure
    if isinstance(value, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
        return False
    keywords = [keyword.value for keyword in value.keywords] if isinstance(value, ast.Call) else []
    return all(_is_literal(part, known) for part in (*_operands(value), *keywords))


def _is_foreign(value: ast.expr, known: Mapping[str, Global]) -> bool:
    """Say whether a value is sure to be no object of Triton's: a container, or what a well-known module gives."""
    if isinstance(value, _CONTAINERS):
        return True
    if isinstance(value, _OPERATIONS):
        return all(_is_scalar(operand, known) or _is_foreign(operand, known) for operand in _operands(value))
    root = value
    while isinstance(root, ast.Attribute | ast.Call | ast.Subscript):
        root = root.func if isinstance(root, ast.Call) else root.value
    if not isinstance(root, ast.Name) or "torch._inductor" in ast.unparse(value):  # which has kernels' helpers
        return False
    return _is_plain_name(root.id, known) if root is value else root.id in _FOREIGN_MODULES


def _is_plain_name(name: str, known: Mapping[str, Global]) -> bool:
    return name in known and known[name].kind in ("plain", "annotated")


def _operands(operation: ast.expr) -> list[ast.expr]:
    return [part for part in ast.iter_child_nodes(operation) if isinstance(part, ast.expr)]
