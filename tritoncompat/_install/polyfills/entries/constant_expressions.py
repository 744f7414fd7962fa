"""Operators on plain Python values and on constexpr tuples, which work from 3.4."""

from __future__ import annotations

import ast

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Operation, Site
from tritoncompat._shim.language.builtin import plain

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        SIZES: tl.constexpr = (2, 4)
        offsets = tl.arange(0, SIZES[1])
        x = tl.load(x_ptr + offsets)
        if not x.dtype.is_int():
            x += x.dtype.primitive_bitwidth // 8
        if x.dtype.primitive_bitwidth == 16:
            x += 100
        if x.dtype.name == "fp16":
            x += 100
        tl.store(out_ptr + offsets, x)
    """,
    given=[1, 2, 3, 4],
    expected=[5, 6, 7, 8],
)

polyfill = Polyfill(
    name="constant-expressions",
    summary=(
        "A constexpr tuple can be indexed, and a plain value works with operators, as in `not x.dtype.is_int()` and "
        "`x.dtype.primitive_bitwidth // 8`."
    ),
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=NEWER_RULES,
)


@polyfill.on_node(ast.UnaryOp)
def negate_plain_value(site: Site, node: ast.UnaryOp) -> object:
    if not isinstance(node.op, ast.Not):
        return NotImplemented
    value = site.visit(node.operand)
    return tl.constexpr(not value) if value is None or isinstance(value, bool | int | float | str) else NotImplemented


@polyfill.on_operator
def wrap_left_operand(site: Site, operation: Operation) -> object:
    """Python's number or string does not know a constexpr, and Triton does not ask the constexpr in turn."""
    is_plain = isinstance(operation.left, bool | int | float | str)
    if site.generator is None or not is_plain or not isinstance(operation.right, tl.constexpr):
        return NotImplemented
    if operation.operator in (ast.Is, ast.IsNot):
        return NotImplemented
    return site.operate(operation.operator, tl.constexpr(operation.left), operation.right)


@polyfill.on_failed_operator
def index_constexpr(site: Site, operation: Operation, error: Exception) -> object:
    is_constexpr_tuple = isinstance(operation.left, tl.constexpr) and operands.is_sequence(plain(operation.left))
    index = operands.literal(operation.right)
    if operation.operator is not ast.Subscript or not is_constexpr_tuple or not isinstance(index, int):
        return NotImplemented
    item = plain(plain(operation.left)[index])
    return item if isinstance(item, tl.tensor) else tl.constexpr(item)
