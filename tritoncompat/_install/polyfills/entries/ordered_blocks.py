"""`tl.cat` that keeps the order, which came in 3.7, and the keyword `can_reorder` of `tl.ravel`, which came in 3.3."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import operands
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import shape_of, stock
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._triton.rebinding import parameters

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        x = tl.load(x_ptr + tl.arange(0, 4))
        offsets = tl.arange(0, 8)
        tl.store(out_ptr + offsets, tl.cat(x, x * 10))
        square = tl.reshape(x, [2, 2])
        tl.store(out_ptr + 8 + offsets, tl.ravel(tl.cat(square, square * 10, dim=1), can_reorder=False))
    """,
    given=[1, 2, 3, 4],
    expected=[1, 2, 3, 4, 10, 20, 30, 40, 1, 2, 10, 20, 3, 4, 30, 40],
)

polyfill = Polyfill(
    name="ordered-blocks",
    summary="`tl.cat` joins two blocks of one shape in order, along `dim`. `tl.ravel` takes `can_reorder`.",
    needed=lambda: "dim" not in parameters(tl.core.cat),
    samples=[_SAMPLE],
    supplies=["triton.language.cat(dim)", "triton.language.ravel(can_reorder)"],
    implies=NEWER_RULES,
)


@polyfill.on_failed_call
def concatenate(site: Site, call: Call, error: Exception) -> object:
    """The order is kept even where it need not be."""
    given = operands.arguments(call, "cat", "input", "other", "can_reorder", "dim") or {}
    first, second = given.get("input"), given.get("other")
    if not isinstance(first, tl.tensor) or not isinstance(second, tl.tensor) or first.type != second.type:
        return NotImplemented
    shape = shape_of(first)
    rank = len(shape)
    axis = operands.axis_from(given.get("dim", 0), rank)
    # `join` tells the two blocks apart by a new last axis, which must come just before the one that grows.
    halves = stock(site, tl.permute, stock(site, tl.join, first, second), *range(axis), rank, *range(axis, rank))
    shape[axis] *= 2
    return stock(site, tl.reshape, halves, shape)


@polyfill.on_failed_call
def flatten(site: Site, call: Call, error: Exception) -> object:
    given = operands.arguments(call, "ravel", "x", "can_reorder")
    if given is None or given.keys() != {"x", "can_reorder"}:
        return NotImplemented
    return stock(site, tl.reshape, given["x"], [given["x"].numel])
