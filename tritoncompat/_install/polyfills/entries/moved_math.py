"""Math functions at the places that they had before 3.0: `tl.math.tanh`, `tl.libdevice.llrint`, `tl.core.exp`."""

from __future__ import annotations

import math
import types
from contextlib import ExitStack

import triton.language as tl

from tritoncompat._install.polyfills import names
from tritoncompat._install.polyfills.entries import _libdevice
from tritoncompat._install.polyfills.entry import Polyfill, Rename, Sample
from tritoncompat._install.polyfills.site import Site

_MATH = "triton.language.math"
_OLD_LIBDEVICE = "triton.language.libdevice"

_NOW_IN_LANGUAGE = {"max": "maximum", "min": "minimum"}
"""The functions of the old libdevice that `triton.language` has under another name."""

_MOVED_BETWEEN_FILES = {
    "triton.language.core": (
        *("abs", "argmax", "argmin", "cos", "cumprod", "cumsum", "exp", "fdiv", "log", "max", "min", "sin", "sqrt"),
        *("sum", "umulhi", "xor_sum"),
    ),
    "triton.language.standard": ("maximum", "minimum"),
}
"""Functions of `triton.language`, by a module that used to define them."""

_GIVEN = [-1.5, 0.25, 0.5, 2.5]

_DOTTED = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        x = tl.load(x_ptr + offsets)
        tl.store(out_ptr + offsets, tl.math.max(tl.math.tanh(x), 0.0) + tl.libdevice.llrint(x) + tl.core.exp(x))
    """,
    given=_GIVEN,
    expected=[max(math.tanh(x), 0) + round(x) + math.exp(x) for x in _GIVEN],
    tolerance=1e-5,
)

_IMPORTED = Sample(
    """
    import triton.language.libdevice as old_libdevice
    from triton.language.math import pow, tanh

    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        x = tl.load(x_ptr + offsets)
        tl.store(out_ptr + offsets, tanh(x) + pow(x, x * 0 + 2) + old_libdevice.atan(x))
    """,
    given=_GIVEN,
    expected=[math.tanh(x) + x**2 + math.atan(x) for x in _GIVEN],
    tolerance=1e-5,
)

polyfill = Polyfill(
    name="moved-math",
    summary=(
        "`tl.math` has all of libdevice's functions, with `max` and `min`, and `tl.libdevice` is there. Both can be "
        "imported from. A function that AMD's libdevice lacks is still missing on AMD."
    ),
    needed=lambda: "tanh" not in vars(tl.math),
    samples=[_DOTTED, _IMPORTED],
    rewrites=[
        Rename(_OLD_LIBDEVICE, "tritoncompat.language.libdevice"),
        *(Rename(f"{place}.*", "tritoncompat.language.libdevice.*") for place in (_MATH, _OLD_LIBDEVICE)),
        *(
            Rename(f"{place}.{old}", f"triton.language.{new}")
            for place in (_MATH, _OLD_LIBDEVICE)
            for old, new in _NOW_IN_LANGUAGE.items()
        ),
        *(
            Rename(f"{module}.{name}", f"triton.language.{name}")
            for module, moved in _MOVED_BETWEEN_FILES.items()
            for name in moved
        ),
    ],
    supplies=[
        f"{_MATH}.*",
        _OLD_LIBDEVICE,
        *(f"{module}.{name}" for module, moved in _MOVED_BETWEEN_FILES.items() for name in moved),
    ],
    symptoms=[
        r"cannot import name '\w+' from 'triton\.language\.math'",
        r"cannot import name 'libdevice' from 'triton\.language'",
        r"No module named 'triton\.language\.libdevice'",
        r"module 'triton\.language' has no attribute 'libdevice'",
    ],
    implies=["rules-of-3.1"],
)

# What `tl.libdevice` is in a kernel. It is empty, so that each of its functions comes to the hook below.
_PLACEHOLDER = types.ModuleType(_OLD_LIBDEVICE)


@polyfill.on_missing_attribute
def find_moved_name(site: Site, owner: object, name: str) -> object:
    module = _libdevice.module_name(owner)
    if owner is tl and name == "libdevice":
        return _PLACEHOLDER
    if name == "uint32_to_uniform_float" and (owner is tl or owner is tl.random):
        return tl.uint_to_uniform_float
    if module in (_MATH, _OLD_LIBDEVICE):
        if name in _NOW_IN_LANGUAGE:
            return getattr(tl, _NOW_IN_LANGUAGE[name])
        return site.attribute(_libdevice.module_for(site), name)
    if name in _MOVED_BETWEEN_FILES.get(module, ()):
        return getattr(tl, name)
    return NotImplemented


@polyfill.on_install
def supply_imports(undo: ExitStack) -> None:
    names.supply_many(undo, polyfill, _MATH, _import_from_math)
    names.supply(undo, polyfill, "triton.language", "libdevice", _libdevice.portable)
    names.supply_module(undo, polyfill, _OLD_LIBDEVICE, _libdevice.PORTABLE)


def _import_from_math(name: str) -> object:
    if name in _NOW_IN_LANGUAGE:
        return getattr(tl, _NOW_IN_LANGUAGE[name])
    function = vars(_libdevice.portable()).get(name, tl.fma if name == "fma_rn" else None)  # main has dropped that one
    return function if callable(function) else NotImplemented
