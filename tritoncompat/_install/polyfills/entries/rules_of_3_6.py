"""The dialect of Triton 3.6 to 3.8."""

from __future__ import annotations

import math

from tritoncompat._install.polyfills.entry import Sample
from tritoncompat._install.polyfills.rules import axes, constants, division, literals, widening
from tritoncompat._install.polyfills.rules.dialect import RULES_OF_3_6, dialect

polyfill = dialect(
    RULES_OF_3_6,
    "A kernel that compiles only by the rules of Triton 3.6 gets all of them. That cures `HAS_BIAS and tl.load(bias)`, "
    "`tl.dot(half * 0.5, half)`, a loaded bool as a mask and `min(M, 64)` as a shape on older releases, and "
    "`tl.exp(tl.maximum(half, 0.0))` on newer ones.",
    [
        literals.weak_in_arithmetic,
        literals.typed_in_functions,
        widening.narrow_bf16_sums,
        widening.wide_bf16_extrema,
        widening.wide_integer_sums,
        widening.bools_load_as_bools,
        division.truncated_remainders,
        division.narrow_quotients,
        constants.short_circuits,
        constants.constant_extrema,
        axes.softmax_takes_axis,
        axes.ravel_keeps_order,
    ],
    [
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, min(4, 64, 16))
                half = tl.load(x_ptr + offsets)
                tl.store(out_ptr + offsets, tl.exp(tl.maximum(half, 0.0)))
                tl.store(out_ptr + 4 + offsets, half % 4.0)
                tl.store(out_ptr + 8 + offsets, half * 0.1)
            """,
            given=[-7.0, 0.0, 1.0, 2.0],
            # The last four are products with the fp16 that is nearest to 0.1, rounded to fp16.
            expected=[
                *(1.0, 1.0, math.e, math.e**2),
                *(-3.0, 0.0, 1.0, 2.0),
                *(-0.69970703125, 0.0, 0.0999755859375, 0.199951171875),
            ],
            given_type="fp16",
            tolerance=1e-6,
            interpreted=False,
        ),
        Sample(
            """
            @triton.jit
            def add_bias(x, bias_ptr, HAS_BIAS: tl.constexpr):
                if HAS_BIAS and tl.program_id(0) == 0:
                    x += tl.load(bias_ptr)
                return x

            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 4)
                is_set = tl.load(x_ptr.to(tl.pointer_type(tl.int1)) + offsets)
                bytes = tl.load(x_ptr + offsets, mask=is_set, other=100)
                tl.store(out_ptr + offsets, add_bias(bytes, None, False))
                tl.store(out_ptr + 4, tl.sum(bytes, 0))
            """,
            given=[0, 1, 0, 0],
            expected=[100, 1, 100, 100, 301],
            given_type="i8",
            expected_type="i32",
            interpreted=False,
        ),
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                total = tl.zeros([2], tl.bfloat16)
                places = tl.arange(0, 2)[:, None] * 2 + tl.arange(0, 2)[None, :]
                for _ in range(2):
                    total += tl.sum(tl.load(x_ptr + places), 1) * 0.5
                tl.store(out_ptr + tl.arange(0, 2), total)
            """,
            given=[1.0, 2.0, 4.0, 8.0],
            expected=[3.0, 12.0],
            given_type="bf16",
            interpreted=False,
        ),
    ],
)
