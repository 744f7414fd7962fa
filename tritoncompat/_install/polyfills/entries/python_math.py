"""`math.log(2.0)` in a kernel, which works from 3.6."""

from __future__ import annotations

import math

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site

_SAMPLE = Sample(
    """
    import math

    @triton.jit
    def kernel(x_ptr, out_ptr):
        SCALE: tl.constexpr = math.log(2.0) * math.sqrt(6.25)
        tl.store(out_ptr, tl.load(x_ptr) * SCALE)
    """,
    given=[4],
    expected=[6.931471805599453],
    tolerance=1e-6,
)

polyfill = Polyfill(
    name="python-math",
    summary="A function of Python's `math` takes constexpr floats, and gives a constexpr.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=NEWER_RULES,
)


@polyfill.on_failed_call
def unwrap_arguments(site: Site, call: Call, error: Exception) -> object:
    if getattr(call.function, "__self__", None) is not math or call.kwargs:
        return NotImplemented
    numbers = [operands.literal(argument) for argument in call.args]
    return NotImplemented if None in numbers else tl.constexpr(call.function(*numbers))
