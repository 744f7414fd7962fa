"""The dialect of Triton 3.9 and later, in which extrema and comparisons no longer widen."""

from __future__ import annotations

from tritoncompat._install.polyfills.entry import Sample
from tritoncompat._install.polyfills.rules import axes, constants, division, literals, widening
from tritoncompat._install.polyfills.rules.dialect import RULES_OF_3_9, dialect

polyfill = dialect(
    RULES_OF_3_9,
    "A kernel that compiles only by the rules of Triton 3.9 gets all of them. That cures "
    "`half = tl.maximum(half, 0.0)` in a loop or a branch, and `tl.dot(tl.maximum(half, 0.0), half)`.",
    [
        literals.weak_in_arithmetic,
        literals.weak_in_functions,
        widening.narrow_bf16_sums,
        widening.narrow_bf16_extrema,
        widening.wide_integer_sums,
        widening.wide_integer_products,
        widening.bools_load_as_bools,
        division.truncated_remainders,
        division.wide_quotients,
        constants.short_circuits,
        constants.constant_extrema,
        axes.softmax_takes_axis,
        axes.ravel_keeps_order,
    ],
    [
        # 0.0999755859375 is the fp16 that is nearest to 0.1, so it is less than that only in fp32.
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 4)
                half = tl.load(x_ptr + offsets)
                if tl.program_id(0) == 0:
                    half = tl.maximum(half, 0.0)
                tl.store(out_ptr + offsets, half)
                tl.store(out_ptr + 4 + offsets, tl.where(half < 0.1, 1.0, 0.0))
            """,
            given=[-2.0, 0.0625, 0.0999755859375, 3.0],
            expected=[0.0, 0.0625, 0.0999755859375, 3.0, 1.0, 1.0, 0.0, 0.0],
            given_type="fp16",
            interpreted=False,
        ),
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 4)
                x = tl.load(x_ptr + offsets)
                for _ in range(2):
                    x = tl.cumsum(tl.clamp(x * 2, -1.0, 4.0), 0)
                tl.store(out_ptr + offsets, x)
            """,
            given=[-2.0, 0.25, 1.0, 3.0],
            expected=[-1.0, -2.0, 1.0, 5.0],
            given_type="bf16",
            interpreted=False,
        ),
    ],
)
