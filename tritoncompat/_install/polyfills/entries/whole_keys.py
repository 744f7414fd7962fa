"""Triton's cache key leaves out values that a kernel reads, and so serves a stale kernel after they change.

`patches.kernel_keys` makes the keys whole, with or without polyfills, since bundles go by them. This entry says when
that has happened.
"""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from triton.compiler import ASTSource

from tritoncompat._base import patching
from tritoncompat._install.polyfills import probes, usage
from tritoncompat._install.polyfills.entry import Polyfill, Sample

_SAMPLE = Sample(
    """
    import types

    settings = types.ModuleType("settings")
    settings.SCALE = 2.5

    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        tl.store(out_ptr + offsets, tl.load(x_ptr + offsets) * settings.SCALE)
    """,
    given=[1, 2, 3, 4],
    expected=[2.5, 5, 7.5, 10],
)


def _key_with(scale: float) -> str:
    kernel = probes.source_of(_SAMPLE).fn
    settings: types.ModuleType = kernel.fn.__globals__["settings"]
    vars(settings)["SCALE"] = scale
    return str(kernel.cache_key)


polyfill = Polyfill(
    name="whole-keys",
    summary=(
        "A kernel's cache key gains the values that it reads and this Triton leaves out, such as `settings.SCALE`. "
        "Stock Triton serves the old kernel after such a value has changed. This stays on with `--no-polyfills`."
    ),
    needed=lambda: _key_with(1.0) == _key_with(2.0),
    samples=[_SAMPLE],
    is_correction=True,
)


@polyfill.on_install
def note_changed_keys(undo: ExitStack) -> None:
    def hash_source(whole: Callable[[Any], str], source: Any) -> str:
        key = whole(source)
        if key != inspect.unwrap(whole)(source):
            usage.note(polyfill.name, usage.package_of(source.fn.fn.__module__ or "__main__"))
        return key

    patching.wrap(undo, ASTSource, "hash", hash_source)
