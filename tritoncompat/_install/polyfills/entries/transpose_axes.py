"""`tl.trans` of a batch of matrices, which came in 3.6, and with its axes in a tuple, which came in 3.3."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import shape_of, stock
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import plain

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 8)
        batch = tl.reshape(tl.load(x_ptr + offsets), [2, 2, 2])
        tl.store(out_ptr + offsets, tl.reshape(tl.trans(batch), [8]))
        tl.store(out_ptr + 8 + offsets, tl.reshape(tl.trans(batch, (1, 0, 2)), [8]))
    """,
    given=range(8),
    expected=[0, 2, 1, 3, 4, 6, 5, 7, 0, 1, 4, 5, 2, 3, 6, 7],
)

polyfill = Polyfill(
    name="transpose-axes",
    summary="`tl.trans` with no axes swaps the last two, whatever the rank. The axes may also come as one tuple.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=NEWER_RULES,
)


@polyfill.on_failed_call
def spell_out_axes(site: Site, call: Call, error: Exception) -> object:
    if not operands.is_call_of(call, "trans") or call.kwargs or not operands.positional(call):
        return NotImplemented
    block, *axes = operands.positional(call)
    if len(axes) == 1 and operands.is_sequence(plain(axes[0])):
        return stock(site, tl.permute, block, *plain(axes[0]))
    if not axes and isinstance(block, tl.tensor) and (rank := len(shape_of(block))) > 2:
        return stock(site, tl.permute, block, *range(rank - 2), rank - 1, rank - 2)
    return NotImplemented
