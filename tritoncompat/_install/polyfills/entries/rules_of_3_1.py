"""The dialect of Triton 2.1 to 3.1, in which a literal widens the tensor beside it."""

from __future__ import annotations

import math

from tritoncompat._install.polyfills.entry import Sample
from tritoncompat._install.polyfills.rules import constants, division, literals, widening
from tritoncompat._install.polyfills.rules.dialect import RULES_OF_3_1, dialect

_PACKED = [-128, -1, 0, 19, 127, -77, 35, 8]
_FLOATS = [-7.0, -0.5, 0.0, 1.0, 2.5, 4.0, 7.0, 100.0]
_WORDS = [-(2**31), -1, 0, 1, 2**31 - 1, 12345, -54321, 7]

polyfill = dialect(
    RULES_OF_3_1,
    "A kernel that compiles only by the rules of Triton 3.1 gets all of them. That cures a literal outside a type's "
    "range, as in `word & 0xFFFFFFFF` or `byte * -1`, and a function that needs the wider type, as in "
    "`tl.exp(half * 0.5)`.",
    [
        literals.typed_in_arithmetic,
        literals.typed_in_functions,
        widening.wide_bf16_sums,
        widening.wide_bf16_extrema,
        widening.signed_integer_sums,
        widening.bools_load_as_bytes,
        division.floored_remainders,
        division.narrow_quotients,
        constants.full_evaluation,
        constants.tensor_extrema,
        constants.tensor_results,
        constants.stray_commas,
    ],
    [
        # Only the last product raises. The other two compile on every release, and would wrap around.
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 8)
                signed = tl.load(x_ptr + offsets)
                byte = signed.to(tl.uint8)
                tl.store(out_ptr + offsets, (byte & 15) - 8)
                tl.store(out_ptr + 8 + offsets, signed & 0xFF)
                tl.store(out_ptr + 16 + offsets, tl.where(signed > 0, byte * -1, 300))
            """,
            given=_PACKED,
            expected=[
                *(value % 16 - 8 for value in _PACKED),
                *(value % 256 for value in _PACKED),
                *(-value if value > 0 else 300 for value in _PACKED),
            ],
            given_type="i8",
            expected_type="i32",
        ),
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 8)
                word = tl.load(x_ptr + offsets)
                tl.store(out_ptr + offsets, word & 0xFFFFFFFF)
                tl.store(out_ptr + 8 + offsets, word * 2654435761)
                tl.store(out_ptr + 16 + offsets, word + 2**40)
                tl.store(out_ptr + 24 + offsets, word.to(tl.uint32) * -1)
            """,
            given=_WORDS,
            expected=[
                *(value % 2**32 for value in _WORDS),
                *(value * 2654435761 % 2**32 for value in _WORDS),
                *(value + 2**40 for value in _WORDS),
                *(-value % 2**32 for value in _WORDS),
            ],
            given_type="i32",
            expected_type="i64",
        ),
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 8)
                half = tl.load(x_ptr + offsets)
                tl.store(out_ptr + offsets, tl.exp(half * 0.125))
                tl.store(out_ptr + 8 + offsets, half * 1000.0)
                tl.store(out_ptr + 16 + offsets, half % 4.0)
            """,
            given=_FLOATS,
            expected=[
                *(math.exp(value / 8) for value in _FLOATS),
                *(value * 1000 for value in _FLOATS),
                *(value % 4 for value in _FLOATS),
            ],
            given_type="fp16",
            tolerance=1e-5,
        ),
        Sample(
            """
            from tritoncompat.language import libdevice

            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 4)
                exponent = tl.load(x_ptr + offsets)
                tl.store(out_ptr + offsets, libdevice.pow(2.0, exponent.to(tl.int16) - 127))
            """,
            given=[124, 127, 128, 137],
            expected=[0.125, 1.0, 2.0, 1024.0],
            given_type="i32",
            tolerance=1e-6,
            interpreted=False,
        ),
    ],
)
