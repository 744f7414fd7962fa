"""The dialect of Triton 3.2, which has the new rule for literals and the old ones for all else."""

from __future__ import annotations

import math

from tritoncompat._install.polyfills.entry import Sample
from tritoncompat._install.polyfills.rules import constants, division, literals, widening
from tritoncompat._install.polyfills.rules.dialect import RULES_OF_3_2, dialect

polyfill = dialect(
    RULES_OF_3_2,
    "A kernel that compiles only by the rules of Triton 3.2 gets all of them. That cures `tl.log(tl.sum(bf16))`, and a "
    "stray comma, as in `pointer = (X + offsets,)`.",
    [
        literals.weak_in_arithmetic,
        literals.typed_in_functions,
        widening.wide_bf16_sums,
        widening.wide_bf16_extrema,
        widening.signed_integer_sums,
        widening.bools_load_as_bools,
        division.floored_remainders,
        division.narrow_quotients,
        constants.full_evaluation,
        constants.tensor_extrema,
        constants.tensor_results,
        constants.stray_commas,
    ],
    [
        # The branch needs the new rule for literals, and the logarithm the old one for sums.
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                x = tl.load(x_ptr + tl.arange(0, 4))
                if tl.program_id(0) == 0:
                    x = x * 0.5
                tl.store(out_ptr, tl.log(tl.sum(x, 0)))
            """,
            given=[512.0, 1.0, 0.5, 0.25],
            expected=[math.log(256.875)],
            given_type="bf16",
            tolerance=1e-5,
            interpreted=False,
        ),
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 4)
                pointers = (x_ptr + offsets,)
                tl.store(out_ptr + offsets, tl.load(pointers) % 4.0)
            """,
            given=[-7.0, -1.0, 2.0, 5.0],
            expected=[1.0, 3.0, 2.0, 1.0],
            interpreted=False,
        ),
    ],
)
