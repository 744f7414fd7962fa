"""`triton.set_allocator`, which programs call before they launch a kernel that may make descriptors."""

from __future__ import annotations

from contextlib import ExitStack

import triton

from tritoncompat._install.polyfills import names
from tritoncompat._install.polyfills.entry import HostSample, Polyfill

polyfill = Polyfill(
    name="set-allocator",
    summary="`triton.set_allocator` takes an allocator. It is never called, since no kernel of such a release asks "
    "for memory.",
    needed=lambda: not hasattr(triton, "set_allocator"),
    supplies=["triton.set_allocator"],
    symptoms=[r"'triton' has no attribute 'set_allocator'", r"cannot import name 'set_allocator'"],
    samples=[
        HostSample(
            """
            import sys

            def result():
                # Where Triton has an allocator, the sample sets the same one again.
                held = getattr(sys.modules.get("triton.runtime._allocation"), "_allocator", print)
                return triton.set_allocator(held.get() if hasattr(held, "get") else held)
            """,
            expected=None,
        )
    ],
)


def set_allocator(allocator: object) -> None:
    """Do nothing with the allocator. The descriptors that are supplied on this release need no memory."""


@polyfill.on_install
def supply_function(undo: ExitStack) -> None:
    names.supply(undo, polyfill, "triton", "set_allocator", lambda: set_allocator)
