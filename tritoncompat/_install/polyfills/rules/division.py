"""The sign of a float's remainder, and the type that `tl.fdiv` works in."""

from __future__ import annotations

import ast
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills import operands
from tritoncompat._install.polyfills.operands import cast, has_type, stock
from tritoncompat._install.polyfills.rules.dialect import rule
from tritoncompat._install.polyfills.site import Call, Operation, Site

_HALVES = (tl.float16, tl.bfloat16)

floored_remainders = rule(
    "A float's `%` has the sign of the divisor, as in Python.",
    "tl.store(out_ptr + tl.arange(0, 2), x % x)",
    emits="math.floor",
)
truncated_remainders = rule(
    "A float's `%` has the sign of the dividend, as in C.",
    "tl.store(out_ptr + tl.arange(0, 2), x % x)",
    emits="arith.remf",
)
narrow_quotients = rule(
    "`tl.fdiv` of 16-bit floats keeps their type.",
    "tl.static_assert(tl.fdiv(x.to(tl.float16), x.to(tl.float16)).dtype == tl.float16)",
)
wide_quotients = rule(
    "`tl.fdiv` of 16-bit floats is fp32.",
    "tl.static_assert(tl.fdiv(x.to(tl.float16), x.to(tl.float16)).dtype == tl.float32)",
)


def _as_floats(site: Site, *values: Any) -> list[Any] | None:
    """Return the operands of a division in the type that it works in, or None if it is not one of float tensors."""
    dtypes = [dtype for dtype in map(operands.dtype_of, values) if dtype is not None]
    numbers = [number for number in map(operands.literal, values) if number is not None]
    has_float = any(dtype.is_floating() for dtype in dtypes) or any(isinstance(number, float) for number in numbers)
    if not dtypes or not has_float or len(dtypes) + len(numbers) < len(values):
        return None
    return [cast(site, value, tl.float64 if tl.float64 in dtypes else tl.float32) for value in values]


@floored_remainders.on_operator
def _floored(site: Site, operation: Operation) -> object:
    floats = _as_floats(site, operation.left, operation.right) if operation.operator is ast.Mod else None
    if floats is None:
        return NotImplemented
    dividend, divisor = floats
    quotient = stock(site, tl.floor, stock(site, tl.fdiv, dividend, divisor))
    return site.operate(ast.Sub, dividend, site.operate(ast.Mult, quotient, divisor))


@truncated_remainders.on_operator
def _truncated(site: Site, operation: Operation) -> object:
    floats = _as_floats(site, operation.left, operation.right) if operation.operator is ast.Mod else None
    if floats is None:
        return NotImplemented
    dividend, divisor = stock(site, tl.broadcast, *floats)
    if site.generator is not None:
        return tl.tensor(site.generator.builder.create_frem(dividend.handle, divisor.handle), dividend.type)
    # An old interpreter has no such operation. The two rules agree on positive operands.
    size = site.stock_operate(Operation(ast.Mod, stock(site, tl.abs, dividend), stock(site, tl.abs, divisor)))
    return stock(site, tl.where, site.operate(ast.Lt, dividend, 0.0), site.operate(ast.Sub, 0.0, size), size)


@narrow_quotients.on_call
def _narrow_quotient(site: Site, call: Call) -> object:
    given = operands.arguments(call, "fdiv", "x", "y", "ieee_rounding") or {}
    for half in _HALVES:
        if has_type(given.get("x"), half) and has_type(given.get("y"), half):
            return cast(site, site.stock_call(call), half)
    return NotImplemented


@wide_quotients.on_call
def _wide_quotient(site: Site, call: Call) -> object:
    given = operands.arguments(call, "fdiv", "x", "y", "ieee_rounding")
    if given is None or all(has_type(given.get(key), tl.float32) for key in ("x", "y")):
        return NotImplemented
    floats = _as_floats(site, given.pop("x", None), given.pop("y", None))
    return NotImplemented if floats is None else stock(site, tl.fdiv, *floats, **given)
