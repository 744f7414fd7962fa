"""A `range` that takes the hints of every release.

A `for` in a kernel accepts just three iterators, two of them by identity. It finds the third, `static_range`, by
equality. So ours answers to that, builds the real loop when it is called, and leaves an empty static loop to unroll.
"""

from __future__ import annotations

import ast
import copy
import dis
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator

from tritoncompat._shim.language.builtin import KernelFunction
from tritoncompat._triton.rebinding import parameters

# Read now, because the interpreter replaces them.
_RANGE, _STATIC_RANGE = tl.range, tl.static_range
_HINTS = parameters(_RANGE.__init__)


def as_iterator(function: Callable[..., Any], digest: str) -> Any:
    """A Triton that finds its iterators in another way gets its own `range`."""
    steps = itertools.pairwise(dis.get_instructions(CodeGenerator.visit_For))
    by_equality = any(first.argval == "static_range" and second.argval == "==" for first, second in steps)
    return _Iterator(function, digest) if by_equality else _RANGE


class _Iterator(KernelFunction):
    def __eq__(self, other: object) -> bool:
        return other is self or other is _STATIC_RANGE

    def __hash__(self) -> int:
        return id(self)


def loop(bounds: Sequence[Any], hints: Mapping[str, Any]) -> Any:
    """Outside a kernel's `for`, as in the interpreter, this is Python's `range`."""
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
    return _STATIC_RANGE(tl.constexpr(0))


class _Evaluated(ast.expr):
    """Stands for a value in a syntax tree, so that no argument is worked out twice."""

    def __init__(self, result: object) -> None:
        self.result = result
