"""Which expressions are worked out at compile time, and what assigning a tuple to one name means.

The interpreter runs these as Python on every release, so the rules leave it alone.
"""

from __future__ import annotations

import ast
import functools
from typing import Any

import triton.language as tl
from triton.runtime.jit import JITFunction

from tritoncompat._install.polyfills import logic, operands
from tritoncompat._install.polyfills.dispatch import is_users
from tritoncompat._install.polyfills.rules.dialect import rule
from tritoncompat._install.polyfills.site import Call, Site, Unchanged
from tritoncompat._shim.language.builtin import plain

short_circuits = rule(
    "`and` and `or` stop at a constexpr that decides them.",
    "tl.static_assert(True or x_ptr.no_such_attribute)",
)
full_evaluation = rule(
    "`and` and `or` with a tensor give a tensor.",
    "tl.static_assert((False and x > 0).dtype == tl.int1)",
)
constant_extrema = rule(
    "`min` and `max` take any number of operands, and give a constexpr for constexprs.",
    "tl.arange(0, min(2, 4))",
)
tensor_extrema = rule(
    "`min` and `max` give a tensor.",
    "min(2, 4).to(tl.int64)",
)
tensor_results = rule(
    "A helper that returns a literal gives a tensor.",
    "one().to(tl.int64)",
)
stray_commas = rule(
    "A name that is assigned a tuple gets its first value.",
    """
    pointer = (x_ptr,)
    tl.load(pointer)
    """,
)


@short_circuits.on_node(ast.BoolOp)
def _stop_early(site: Site, node: ast.BoolOp) -> object:
    if len(node.values) > 2:
        return NotImplemented  # a chain has an entry of its own
    values = []
    for operand in node.values:
        values.append(site.visit(operand))
        if logic.decides(node.op, values[-1]):
            break
    if len(values) == 2 and all(isinstance(value, tl.tensor) for value in values):
        return NotImplemented
    result = logic.combine(site, node.op, values)
    is_as_stock = len(values) == 2 and all(isinstance(value, tl.constexpr) for value in values)
    return Unchanged(result) if is_as_stock else result


@full_evaluation.on_node(ast.BoolOp)
def _evaluate_both(site: Site, node: ast.BoolOp) -> object:
    if len(node.values) > 2:
        raise SyntaxError("No release with this rule takes a chain, so the kernel was written for another.")
    values = [site.visit(operand) for operand in node.values]
    if sum(isinstance(value, tl.tensor) for value in values) != 1:
        return NotImplemented
    return logic.combine(site, node.op, [operands.as_tensor(site, value) for value in values])


def _extremum_name(site: Site, node: ast.Call) -> str | None:
    """Return "min" or "max" for a plain call of Python's function of that name."""
    name = node.func.id if isinstance(node.func, ast.Name) else None
    if name not in ("min", "max") or name in site.generator.lscope or name in site.generator.gscope:
        return None
    is_plain = len(node.args) > 1 and not node.keywords and not any(isinstance(arg, ast.Starred) for arg in node.args)
    return name if is_plain else None


def _extremum_of_tensors(site: Site, name: str, values: list[Any]) -> object:
    """Go through the hooks, so that the dialect's rules for `tl.maximum` hold for `max` too."""
    return functools.reduce(functools.partial(site.call, tl.minimum if name == "min" else tl.maximum), values)


@constant_extrema.on_node(ast.Call)
def _fold_extremum(site: Site, node: ast.Call) -> object:
    if (name := _extremum_name(site, node)) is None:
        return NotImplemented
    values = [site.visit(argument) for argument in node.args]
    if not any(isinstance(value, tl.tensor) for value in values):
        return tl.constexpr((min if name == "min" else max)(map(plain, values)))
    return _extremum_of_tensors(site, name, values) if len(values) > 2 else NotImplemented


@tensor_extrema.on_node(ast.Call)
def _compute_extremum(site: Site, node: ast.Call) -> object:
    if (name := _extremum_name(site, node)) is None:
        return NotImplemented
    values = [site.visit(argument) for argument in node.args]
    if any(isinstance(value, tl.tensor) for value in values):
        return NotImplemented
    return _extremum_of_tensors(site, name, values)


@tensor_results.on_call
def _result_as_tensor(site: Site, call: Call) -> object:
    if site.generator is None or not isinstance(call.function, JITFunction) or not is_users(call.function.fn):
        return NotImplemented
    result = site.stock_call(call)
    values = list(result) if operands.is_sequence(result) else [result]
    if all(operands.literal(value) is None for value in values):
        return Unchanged(result)
    tensors = [operands.as_tensor(site, value) for value in values]
    return operands.as_tuple(tensors) if operands.is_sequence(result) else tensors[0]


@stray_commas.on_node(ast.Assign)
def _assign_first_value(site: Site, node: ast.Assign) -> object:
    if not isinstance(node.targets[0], ast.Name):
        return NotImplemented
    value = site.visit(node.value)
    if not operands.is_sequence(value) or len(value) == 0:
        return NotImplemented
    site.replace(node.value, value[0])
    return site.stock_visit(node)
