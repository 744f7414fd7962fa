"""`tl.advance(pointer, offsets)` as a statement, which has never moved the pointer."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language import block_pointers

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        source = tl.make_block_ptr(x_ptr, [8], [1], [0], [4], [0])
        tl.advance(source, [4])
        tl.store(out_ptr + tl.arange(0, 4), tl.load(source))
    """,
    given=[1, 2, 3, 4, 5, 6, 7, 8],
    expected=[1, 2, 3, 4],
    interpreted=False,
)

polyfill = Polyfill(
    name="unused-advance",
    summary="A `tl.advance` whose result is not used compiles, and does nothing.",
    needed=lambda: block_pointers.ARE_TRITONS and probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
)


@polyfill.on_failed_call
def do_nothing(site: Site, call: Call, error: Exception) -> object:
    if site.generator is None or not getattr(site.generator.cur_node, "_is_unused", False):
        return NotImplemented
    return None if call.function is vars(tl).get("advance", NotImplemented) else NotImplemented
