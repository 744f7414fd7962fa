"""`tl.assume` and `tl.expect_zero`, which only tell the compiler what it may rely on."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Site

polyfill = Polyfill(
    name="assumptions",
    summary="`tl.assume` does nothing, and `tl.expect_zero` gives its operand. That changes only the speed.",
    needed=lambda: not (hasattr(tl, "assume") and hasattr(tl, "expect_zero")),
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                tl.assume(tl.program_id(0) >= 0)
                offsets = tl.arange(0, 4)
                x = tl.load(x_ptr + offsets, mask=offsets < 3, other=0.0)
                tl.store(out_ptr + offsets, tl.expect_zero(x, offsets >= 3) + 1)
            """,
            given=[1, 2, 3, 4],
            expected=[2, 3, 4, 1],
        )
    ],
    supplies=["triton.language.assume", "triton.language.expect_zero"],
    implies=NEWER_RULES,
)


def _assume(cond: object) -> None:
    pass


def _expect_zero(x: object, mask: object) -> object:
    return x


@polyfill.on_missing_attribute
def supply(site: Site, owner: object, name: str) -> object:
    functions = {"assume": _assume, "expect_zero": _expect_zero}
    return functions.get(name, NotImplemented) if owner is tl else NotImplemented
