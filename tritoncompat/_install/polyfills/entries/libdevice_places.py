"""libdevice as a dotted name in a kernel, and in the interpreter."""

from __future__ import annotations

import math

from tritoncompat._install.polyfills import probes
from tritoncompat._install.polyfills.entries import _libdevice
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._triton import backends

_GIVEN = [-1.5, 0.25, 0.5, 2.5]

_DOTTED = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        x = tl.load(x_ptr + offsets)
        tl.store(out_ptr + offsets, tl.extra.libdevice.tanh(x))
    """,
    given=_GIVEN,
    expected=[math.tanh(x) for x in _GIVEN],
    tolerance=1e-5,
)

polyfill = Polyfill(
    name="libdevice",
    summary=(
        "`tl.extra.libdevice.tanh(x)` works as a dotted name, with no import. libdevice's common functions work in the "
        "interpreter too, which has none on any release."
    ),
    needed=lambda: backends.is_interpreting() or probes.refuses(_DOTTED),
    samples=[_DOTTED],
)


@polyfill.on_missing_attribute
def find_libdevice(site: Site, owner: object, name: str) -> object:
    if _libdevice.module_name(owner) == "triton.language.extra" and name == "libdevice":
        return _libdevice.module_for(site)
    return NotImplemented


@polyfill.on_call
def call_the_vendors(site: Site, call: Call) -> object:
    """From 3.2 the portable functions are stubs that return None, and the compiler replaces only some of them."""
    module = str(getattr(call.function, "__module__", ""))
    is_stub = module == _libdevice.PORTABLE and not getattr(call.function, "__triton_builtin__", False)
    if not (is_stub or (site.generator is None and _libdevice.is_libdevice(module))):
        return NotImplemented
    function = site.attribute(_libdevice.module_for(site), call.function.__name__)
    return site.call(function, *call.args, **call.kwargs)
