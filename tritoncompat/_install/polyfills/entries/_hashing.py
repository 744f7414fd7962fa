"""What the entries that fix Triton's hashing of a kernel's source share.

The hasher looks into every branch, also those that are never compiled. Where it raises, stock Triton has no key for the
kernel, and so can never find it in the cache.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from triton.runtime.jit import DependenciesFinder

from tritoncompat._base import patching
from tritoncompat._install.polyfills import caching, compiling, probes, usage
from tritoncompat._install.polyfills.entry import Polyfill, Sample

_mended: set[tuple[str, str]] = set()
"""The module and the name of each function that only a polyfill could hash."""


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
    if method in vars(DependenciesFinder):
        patching.wrap(undo, DependenciesFinder, method, around)
        undo.callback(_forget_mended_functions)


def note_use(polyfill: Polyfill, finder: Any) -> None:
    """Record that an entry has let the hasher go on."""
    module = finder.globals.get("__name__", "__main__")
    usage.note(polyfill.name, usage.package_of(module))
    _mended.add((module, finder.name.rpartition(".")[2]))  # from 3.4 the hasher has the dotted name


def _forget_mended_functions() -> None:
    if not _mended:
        return
    for kernel in caching.remembered():
        functions = compiling.users_functions(kernel)
        if any((each.fn.__globals__.get("__name__", "__main__"), each.fn.__name__) in _mended for each in functions):
            for function in functions:
                vars(function)["hash"] = None
            for table in caching.kernel_tables(kernel):
                table.clear()
    _mended.clear()
