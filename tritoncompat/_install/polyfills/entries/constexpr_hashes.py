"""A `tl.constexpr` as the key of a dict, which works from 3.5."""

from __future__ import annotations

import sys
import traceback
from contextlib import ExitStack

import triton.language as tl

from tritoncompat._base.patching import replace, unpatched
from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entry import HostSample, Polyfill

polyfill = Polyfill(
    name="constexpr-hashes",
    summary="Host code can hash a `tl.constexpr`, as a dict, a set and a tuner's key do.",
    needed=lambda: unpatched(tl.constexpr).get("__hash__") is None,
    symptoms=[r"unhashable type: 'constexpr'"],
    samples=[
        HostSample(
            """
            def result():
                names = {tl.constexpr(16): "small", tl.constexpr(64): "large"}
                return names[tl.constexpr(64)]
            """,
            expected="large",
        )
    ],
)


@polyfill.on_install
def allow_hashing(undo: ExitStack) -> None:
    replace(undo, tl.constexpr, "__hash__", _hash)


def _hash(constant: tl.constexpr) -> int:
    # A kernel that compiled only through this would be cached where stock Triton finds it.
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe()))
    if "triton.compiler.code_generator" in modules or callers.has_fallback(TypeError):
        raise TypeError("unhashable type: 'constexpr'")
    polyfill.note_use()
    return hash((tl.constexpr, constant.value))
