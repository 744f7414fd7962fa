"""`tl.pointer_type(dtype, 1)`. From 3.9 an address space has a name, and no number."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import EARLIER_RULES
from tritoncompat._install.polyfills.site import Call, Site

_GLOBAL_MEMORY = 1

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 2)
        words = x_ptr.to(tl.pointer_type(tl.int32, 1))
        tl.store(out_ptr + offsets, tl.load(words + offsets))
    """,
    given=[1.0, -2.0],
    expected=[0x3F800000, -0x40000000],
    expected_type="i32",
)

polyfill = Polyfill(
    name="address-spaces",
    summary="`tl.pointer_type(dtype, 1)` is a pointer to global memory.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=EARLIER_RULES,
)


@polyfill.on_call
def drop_number(site: Site, call: Call) -> object:
    """Triton takes the number here, and fails only when the type is used."""
    given = operands.arguments(call, "pointer_type", "element_ty", "address_space", "const")
    if given is None or operands.literal(given.pop("address_space", None)) != _GLOBAL_MEMORY:
        return NotImplemented
    return site.call(tl.pointer_type, **given)
