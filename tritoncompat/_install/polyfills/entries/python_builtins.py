"""`hasattr`, which kernels have from 3.4, and `bool`, which came after 3.9."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Site
from tritoncompat._shim.language.builtin import plain

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        x = tl.load(x_ptr)
        if hasattr(x, "dtype"):
            x += 10
        if hasattr(tl, "of_no_release"):
            x += 100
        if bool(4):
            x += 1000
        tl.store(out_ptr, x)
    """,
    given=[1],
    expected=[1011],
)

polyfill = Polyfill(
    name="python-builtins",
    summary="A kernel may call `hasattr`, and `bool` of a constexpr. `hasattr` does not see the names that we supply.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=NEWER_RULES,
)


def _hasattr(owner: object, name: object) -> object:
    return tl.constexpr(hasattr(plain(owner), plain(name)))


def _bool(value: object = False) -> object:
    if isinstance(value, tl.tensor):
        raise TypeError("bool() takes only a constexpr. For a tensor, write `x != 0`.")
    return tl.constexpr(bool(plain(value)))


@polyfill.on_missing_name
def supply(site: Site, name: str) -> object:
    if name in site.generator.gscope:
        return NotImplemented
    return {"hasattr": _hasattr, "bool": _bool}.get(name, NotImplemented)
