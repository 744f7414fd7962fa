"""What the second argument of `tl.softmax` is, and whether `tl.ravel` keeps the order."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import operands, softmax
from tritoncompat._install.polyfills.rules.dialect import rule
from tritoncompat._install.polyfills.site import Call, Site

softmax_takes_axis = rule("An integer after the block of `tl.softmax` is the axis.", "tl.softmax(x, dim=0)")
ravel_keeps_order = rule("`tl.ravel` keeps the order.", "tl.ravel(x, can_reorder=False)")


@softmax_takes_axis.on_call
def _along_axis(site: Site, call: Call) -> object:
    given = softmax.arguments(call)
    if given is None or len(operands.positional(call)) != 2 or type(given.get("dim")) is not int:
        return NotImplemented
    return softmax.compute(site, **given)


@ravel_keeps_order.on_call
def _ravel_in_order(site: Site, call: Call) -> object:
    given = operands.arguments(call, "ravel", "x")
    if given is None or given.keys() != {"x"}:
        return NotImplemented
    return operands.stock(site, tl.reshape, given["x"], [given["x"].numel])
