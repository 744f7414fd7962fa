"""Triton's compile listener, from 3.4. It hears of each compile once, in the program's process.

A worker's compile is reported as the cache miss that it was. Our own look-ups in the cache are not reported at all.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from types import SimpleNamespace

import triton

from tritoncompat._triton.protocols import Arguments

Listener = Callable[..., object]

# The keys of the compiles that the listener has heard of, and whose launch has not yet loaded them.
_reported: set[str] = set()


def _current() -> Listener | None:
    return getattr(getattr(getattr(triton, "knobs", None), "compilation", None), "listener", None)


def redirected(listener: Listener | None) -> Arguments:
    """Return the globals under which `triton.compile` calls this listener in place of the program's, if it has one."""
    if _current() is None:
        return {}
    compilation = copy.copy(triton.knobs.compilation)
    vars(compilation)["listener"] = listener
    return {"knobs": SimpleNamespace(**{**vars(triton.knobs), "compilation": compilation})}


def as_miss(cache_key: str, times: object) -> Arguments:
    """Return the globals under which a hit of the cache is reported as a compile that took these times."""
    listener = _current()

    def report(**event: object) -> None:
        if listener is not None:
            _reported.add(cache_key)
            listener(**{**event, "times": times, "cache_hit": False})

    return redirected(report)


def without_repeats() -> Arguments:
    """Return the globals under which a launch does not report a compile that has been reported already."""
    listener = _current()
    if listener is None or not _reported:
        return {}

    def report(*, metadata: Arguments, **event: object) -> None:
        if metadata["hash"] in _reported:
            _reported.discard(metadata["hash"])
        else:
            listener(metadata=metadata, **event)

    return redirected(report)
