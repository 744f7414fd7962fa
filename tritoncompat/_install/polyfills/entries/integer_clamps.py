"""`tl.clamp` of integers, which came in 3.9."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import RULES_OF_3_9
from tritoncompat._install.polyfills.site import Call, Site

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        tl.store(out_ptr + offsets, tl.clamp(tl.load(x_ptr + offsets), -2, 5))
    """,
    given=[-9, 0, 5, 6],
    expected=[-2, 0, 5, 5],
    given_type="i32",
    expected_type="i32",
)

polyfill = Polyfill(
    name="integer-clamps",
    summary="`tl.clamp` takes integers.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=[RULES_OF_3_9],
)


@polyfill.on_failed_call
def take_extrema(site: Site, call: Call, error: Exception) -> object:
    given = operands.arguments(call, "clamp", "x", "min", "max", "propagate_nan") or {}
    dtype = operands.dtype_of(given.get("x"))
    if dtype is None or not dtype.is_int() or not {"min", "max"} <= given.keys():
        return NotImplemented
    return site.call(tl.minimum, site.call(tl.maximum, given["x"], given["min"]), given["max"])
