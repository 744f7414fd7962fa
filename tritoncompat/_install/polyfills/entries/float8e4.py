"""`tl.float8e4`, which 2.2 renamed."""

from __future__ import annotations

from contextlib import ExitStack

import triton.language as tl

from tritoncompat._install.polyfills import names
from tritoncompat._install.polyfills.entry import Polyfill, Rename, Sample
from tritoncompat._install.polyfills.rules.dialect import RULES_OF_3_1
from tritoncompat._install.polyfills.site import Site

polyfill = Polyfill(
    name="float8e4",
    summary="`tl.float8e4` is `tl.float8e4nv`.",
    needed=lambda: not hasattr(tl, "float8e4"),
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                tl.store(out_ptr, tl.float8e4.fp_mantissa_width)
                tl.store(out_ptr + 1, tl.float8e4.exponent_bias)
            """,
            given=[0],
            expected=[3, 7],  # those of the format E4M3
            expected_type="i32",
        )
    ],
    rewrites=[Rename("triton.language.float8e4", "triton.language.float8e4nv")],
    supplies=["triton.language.float8e4"],
    symptoms=[r"has no attribute 'float8e4'"],
    implies=[RULES_OF_3_1],
)


@polyfill.on_install
def supply_to_host(undo: ExitStack) -> None:
    names.supply(undo, polyfill, "triton.language", "float8e4", lambda: tl.float8e4nv)


@polyfill.on_missing_attribute
def supply(site: Site, owner: object, name: str) -> object:
    is_wanted = owner is tl and name == "float8e4"
    return tl.float8e4nv if is_wanted else NotImplemented
