"""libdevice at each of its places since 3.0, and its functions that came and went."""

from __future__ import annotations

import importlib.util
import math
from contextlib import ExitStack

import triton.language as tl

from tritoncompat._install.polyfills import names
from tritoncompat._install.polyfills.entries import _libdevice
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.site import Call, Site

_GIVEN = [-1.5, 0.25, 0.5, 2.5]
_FUSED = ("fma", "fma_rn")

_DOTTED = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        x = tl.load(x_ptr + offsets)
        tl.store(out_ptr + offsets, tl.extra.libdevice.tanh(x) + tl.extra.libdevice.fma(x, x, x))
    """,
    given=_GIVEN,
    expected=[math.tanh(x) + x * x + x for x in _GIVEN],
    tolerance=1e-5,
)

polyfill = Polyfill(
    name="libdevice",
    summary=(
        "`tl.extra.libdevice.tanh(x)` works as a dotted name, with no import, and libdevice has `fma`. Its common "
        "functions work in the interpreter too."
    ),
    # No release's interpreter has libdevice, and none has the dotted name until something has imported it.
    needed=lambda: importlib.util.find_spec(_libdevice.PORTABLE) is not None,
    samples=[_DOTTED],
    supplies=[f"{_libdevice.PORTABLE}.{name}" for name in _FUSED],
)


@polyfill.on_missing_attribute
def find_libdevice(site: Site, owner: object, name: str) -> object:
    module = _libdevice.module_name(owner)
    if module == "triton.language.extra" and name == "libdevice":
        return _libdevice.module_for(site)
    if _is_libdevice(module) and name in _FUSED:
        return tl.fma
    return NotImplemented


@polyfill.on_call
def call_the_vendors(site: Site, call: Call) -> object:
    """From 3.2 the portable functions are stubs that return None, and the compiler replaces only some of them."""
    module = str(getattr(call.function, "__module__", ""))
    is_stub = module == _libdevice.PORTABLE and not getattr(call.function, "__triton_builtin__", False)
    if not (is_stub or (site.generator is None and _is_libdevice(module))):
        return NotImplemented
    function = site.attribute(_libdevice.module_for(site), call.function.__name__)
    return site.call(function, *call.args, **call.kwargs)


@polyfill.on_install
def supply_imports(undo: ExitStack) -> None:
    for module in (_libdevice.PORTABLE, "triton.language.extra.cuda.libdevice", "triton.language.extra.hip.libdevice"):
        names.supply_many(undo, polyfill, module, lambda name: tl.fma if name in _FUSED else NotImplemented)


def _is_libdevice(module: str) -> bool:
    return module.startswith("triton.language.extra.") and module.endswith(".libdevice")
