"""`libdevice.fma`, on a Triton that has only `tl.fma`."""

from __future__ import annotations

import sys
from contextlib import ExitStack

import triton.language as tl

from tritoncompat._install.polyfills import names
from tritoncompat._install.polyfills.entries import _libdevice
from tritoncompat._install.polyfills.entry import Polyfill, Rename, Sample
from tritoncompat._install.polyfills.site import Site

_NAMES = ("fma", "fma_rn")
_VENDORS = ("triton.language.extra.cuda.libdevice", "triton.language.extra.hip.libdevice")
_DOTTED_NAMES = [f"{module}.{name}" for module in (_libdevice.PORTABLE, *_VENDORS) for name in _NAMES]

_SAMPLE = Sample(
    """
    from triton.language.extra import libdevice
    from triton.language.extra.libdevice import fma

    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        x = tl.load(x_ptr + offsets)
        tl.store(out_ptr + offsets, libdevice.fma(x, x, fma(x, x, x)))
    """,
    given=[1, 2, 3, 4],
    expected=[3, 10, 21, 36],
)

polyfill = Polyfill(
    name="libdevice-fma",
    summary="libdevice has `fma` and `fma_rn`, which are `tl.fma`.",
    # Triton has loaded its vendors' modules, but not the portable one.
    needed=lambda: any("fma" not in vars(sys.modules[module]) for module in _VENDORS if module in sys.modules),
    samples=[_SAMPLE],
    rewrites=[Rename(name, "triton.language.fma") for name in _DOTTED_NAMES],
    supplies=_DOTTED_NAMES,
    symptoms=[r"cannot import name 'fma(_rn)?' from 'triton\.language\.extra\."],
)


@polyfill.on_missing_attribute
def find_fma(site: Site, owner: object, name: str) -> object:
    return tl.fma if name in _NAMES and _libdevice.is_libdevice(_libdevice.module_name(owner)) else NotImplemented


@polyfill.on_install
def supply_imports(undo: ExitStack) -> None:
    for module in (_libdevice.PORTABLE, *_VENDORS):
        for name in _NAMES:
            names.supply(undo, polyfill, module, name, lambda: tl.fma)
