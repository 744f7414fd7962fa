"""The arguments that `tl.dot` had in 2.1."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entries import _matrices
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import has_type
from tritoncompat._install.polyfills.rules.dialect import RULES_OF_3_1
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import plain

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        places = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        x = tl.load(x_ptr + places)
        # TF32 has too few digits for 4097.
        tl.store(out_ptr + places, tl.dot(x * 4097, x, False))
    """,
    given=_matrices.SQUARE,
    expected=[value * 4097 for value in _matrices.SQUARED],
)

polyfill = Polyfill(
    name="dot-arguments",
    summary=(
        "A bool in the third place of `tl.dot` is `allow_tf32`, and `out_dtype` may follow it. With bf16 or fp32 "
        "operands, `out_dtype=tl.bfloat16` is accepted and the result is fp32, as it was in 2.1."
    ),
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[
        _SAMPLE,
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                places = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
                x = tl.load(x_ptr + places)
                tl.store(out_ptr + places, tl.dot((x * 7).to(tl.bfloat16), x, out_dtype=tl.bfloat16))
            """,
            given=_matrices.SQUARE,
            expected=[value * 7 for value in _matrices.SQUARED],
            given_type="bf16",
            interpreted=False,
        ),
    ],
    implies=[RULES_OF_3_1],
)


@polyfill.on_failed_call
def name_the_flag(site: Site, call: Call, error: Exception) -> object:
    given = operands.arguments(call, "dot", "input", "other", "allow_tf32", "out_dtype")
    if given is None or len(call.args) < 3 or not isinstance(plain(call.args[2]), bool):
        return NotImplemented
    return site.call(tl.dot, **given)


@polyfill.on_failed_call
def ignore_bfloat16(site: Site, call: Call, error: Exception) -> object:
    """For fp16 operands 2.1 made invalid code of it, so there the error stays."""
    given = operands.arguments(call, "dot", "input", "other")
    if given is None or "acc" in given or plain(given.pop("out_dtype", None)) is not tl.bfloat16:
        return NotImplemented
    return site.call(tl.dot, **given) if has_type(given.get("input"), tl.bfloat16, tl.float32) else NotImplemented
