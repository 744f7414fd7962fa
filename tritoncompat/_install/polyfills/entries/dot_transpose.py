"""`tl.dot(a, b, trans_b=True)`, from before 2.1."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import operands
from tritoncompat._install.polyfills.entries import _matrices
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import stock
from tritoncompat._install.polyfills.rules.dialect import RULES_OF_3_1
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import plain
from tritoncompat._triton.rebinding import parameters

_TRANSPOSED = _matrices.transposed(_matrices.SQUARE, 16)

polyfill = Polyfill(
    name="dot-transpose",
    summary="`tl.dot` takes `trans_a` and `trans_b`, and transposes that operand.",
    needed=lambda: "trans_b" not in parameters(tl.core.dot),
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                places = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
                x = tl.load(x_ptr + places)
                tl.store(out_ptr + places, tl.dot(x, x, trans_b=True))
                tl.store(out_ptr + 256 + places, tl.dot(x, x, trans_a=True, trans_b=False))
            """,
            given=_matrices.SQUARE,
            expected=[
                *_matrices.product(_matrices.SQUARE, _TRANSPOSED, 16),
                *_matrices.product(_TRANSPOSED, _matrices.SQUARE, 16),
            ],
            given_type="fp16",
        )
    ],
    supplies=["triton.language.dot(trans_a)", "triton.language.dot(trans_b)"],
    implies=[RULES_OF_3_1],
)


@polyfill.on_failed_call
def transpose(site: Site, call: Call, error: Exception) -> object:
    given = operands.arguments(call, "dot", "input", "other")
    if given is None or given.keys().isdisjoint(["trans_a", "trans_b"]):
        return NotImplemented
    for flag, operand in (("trans_a", "input"), ("trans_b", "other")):
        if plain(given.pop(flag, False)):
            given[operand] = stock(site, tl.trans, given[operand])
    return site.call(tl.dot, **given)
