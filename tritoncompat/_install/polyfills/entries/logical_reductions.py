"""`tl.reduce_or`, which came in 3.4, and `tl.any` and `tl.all`, which came after 3.9."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

from tritoncompat._install.polyfills import operands
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import cast, stock
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Site
from tritoncompat._shim.language.builtin import plain

polyfill = Polyfill(
    name="logical-reductions",
    summary="`tl.reduce_or`, `tl.any` and `tl.all` reduce a block, also as methods.",
    needed=lambda: not all(hasattr(tl, name) for name in _FUNCTIONS),
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                rows = tl.arange(0, 2)
                x = tl.load(x_ptr + rows[:, None] * 4 + tl.arange(0, 4)[None, :])
                tl.store(out_ptr + rows, tl.reduce_or(x, 1))
                tl.store(out_ptr + 2 + rows, tl.all(x, axis=1).to(tl.int32))
                tl.store(out_ptr + 4 + rows, (x > 8).any(1).to(tl.int32))
            """,
            given=[1, 0, 4, 5, 2, 2, 16, 8],
            expected=[5, 26, 0, 1, 0, 1],
            given_type="i32",
            expected_type="i32",
        )
    ],
    supplies=[f"triton.language.{name}" for name in ("reduce_or", "any", "all")],
    implies=NEWER_RULES,
)


def _bitwise_or(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return left | right


def _reduce_or(site: Site, input: Any, axis: object, keep_dims: bool = False) -> Any:
    if not input.dtype.is_int():
        raise TypeError(f"tl.reduce_or takes integers, not {input.dtype}.")
    return stock(site, tl.reduce, input, axis, triton.jit(_bitwise_or), keep_dims=keep_dims)


def _truth_by(extremum: str, site: Site, input: Any, axis: object = None, keep_dims: bool = False) -> Any:
    truths = cast(site, cast(site, input, tl.int1), tl.int32)
    along = {} if plain(axis) is None else {"axis": axis}
    return cast(site, stock(site, getattr(tl, extremum), truths, **along, keep_dims=keep_dims), tl.int1)


_FUNCTIONS: dict[str, Callable[..., object]] = {
    "reduce_or": _reduce_or,
    "any": functools.partial(_truth_by, "max"),
    "all": functools.partial(_truth_by, "min"),
}


@polyfill.on_missing_attribute
def supply(site: Site, owner: object, name: str) -> object:
    return operands.supplied(site, owner, name, _FUNCTIONS)
