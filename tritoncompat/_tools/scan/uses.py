"""The uses of Triton that one file has, as the finder gives them to the rules."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field

from tritoncompat._tools.scan.conditions import Guard
from tritoncompat._tools.scan.sources import Located

Import = ast.Import | ast.ImportFrom
Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Alias:
    """A variable that stands for a part of Triton."""

    path: str
    """That part, as "module:attribute.attribute"."""
    guarded: bool
    """Whether it was bound under a guard, so that it may hold something else when the code runs."""
    imports: tuple[Import, ...]
    """Wherever one of these has run, Triton is installed. There are none if a project's own shim supplies it."""
    is_unchecked: bool = False
    """Whether only a star import can have bound it, so that no import fails if Triton lacks it."""


@dataclass(frozen=True)
class Use:
    """One mention of a name in Triton, with the `call` of it if it is called.

    The first `known` parts of `path` came from an alias, and were judged where that was bound.
    """

    path: str
    known: int
    node: Located
    call: ast.Call | None
    guard: Guard
    imports: tuple[Import, ...]

    @property
    def dotted(self) -> str:
        return ".".join(parts(self.path))


@dataclass(eq=False)
class Kernel:
    """A jitted function: the aliases that it sees, and the nodes in it that a language rule may concern."""

    node: Function
    scope: dict[str, Alias]
    guard: Guard
    marks: list[tuple[ast.Name | ast.Attribute | ast.Subscript | ast.Assign, Guard]] = field(default_factory=list)


@dataclass(frozen=True)
class Tuner:
    """A call of some `autotune`, and the function or the name that it is applied to.

    It `is_plain` if it is Triton's or ours, and only Triton's own decorators stand between it and the kernel.
    """

    call: ast.Call
    tuned: Function | ast.Name
    guard: Guard
    is_plain: bool


@dataclass
class FileUses:
    """All that the finder saw in one file.

    A function that is jitted by a call, and not by a decorator, may run `also_on_host`. `tested_paths` are the names
    for which the file's guards test.
    """

    uses: list[Use] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)
    also_on_host: set[Function] = field(default_factory=set)
    tuners: list[Tuner] = field(default_factory=list)
    assigned_sources: list[tuple[ast.Attribute, Guard]] = field(default_factory=list)
    tested_paths: set[str] = field(default_factory=set)


def items_of(node: ast.AST) -> list[ast.expr]:
    """Return the items of a tuple, list or set that is written out. Any other node has none."""
    return node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else []


def decorator_function(decorator: ast.expr) -> ast.expr:
    """Return `f` of both `@f` and `@f(...)`."""
    return decorator.func if isinstance(decorator, ast.Call) else decorator


def owner_of(function: ast.expr) -> ast.expr:
    """Return `a` of `a.b` and of `a[b]`, and any other expression as it is."""
    return function.value if isinstance(function, ast.Attribute | ast.Subscript) else function


def module_of(statement: ast.AST) -> str:
    """Return the module after a `from`, or "" for any other statement and for `from . import`."""
    return (statement.module or "") if isinstance(statement, ast.ImportFrom) else ""


def parts(path: str) -> list[str]:
    """Split "module:attribute.attribute" into its names."""
    return [part for part in re.split("[.:]", path) if part]
