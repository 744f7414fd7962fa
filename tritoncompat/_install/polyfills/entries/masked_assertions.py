"""`tl.device_assert` with a mask, which came in 3.5."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import operands
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import cast, stock
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._triton.rebinding import parameters

polyfill = Polyfill(
    name="masked-assertions",
    summary="`tl.device_assert` takes a `mask`, and checks only the elements for which it is true.",
    needed=lambda: "mask" not in parameters(tl.core.device_assert),
    samples=[
        Sample(
            """
            @triton.jit(debug=True)
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 4)
                x = tl.load(x_ptr + offsets)
                tl.device_assert(x > 0, "not positive", mask=offsets < 3)
                tl.store(out_ptr + offsets, x + 1)

            def launch(x, out):
                kernel[(1,)](x, out)  # only a launch turns the debug mode on, without which 3.1 skips the call
            """,
            given=[1, 2, 3, -4],
            expected=[2, 3, 4, -3],
            interpreted=False,  # old interpreters take the truth of a whole block
        )
    ],
    supplies=["triton.language.device_assert(mask)"],
    implies=NEWER_RULES,
)


@polyfill.on_call
def pass_masked_elements(site: Site, call: Call) -> object:
    given = operands.arguments(call, "device_assert", "cond", "msg", "mask")
    if given is None or not ("mask" in call.kwargs or len(call.args) == 3):
        return NotImplemented
    if "mask" in given:
        given["cond"] = stock(site, tl.where, given.pop("mask"), cast(site, given["cond"], tl.int1), True)
    return site.call(tl.device_assert, **given)
