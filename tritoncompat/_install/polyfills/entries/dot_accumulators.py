"""`tl.dot` takes its result's type from the accumulator, as it does from 3.8."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entries import _matrices
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import has_type
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        places = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        x = tl.load(x_ptr + places)
        tl.store(out_ptr + places, tl.dot(x, x, x))
    """,
    given=_matrices.SQUARE,
    expected=[product + value for product, value in zip(_matrices.SQUARED, _matrices.SQUARE, strict=True)],
    given_type="fp16",
)

polyfill = Polyfill(
    name="dot-accumulators",
    summary="`tl.dot` with an fp16, int32 or fp64 accumulator needs no `out_dtype`.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=NEWER_RULES,
)


@polyfill.on_failed_call
def give_accumulators_type(site: Site, call: Call, error: Exception) -> object:
    given = operands.arguments(call, "dot", "input", "other", "acc", "input_precision", "allow_tf32")
    if given is None or "out_dtype" in given:
        return NotImplemented
    block, accumulator = given.get("input"), given.get("acc")
    is_half = has_type(accumulator, tl.float16) and not has_type(block, tl.bfloat16, tl.float32, tl.float64, tl.int8)
    is_integer = has_type(accumulator, tl.int32) and has_type(block, tl.int8)
    is_double = has_type(accumulator, tl.float64) and has_type(block, tl.float64)
    if not (is_half or is_integer or is_double):
        return NotImplemented
    return site.call(tl.dot, **given, out_dtype=operands.dtype_of(accumulator))
