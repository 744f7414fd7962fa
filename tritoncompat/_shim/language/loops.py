"""A `range` that takes the hints of every release.

A `for` in a kernel accepts just three iterators, two of them by identity. It finds the third, `static_range`, by
equality. So ours answers to that, builds the real loop when it is called, and leaves an empty static loop to unroll.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator

from tritoncompat._shim.language.builtin import KernelFunction, Number
from tritoncompat._triton.rebinding import parameters

# Read now, because the interpreter replaces them.
_RANGE = tl.range
_STATIC_RANGE = tl.static_range
_HINTS = parameters(_RANGE.__init__)


def as_iterator(function: Callable[..., object], digest: str) -> KernelFunction:
    """Make `function` an iterator for a kernel's `for`. Where that cannot be done, return Triton's own `range`."""
    return _Iterator(function, digest) if _finds_static_range_by_equality() else _RANGE


def _finds_static_range_by_equality() -> bool:
    """Have Triton's code generator begin a loop over a stand-in, and say whether it asks the stand-in what it is."""
    compared_with: list[object] = []

    class StandIn:
        def __eq__(self, other: object) -> bool:
            compared_with.append(other)
            return False

        def visit(self, node: ast.AST) -> StandIn:
            return self

    [statement] = ast.parse("for index in iterator(): pass").body
    # The stand-in serves as the generator too. Triton refuses it as an iterator right after the comparison.
    with contextlib.suppress(RuntimeError, AttributeError):
        CodeGenerator.visit_For(StandIn(), statement)
    return any(other is _STATIC_RANGE for other in compared_with)


class _Iterator(KernelFunction):
    def __eq__(self, other: object) -> bool:
        return other is self or other is _STATIC_RANGE

    def __hash__(self) -> int:
        return id(self)


def loop(bounds: Sequence[Number | None], hints: Mapping[str, object]) -> Iterable[Number]:
    """Compile the `for` that is being visited, with the hints that this release has.

    Outside a kernel's `for`, as in the interpreter, return Python's `range`.
    """
    given = [bound for bound in bounds if bound is not None]
    frame = sys._getframe()
    while frame.f_back is not None and str(frame.f_globals.get("__name__")).startswith("tritoncompat."):
        frame = frame.f_back
    generator = frame.f_locals.get("self") if frame.f_code.co_name == "visit_For" else None
    if not isinstance(generator, CodeGenerator):
        return range(*given)
    known = [ast.keyword(name, _Evaluated(value)) for name, value in hints.items() if name in _HINTS]
    statement = copy.copy(frame.f_locals["node"])
    statement.iter = ast.Call(_Evaluated(_RANGE), [_Evaluated(bound) for bound in given], known)
    vars(generator)[f"visit_{_Evaluated.__name__}"] = lambda node: node.result
    generator.visit_For(statement)
    empty: Iterable[Number] = _STATIC_RANGE(tl.constexpr(0))
    return empty


class _Evaluated(ast.expr):
    """Stands for a value in a syntax tree, so that no argument is worked out twice."""

    def __init__(self, result: object) -> None:
        self.result = result
