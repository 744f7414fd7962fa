"""Whether a literal has a type of its own, or takes that of the tensor beside it.

Arithmetic and `tl.where` changed in 3.2. Comparisons and the functions of several operands followed in 3.9.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills import operands
from tritoncompat._install.polyfills.entry import Polyfill
from tritoncompat._install.polyfills.operands import Number, dtype_of, literal
from tritoncompat._install.polyfills.rules.dialect import rule
from tritoncompat._install.polyfills.site import Call, Operation, Site

# Gives the type for a literal that meets a tensor of some type, or None where the two rules agree.
_Choice = Callable[[Number, Any], Any]

# Each function's parameters, of which those in the second tuple are promoted to one type.
_Functions = Mapping[str, tuple[tuple[str, ...], tuple[str, ...]]]
_WHERE: _Functions = {"where": (("condition", "x", "y"), ("x", "y"))}
_FUNCTIONS: _Functions = {
    "maximum": (("x", "y", "propagate_nan"), ("x", "y")),
    "minimum": (("x", "y", "propagate_nan"), ("x", "y")),
    "clamp": (("x", "min", "max", "propagate_nan"), ("x", "min", "max")),
    "fma": (("x", "y", "z"), ("x", "y", "z")),
    "umulhi": (("x", "y"), ("x", "y")),
}

typed_in_arithmetic = rule(
    "In arithmetic and `tl.where` a literal has its own type, so `half * 0.5` is fp32 and `byte & 0xFF` is int32.",
    "tl.static_assert((x.to(tl.float16) * 0.5).dtype == tl.float32)",
)
weak_in_arithmetic = rule(
    "In arithmetic and `tl.where` a literal takes the tensor's type.",
    "tl.static_assert((x.to(tl.float16) * 0.5).dtype == tl.float16)",
)
typed_in_functions = rule(
    "In comparisons, `tl.maximum`, `tl.minimum`, `tl.clamp` and `tl.fma` a literal has its own type.",
    "tl.static_assert(tl.maximum(x.to(tl.float16), 0.5).dtype == tl.float32)",
)
weak_in_functions = rule(
    "In comparisons, `tl.maximum`, `tl.minimum`, `tl.clamp` and `tl.fma` a literal takes the tensor's type.",
    "tl.static_assert(tl.maximum(x.to(tl.float16), 0.5).dtype == tl.float16)",
)


def _kind(dtype: Any) -> int:
    """Rank the kinds of type. A literal never takes the type of a lower kind than its own."""
    if dtype.is_floating():
        return 2
    return 0 if dtype == tl.int1 else 1


def _rules_differ(number: Number, dtype: Any) -> bool:
    own = operands.own_type(number)
    if dtype.is_ptr() or _kind(own) > _kind(dtype):
        return False
    if own == tl.int1:
        return bool(dtype == tl.bfloat16)  # which becomes fp32 beside any other type
    if dtype == tl.float32:
        return bool(own == tl.float64)
    return not (own == tl.int32 and dtype in (tl.int32, tl.int64))


def _its_own_type(number: Number, dtype: Any) -> Any:
    return operands.own_type(number) if _rules_differ(number, dtype) else None


def _the_tensors_type(number: Number, dtype: Any) -> Any:
    if not _rules_differ(number, dtype):
        return None
    if dtype.is_int() and not operands.fits(int(number), dtype):
        raise ValueError(f"The literal {number} lies outside the range of {dtype}.")
    return dtype


def _converted(site: Site, values: Sequence[Any], choose: _Choice) -> list[Any] | None:
    """Return the operands with their literals made tensors, or None if that would change nothing."""
    dtypes = [dtype for dtype in map(dtype_of, values) if dtype is not None]
    if not dtypes or all(literal(value) is None for value in values):
        return None
    # Of two tensors, as in `tl.clamp`, a literal goes by the one whose type the result has.
    widest = max(dtypes, key=lambda dtype: (_kind(dtype), 0 if dtype.is_ptr() else dtype.primitive_bitwidth))
    chosen = [None if (number := literal(value)) is None else choose(number, widest) for value in values]
    if all(dtype is None for dtype in chosen):
        return None
    pairs = zip(values, chosen, strict=True)
    return [value if dtype is None else operands.cast(site, value, dtype) for value, dtype in pairs]


def _register(owner: Polyfill, operators: type[ast.AST], functions: _Functions, choose: _Choice) -> None:
    @owner.on_operator
    def convert_operand(site: Site, operation: Operation) -> object:
        values = [operation.left, operation.right]
        if not issubclass(operation.operator, operators) or operation.operator in (ast.Is, ast.IsNot):
            return NotImplemented
        is_division = operation.operator in (ast.Div, ast.Mod)
        if is_division and any(operands.has_type(value, tl.float16, tl.bfloat16) for value in values):
            return NotImplemented  # it is done in fp32 under both rules
        converted = _converted(site, values, choose)
        if converted is None:
            return NotImplemented
        left, right = converted
        if operation.operator is ast.RShift and literal(operation.left) is not None:
            # With a literal on the left, it is the count's type that says whether the shift keeps the sign.
            return site.call(site.attribute(right, "__rrshift__"), left)
        return site.operate(operation.operator, left, right)

    @owner.on_call
    def convert_arguments(site: Site, call: Call) -> object:
        for name, (parameters, promoted) in functions.items():
            given = operands.arguments(call, name, *parameters)
            if given is not None:
                converted = _converted(site, [given.get(parameter) for parameter in promoted], choose)
                if converted is not None:
                    return site.call(getattr(tl, name), **given | dict(zip(promoted, converted, strict=True)))
        return NotImplemented


_register(typed_in_arithmetic, ast.operator, _WHERE, _its_own_type)
_register(weak_in_arithmetic, ast.operator, _WHERE, _the_tensors_type)
_register(typed_in_functions, ast.cmpop, _FUNCTIONS, _its_own_type)
_register(weak_in_functions, ast.cmpop, _FUNCTIONS, _the_tensors_type)


@typed_in_arithmetic.on_call
@weak_in_arithmetic.on_call
def _divide_rounding_up(site: Site, call: Call) -> object:
    """`tl.cdiv` is a jitted function of Triton's, whose arithmetic would follow this Triton's rule."""
    given = operands.arguments(call, "cdiv", "x", "div")
    if given is None or given.keys() != {"x", "div"}:
        return NotImplemented
    if all(dtype is None or dtype in (tl.int32, tl.int64) for dtype in map(dtype_of, given.values())):
        return NotImplemented
    raised = site.operate(ast.Sub, site.operate(ast.Add, given["x"], given["div"]), 1)
    return site.operate(ast.FloorDiv, raised, given["div"])


@typed_in_functions.on_call
@weak_in_functions.on_call
def _take_extremum(site: Site, call: Call) -> object:
    """From 3.6 Python's `max` is a builtin of its own, whose calls of `tl.maximum` no hook would see."""
    for name, function in (("builtin_max", tl.maximum), ("builtin_min", tl.minimum)):
        if operands.is_call_of(call, name) and len(call.args) > 1:
            dtypes = [dtype for dtype in map(dtype_of, call.args) if dtype is not None]
            if any(dtype not in (tl.int32, tl.int64, tl.float32) for dtype in dtypes):
                return functools.reduce(functools.partial(site.call, function, **call.kwargs), call.args)
    return NotImplemented
