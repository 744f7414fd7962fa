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
    """`path` is "module:attribute.attribute". One that was bound under a guard may not be what runs.

    Wherever one of its `imports` has run, Triton is installed. One that a project's shim supplies has none.
    A name that only a star import can have bound `is_unchecked`: no import has failed if Triton lacks it.
    """

    path: str
    guarded: bool
    imports: tuple[Import, ...]
    is_unchecked: bool = False


@dataclass(frozen=True)
class Use:
    """`known` leading parts of `path` came from an alias, and were judged where that was bound."""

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
class Found:
    """A function that is jitted by a call, and not by a decorator, may run `also_on_host`."""

    uses: list[Use] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)
    also_on_host: set[Function] = field(default_factory=set)
    tuners: list[Tuner] = field(default_factory=list)
    assigned_sources: list[tuple[ast.Attribute, Guard]] = field(default_factory=list)
    tested_paths: set[str] = field(default_factory=set)


def parts(path: str) -> list[str]:
    return [part for part in re.split("[.:]", path) if part]
