"""What the entries for plain and for annotated globals share."""

from __future__ import annotations

import inspect
import math
import sys

import triton.language as tl

from tritoncompat._install.polyfills.site import PythonFunction, Site


def value_of(site: Site, name: str) -> object:
    """Return a global in the form that a kernel can use, or `NotImplemented` if no release lets a kernel read it."""
    scope = site.generator.gscope
    if name not in scope or name in site.function.__code__.co_freevars:
        return NotImplemented
    value = scope[name]
    # Any other function that is not jitted would get tensors, and is more likely to lack its decorator by mistake.
    is_from_math = getattr(value, "__self__", None) is math
    return NotImplemented if inspect.isroutine(value) and not is_from_math else as_constant(value)


def as_constant(value: object) -> object:
    """Give a Python value the form that it has when a kernel spells it out. Other objects stay as they are."""
    if value is None or isinstance(value, bool | int | float | str):
        return tl.constexpr(value)
    if isinstance(value, tuple | list) and type(value) in (tuple, list):
        items = [as_constant(item) for item in value]
        return tl.tuple(items) if hasattr(tl, "tuple") else type(value)(items)
    return value


def is_annotated(function: PythonFunction, name: str) -> bool:
    """Say whether the function's module has `name: tl.constexpr`."""
    annotations = function.__globals__.get("__annotations__")
    if annotations is None and function.__module__ in sys.modules:  # from Python 3.14 they are made on demand
        annotations = inspect.get_annotations(sys.modules[function.__module__])
    return "constexpr" in str((annotations or {}).get(name))
