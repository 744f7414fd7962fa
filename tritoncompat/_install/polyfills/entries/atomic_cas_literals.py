"""`tl.atomic_cas(int64_ptr, 0, 1)`, whose int32 literals 3.5 to 3.9 refuse."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import cast
from tritoncompat._install.polyfills.site import Call, Site

# The branch makes every release raise that leaves the literals int32. Otherwise some fail only in the verifier, which
# prints the whole kernel. The type is not int64, for which 3.1 makes invalid PTX of any scalar compare-and-swap.
_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        tl.store(out_ptr, tl.load(x_ptr))
        tl.debug_barrier()
        old = tl.full([], 0, tl.float32)
        if tl.program_id(0) == 0:
            old = tl.atomic_cas(out_ptr, -5, 7)
        tl.store(out_ptr + 1, old)
    """,
    given=[-5],
    expected=[7, -5],
    interpreted=False,  # there nothing checks the types, so nothing raises
)

polyfill = Polyfill(
    name="atomic-cas-literals",
    summary="A literal that is given to `tl.atomic_cas` takes the type that the pointer points to.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
)


@polyfill.on_call
def convert_literals(site: Site, call: Call) -> object:
    given = operands.arguments(call, "atomic_cas", "pointer", "cmp", "val", "sem", "scope") or {}
    pointer = operands.dtype_of(given.get("pointer"))
    if pointer is None or not pointer.is_ptr():
        return NotImplemented
    dtype = pointer.element_ty
    numbers = {name: number for name in ("cmp", "val") if (number := operands.literal(given.get(name))) is not None}
    if all(operands.own_type(number) == dtype for number in numbers.values()):
        return NotImplemented
    return site.call(tl.atomic_cas, **given | {name: cast(site, number, dtype) for name, number in numbers.items()})
