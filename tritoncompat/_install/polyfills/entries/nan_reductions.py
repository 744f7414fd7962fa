"""The keyword `propagate_nan` of `tl.max` and `tl.min`, which came after 3.9."""

from __future__ import annotations

import ast
import math

import triton.language as tl

from tritoncompat._install.polyfills import operands
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import cast, stock
from tritoncompat._install.polyfills.rules.dialect import RULES_OF_3_9
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import plain
from tritoncompat._triton.rebinding import parameters

polyfill = Polyfill(
    name="nan-reductions",
    summary="`tl.max` and `tl.min` take `propagate_nan`, unless they are to return indices.",
    needed=lambda: "propagate_nan" not in parameters(tl.max.fn),
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                rows = tl.arange(0, 2)
                x = tl.load(x_ptr + rows[:, None] * 2 + tl.arange(0, 2)[None, :])
                x = tl.where(x == 0, float("nan"), x)
                tl.store(out_ptr + rows, tl.max(x, 1, propagate_nan=tl.PropagateNan.ALL))
                tl.store(out_ptr + 2, tl.min(tl.load(x_ptr + rows), 0, propagate_nan=tl.PropagateNan.NONE))
            """,
            given=[3, 5, 0, 7],
            expected=[5, math.nan, 3],
        )
    ],
    supplies=["triton.language.max(propagate_nan)", "triton.language.min(propagate_nan)"],
    implies=[RULES_OF_3_9],
)


@polyfill.on_call
def look_for_nan(site: Site, call: Call) -> object:
    for name in ("max", "min"):
        given = operands.arguments(call, name, "input", "axis", "return_indices")
        if given is None or "propagate_nan" not in given or plain(given.get("return_indices")):
            continue
        propagates = plain(given.pop("propagate_nan")) == tl.PropagateNan.ALL
        block = given.pop("input")
        result = site.call(getattr(tl, name), block, **given)
        if not propagates or not block.dtype.is_floating():
            return result
        is_nan = stock(site, tl.where, site.operate(ast.Eq, block, block), 0, 1)
        has_nan = cast(site, stock(site, tl.max, is_nan, **given), tl.int1)
        return stock(site, tl.where, has_nan, cast(site, math.nan, result.dtype), result)
    return NotImplemented
