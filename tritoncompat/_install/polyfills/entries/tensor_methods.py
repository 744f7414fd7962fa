"""`x.sum()` and the other methods that stand for a jitted function, which compile only from 3.4."""

from __future__ import annotations

import triton.language as tl
from triton.runtime.jit import JITFunction

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        x = tl.load(x_ptr + offsets)
        tl.store(out_ptr + offsets, x.cumsum(0) * x.max(axis=0) + x.sum())
    """,
    given=[1, 2, 3, 4],
    expected=[14, 22, 34, 50],
)

polyfill = Polyfill(
    name="tensor-methods",
    summary="`x.sum()`, `x.max()`, `x.sigmoid()` and their like call the function of that name.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=NEWER_RULES,
)


@polyfill.on_failed_call
def call_function(site: Site, call: Call, error: Exception) -> object:
    method = getattr(call.function, "__func__", None)
    if isinstance(method, JITFunction) or not isinstance(getattr(call.function, "__self__", None), tl.tensor):
        return NotImplemented
    for name, member in vars(tl.tensor).items():
        if member is method and isinstance(function := vars(tl).get(name), JITFunction):
            return site.call(function, *operands.positional(call), **call.kwargs)
    return NotImplemented
