"""The cache modifiers `.cv` and `.cs` of `tl.load`, and a mask that is wider than the pointer."""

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
        rows, columns = tl.arange(0, 2)[:, None], tl.arange(0, 2)[None, :]
        lower = tl.load(x_ptr + columns, mask=columns <= rows, other=-1.0)
        first = tl.load(x_ptr, cache_modifier=".cs")
        second = tl.load(x_ptr + 1, cache_modifier=".cv")
        tl.store(out_ptr + rows * 2 + columns, lower + first * 10 + second * 100)
    """,
    given=[1, 2],
    expected=[211, 209, 211, 212],
)

polyfill = Polyfill(
    name="load-options",
    summary=(
        "`tl.load` broadcasts a block of pointers to its mask. The cache modifier `.cs`, which is a hint, is left out, "
        "and `.cv` becomes a volatile load, which also fetches anew."
    ),
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=NEWER_RULES,
)


@polyfill.on_failed_call
def replace_cache_modifier(site: Site, call: Call, error: Exception) -> object:
    given = operands.arguments(call, "load", "pointer", "mask", "other") or {}
    modifier = plain(given.pop("cache_modifier", None))
    if modifier not in (".cs", ".cv") or modifier not in str(error):
        return NotImplemented
    if modifier == ".cv":
        given["volatile"] = True
    return site.call(tl.load, **given)


@polyfill.on_failed_call
def broadcast_pointers(site: Site, call: Call, error: Exception) -> object:
    given = operands.arguments(call, "load", "pointer", "mask", "other") or {}
    pointers = given.get("pointer")
    if not isinstance(pointers, tl.tensor) or not pointers.type.is_block():
        return NotImplemented
    for name in ("mask", "other"):
        if isinstance(given.get(name), tl.tensor):
            pointers, _ = stock(site, tl.broadcast, pointers, given[name])
    if shape_of(pointers) == shape_of(given["pointer"]):
        return NotImplemented
    return site.call(tl.load, **given | {"pointer": pointers})
