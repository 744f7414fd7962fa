"""The three signatures that `tl.softmax` has had."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import operands, softmax
from tritoncompat._install.polyfills.entries._softmax_samples import SCORES, by_rows
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import EARLIER_RULES, NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._triton.rebinding import parameters

polyfill = Polyfill(
    name="softmax-arguments",
    summary=(
        "`tl.softmax` takes `dim` and `keep_dims`, also by position. In `tl.softmax(vector, True)` the bool is "
        "`ieee_rounding`."
    ),
    needed=lambda: True,  # no release takes all three
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 16)
                tl.store(out_ptr + offsets, tl.softmax(tl.load(x_ptr + offsets), True))
            """,
            given=SCORES,
            expected=by_rows(SCORES, 16),
            tolerance=1e-5,
        ),
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                places = tl.arange(0, 2)[:, None] * 8 + tl.arange(0, 8)[None, :]
                tl.store(out_ptr + places, tl.softmax(tl.load(x_ptr + places), 1, True))
            """,
            given=SCORES,
            expected=by_rows(SCORES, 8),
            tolerance=1e-5,
        ),
    ],
    supplies=["triton.language.softmax(dim)", "triton.language.softmax(keep_dims)"],
    implies=EARLIER_RULES if "dim" in parameters(tl.softmax.fn) else NEWER_RULES,
)


@polyfill.on_failed_call
def take_any_signature(site: Site, call: Call, error: Exception) -> object:
    given = softmax.arguments(call)
    if given is None or not given.keys() & {"dim", "keep_dims"}:
        return NotImplemented
    if len(operands.positional(call)) == 2 and isinstance(given.get("dim"), bool) and len(given) == 2:
        return softmax.compute(site, given["x"], ieee_rounding=given["dim"])
    return softmax.compute(site, **given)
