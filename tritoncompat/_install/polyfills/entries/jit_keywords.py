"""The keywords of `triton.jit` that only some releases take."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import triton

from tritoncompat._install.polyfills.entries import _keywords
from tritoncompat._install.polyfills.entry import Polyfill, Sample

_ALIGNMENT = "do_not_specialize_on_alignment"

polyfill = Polyfill(
    name="jit-keywords",
    summary="`triton.jit` takes `interpret=False`, and `do_not_specialize_on_alignment`, whose arguments are then not "
    "specialized at all.",
    needed=lambda: bool(_keywords.lacking(triton.jit, [_ALIGNMENT, "interpret"])),
    supplies=[f"triton.jit({_ALIGNMENT})"],
    symptoms=[rf"jit\(\) got an unexpected keyword argument '{_ALIGNMENT}'"],
    samples=[
        Sample(
            """
            @triton.jit(do_not_specialize_on_alignment=["x_ptr"], interpret=False)
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 4)
                tl.store(out_ptr + offsets, -tl.load(x_ptr + offsets))
            """,
            given=[1, 2, 3, 4],
            expected=[-1, -2, -3, -4],
        )
    ],
)


@polyfill.on_install
def accept_keywords(undo: ExitStack) -> None:
    lacking = _keywords.lacking(triton.jit, [_ALIGNMENT, "interpret"])

    def jit(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # No supported release can interpret a single function, so its error stays for that.
        taken = _keywords.take(polyfill, kwargs, () if kwargs.get("interpret") else lacking)
        if taken.get(_ALIGNMENT):
            kwargs["do_not_specialize"] = [*(kwargs.get("do_not_specialize") or ()), *taken[_ALIGNMENT]]
        return original(*args, **kwargs)

    _keywords.intercept(undo, [sys.modules["triton.runtime.jit"], triton], "jit", jit)
