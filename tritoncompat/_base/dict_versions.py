"""Tell in constant time whether a dict has changed.

Up to 3.13, CPython keeps a number in each dict that every change replaces (PEP 509). Python code has no way to it, so
it is read through ctypes, and only after a trial has shown that this interpreter has it in that place.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable

# The number follows the header of the object and the count of its items.
_OFFSET = object.__basicsize__ + ctypes.sizeof(ctypes.c_ssize_t)

_CHANGES: tuple[Callable[[dict[str, int]], object], ...] = (
    lambda trial: trial.__setitem__("new", 1),
    lambda trial: trial.__setitem__("new", 2),
    lambda trial: trial.__delitem__("new"),
    lambda trial: trial.update(first=1, second=2),
    lambda trial: trial.setdefault("third", 3),
    lambda trial: trial.pop("first"),
    lambda trial: trial.popitem(),
    lambda trial: trial.clear(),
)


def version_of(mapping: object) -> ctypes.c_uint64 | None:
    """Return a live view of a dict's version, in `.value`, or None if it has none. The view keeps the dict alive."""
    return _view(mapping) if type(mapping) is dict and _are_versioned() else None


def _view(mapping: object) -> ctypes.c_uint64:
    view = ctypes.c_uint64.from_address(id(mapping) + _OFFSET)
    vars(view)["mapping"] = mapping
    return view


@functools.cache
def _are_versioned() -> bool:
    """Say whether each kind of change gives a dict a version that it has not had before."""
    if sys.implementation.name != "cpython":  # only there is an object's id its address
        return False
    trial: dict[str, int] = {}
    view = _view(trial)
    seen = {view.value}
    for change in _CHANGES:
        change(trial)
        seen.add(view.value)
    return len(seen) == len(_CHANGES) + 1
