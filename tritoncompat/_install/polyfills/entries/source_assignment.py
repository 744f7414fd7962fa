"""`kernel.src = text`, by which xFormers and others generate kernels, and its successor `_unsafe_update_src`."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from triton.runtime.jit import JITFunction

from tritoncompat._base.patching import replace, wrap
from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entries import _members
from tritoncompat._install.polyfills.entry import Polyfill, Sample

_UPDATE = "_unsafe_update_src"
_SAMPLE = """
@triton.jit
def step(x):
    return x + 1

@triton.jit
def kernel(x_ptr, out_ptr):
    offsets = tl.arange(0, 4)
    tl.store(out_ptr + offsets, step(tl.load(x_ptr + offsets)))

key = kernel.cache_key
text = step.src.replace("+ 1", "* 3")
"""

polyfill = Polyfill(
    name="source-assignment",
    summary="A jitted function's `src` can be assigned, which also gives its callers a new cache key. Where that is "
    "native, `_unsafe_update_src` is supplied.",
    needed=lambda: True,  # each release has only one of the two
    supplies=["form:source_assignment"],
    symptoms=[r"Cannot set attribute '?src", r"_set_src\(\) takes", r"no attribute '_unsafe_update_src'"],
    samples=[
        Sample(_SAMPLE + "step.src = text", given=[1, 2, 3, 4], expected=[3, 6, 9, 12], interpreted=False),
        Sample(
            _SAMPLE + "step._unsafe_update_src(text)\nkernel.hash = None",
            given=[1, 2, 3, 4],
            expected=[3, 6, 9, 12],
            interpreted=False,
        ),
    ],
)


@polyfill.on_install
def allow_both(undo: ExitStack) -> None:
    owner = next((kind for kind in JITFunction.__mro__ if _UPDATE in vars(kind)), None)
    if owner is None:
        _members.supply(undo, polyfill, JITFunction, {_UPDATE: lambda self: functools.partial(setattr, self, "src")})
    elif isinstance(stock := vars(owner).get("src"), property):

        def set_source(function: Any, text: str) -> None:
            if not _assign(function, text, owner):
                stock.__set__(function, text)

        replace(undo, owner, "src", property(stock.fget, set_source))
    elif "__setattr__" in vars(owner):

        def set_attribute(original: Callable[..., None], function: Any, name: str, value: Any) -> None:
            if name != "src" or not _assign(function, value, owner):
                original(function, name, value)

        wrap(undo, owner, "__setattr__", set_attribute)


def _assign(function: Any, text: str, jitted: type) -> bool:
    """Give a function its new source and return True, unless the program is ready for Triton's refusal."""
    if callers.has_fallback(AttributeError):
        return False
    polyfill.note_use()
    was_hashed = function.hash is not None
    function._unsafe_update_src(text)
    # A caller's hash holds this function's, so none has one unless this had. Nothing records who the callers are,
    # and any other function gets its old hash again.
    if was_hashed:
        for other in gc.get_objects():
            if issubclass(type(other), jitted) and vars(other).get("hash") is not None:
                other.hash = None
    return True
