"""What a hook sees of the kernel that is being compiled or interpreted. This module imports no Triton."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from types import CellType, CodeType
from typing import Any, Protocol

Operator = type[ast.operator] | type[ast.cmpop] | type[ast.Subscript]


@dataclass(frozen=True)
class Call:
    """A call in a kernel, whose parts have each been evaluated once."""

    function: Any
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]


@dataclass(frozen=True)
class Operation:
    """An operator in a kernel, such as `ast.Add` or `ast.Lt`, with its operands. `ast.Subscript` is `left[right]`."""

    operator: Operator
    left: Any
    right: Any


@dataclass(frozen=True)
class Unchanged:
    """The result of a hook that ended up doing just what Triton does. It does not count as a use of the entry."""

    value: object


class PythonFunction(Protocol):
    """A function that was made by `def`."""

    __module__: str

    @property
    def __code__(self) -> CodeType: ...

    @property
    def __globals__(self) -> dict[str, Any]: ...

    @property
    def __closure__(self) -> tuple[CellType, ...] | None: ...


class Site(Protocol):
    """One of the user's functions, while it is compiled or interpreted. Values are Triton's, which has no types."""

    @property
    def function(self) -> PythonFunction:
        """The Python function under the `@triton.jit`."""

    @property
    def generator(self) -> Any:
        """Triton's `CodeGenerator` for this function. In the interpreter it is None."""

    @property
    def state(self) -> dict[str, Any]:
        """The keyword by which a builtin gets the compiler's state. In the interpreter it is empty."""

    def attribute(self, owner: object, name: str) -> Any:
        """Return `owner.name` as the kernel would get it, with the hooks."""

    def call(self, function: object, /, *args: object, **kwargs: object) -> Any:
        """Call a builtin, a method or a jitted function as the kernel would, with the hooks."""

    def operate(self, operator: Operator, left: object, right: object) -> Any:
        """Apply an operator as the kernel would, with the hooks."""

    def stock_call(self, call: Call) -> Any:
        """Make a call as Triton does, without the hooks."""

    def stock_operate(self, operation: Operation) -> Any:
        """Apply an operator as Triton does, without the hooks."""

    def visit(self, node: ast.AST) -> Any:
        """In a node's hook: evaluate a child. For the rest of that node's visit, it keeps this value."""

    def replace(self, node: ast.AST, value: object) -> None:
        """In a node's hook: give a child this value, for the rest of that node's visit."""

    def stock_visit(self, node: ast.AST) -> Any:
        """In a node's hook: visit the node as if no node's hook had taken it."""
