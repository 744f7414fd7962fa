"""Rounding functions that AMD's libdevice has gained, and that its library of bitcode has always had."""

from __future__ import annotations

import sys

import triton.language as tl

from tritoncompat._install.polyfills.entries import _libdevice
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import builtin

_AMD = "triton.language.extra.hip.libdevice"
_NAMES = ("rint", "round")

_SAMPLE = Sample(
    """
    from triton.language.extra import libdevice

    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        x = tl.load(x_ptr + offsets)
        tl.store(out_ptr + offsets, libdevice.round(x) * 10 + libdevice.rint(x))
    """,
    given=[0.5, 1.5, 2.5, -0.75],
    expected=[10, 22, 32, -11],
)

polyfill = Polyfill(
    name="amd-libdevice",
    summary="`libdevice.round` and `libdevice.rint` work on AMD's GPUs.",
    needed=lambda: _AMD in sys.modules and not all(name in vars(sys.modules[_AMD]) for name in _NAMES),
    samples=[_SAMPLE],
)


@polyfill.on_missing_attribute
def find_function(site: Site, owner: object, name: str) -> object:
    is_libdevice = _libdevice.is_libdevice(_libdevice.module_name(owner))
    return _from_bitcode(name) if is_libdevice and name in _NAMES and _is_for_amd(site) else NotImplemented


@polyfill.on_failed_call
def call_function(site: Site, call: Call, error: Exception) -> object:
    """On 3.0 and 3.1 the portable function exists, and looks for the vendor's only when it is called."""
    name = getattr(call.function, "__name__", "")
    is_portable = getattr(call.function, "__module__", "") == _libdevice.PORTABLE
    if not (is_portable and name in _NAMES and _is_for_amd(site)):
        return NotImplemented
    return site.call(_from_bitcode(name), *call.args, **call.kwargs)


def _is_for_amd(site: Site) -> bool:
    return site.generator is not None and site.generator.builder.options.backend_name == "hip"


def _from_bitcode(name: str) -> object:
    symbols = {(kind,): (f"__ocml_{name}_f{kind.primitive_bitwidth}", kind) for kind in (tl.float32, tl.float64)}

    @builtin
    def function(arg0: tl.tensor, **state: object) -> tl.tensor:
        return tl.core.extern_elementwise("", "", [arg0], symbols, is_pure=True, **state)

    return function
