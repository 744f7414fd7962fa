"""What the entries that mend Triton's hashing of a kernel's source share.

The hasher looks into every branch, also those that are never compiled. Where it raises, stock Triton has no key for the
kernel, and so can never find it in the cache.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from triton.runtime.jit import DependenciesFinder, JITFunction

from tritoncompat._base import patching
from tritoncompat._install.polyfills import caching, probes, usage
from tritoncompat._install.polyfills.entry import Polyfill, Sample


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.hashing: list[object] = []
        """The functions that are being hashed, from the kernel to the innermost helper."""


_thread = _ThreadState()
_mended: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def refuses(sample: Sample) -> bool:
    """Say whether the hasher raises on a sample's kernel. That compiles nothing, so `install` can afford it."""
    kernel = probes.source_of(sample).fn
    try:
        _ = kernel.cache_key
    except (AssertionError, AttributeError, RuntimeError):
        return True
    return False


def wrap_hasher(undo: ExitStack, method: str, around: Callable[..., object]) -> None:
    """Wrap a method of the hasher, if this Triton has it. When it is undone, the mended functions are hashed anew."""
    if method not in vars(DependenciesFinder):
        return
    patching.wrap(undo, DependenciesFinder, method, around)

    def cache_key(original: Callable[[object], str], function: Any) -> object:
        hashing = _thread.hashing
        if hashing and id(function) in _mended:
            _mark_as_mended()
        if function.hash is not None:
            return original(function)
        hashing.append(function)
        try:
            return original(function)
        finally:
            hashing.pop()

    patching.wrap_property(undo, JITFunction, "cache_key", cache_key)
    undo.callback(_forget_mended_functions)


def note_use(polyfill: Polyfill, finder: Any) -> None:
    """Record that an entry has let the hasher go on."""
    usage.note(polyfill.name, usage.package_of(finder.globals.get("__name__", "__main__")))
    _mark_as_mended()


def _mark_as_mended() -> None:
    for function in _thread.hashing:
        _mended[id(function)] = function


def _forget_mended_functions() -> None:
    for function in list(_mended.values()):
        function.hash = None
        for table in caching.kernel_tables(function):
            table.clear()
    _mended.clear()
