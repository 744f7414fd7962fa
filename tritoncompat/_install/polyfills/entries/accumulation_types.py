"""The keyword `dtype` of `tl.sum`, `tl.cumsum` and `tl.cumprod`, which came in 3.3, 3.4 and 3.9."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import operands
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import cast, stock
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import plain
from tritoncompat._triton.rebinding import parameters

_FLAGS = {"sum": "keep_dims", "cumsum": "reverse", "cumprod": "reverse"}
_MISSING = [name for name in _FLAGS if "dtype" not in parameters(getattr(tl, name).fn)]

polyfill = Polyfill(
    name="accumulation-types",
    summary="`tl.sum`, `tl.cumsum` and `tl.cumprod` take `dtype`, and convert the block to it first.",
    needed=lambda: bool(_MISSING),
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 2)
                x = tl.load(x_ptr + offsets)
                tl.store(out_ptr + offsets, tl.cumsum(x, 0, dtype=tl.int64))
                tl.store(out_ptr + 2 + offsets, tl.cumprod(x, 0, dtype=tl.int64))
                tl.store(out_ptr + 4, tl.sum(x, axis=0, dtype=tl.int64))
                tl.store(out_ptr + 5, tl.sum(x >> 1, dtype=None))
            """,
            given=[2**30, 2**30 + 2],
            expected=[2**30, 2**31 + 2, 2**30, 2**60 + 2**31, 2**31 + 2, 2**30 + 1],
            given_type="i32",
            expected_type="i64",
        )
    ],
    supplies=[f"triton.language.{name}(dtype)" for name in _FLAGS],
    implies=NEWER_RULES,
)


@polyfill.on_call
def convert_first(site: Site, call: Call) -> object:
    for name in _MISSING:
        given = operands.arguments(call, name, "input", "axis", _FLAGS[name], "dtype")
        if given is None or not ("dtype" in call.kwargs or len(operands.positional(call)) == 4):
            continue
        dtype = plain(given.pop("dtype", None))
        if dtype is None:
            return site.call(getattr(tl, name), **given)
        block = cast(site, given.pop("input"), dtype)
        return cast(site, stock(site, getattr(tl, name), block, **given), dtype)  # old releases widen bf16
    return NotImplemented
