"""`tl.topk`, which came in 3.4, and its keyword `descending`, which came in 3.8."""

from __future__ import annotations

from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills import blocks, operands
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import shape_of, stock
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import plain
from tritoncompat._triton.rebinding import parameters

_VALUES = [3, -1, 8, 5, 0, 7, 2, 4]

polyfill = Polyfill(
    name="topk",
    summary="`tl.topk` sorts the last axis and keeps the first `k`. With `descending=False` they are the smallest.",
    needed=lambda: not hasattr(tl, "topk") or "descending" not in parameters(tl.topk.fn),
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                x = tl.load(x_ptr + tl.arange(0, 8))
                tl.store(out_ptr + tl.arange(0, 4), tl.topk(x, 4))
                tl.store(out_ptr + 4 + tl.arange(0, 2), tl.topk(x, 2, descending=False))
            """,
            given=_VALUES,
            expected=[8, 7, 5, 4, -1, 0],
            interpreted=False,  # old interpreters cannot run `tl.sort`
        )
    ],
    supplies=["triton.language.topk", "triton.language.topk(descending)"],
    implies=NEWER_RULES,
)


def _topk(site: Site, x: Any, k: object, dim: object = None, descending: object = True) -> Any:
    shape = shape_of(x)
    last = len(shape) - 1
    if plain(dim) is not None and operands.axis_from(dim, len(shape)) != last:
        raise ValueError("tl.topk works only along the last axis.")
    count = plain(k)
    if count < 1 or shape[last] % count:
        raise ValueError(f"The k of tl.topk must be a power of two up to {shape[last]}, not {count}.")
    return blocks.leading(site, stock(site, tl.sort, x, descending=int(bool(plain(descending)))), last, count)


@polyfill.on_missing_attribute
def supply(site: Site, owner: object, name: str) -> object:
    return operands.supplied(site, owner, name, {"topk": _topk}) if owner is tl else NotImplemented


@polyfill.on_call
def take_direction(site: Site, call: Call) -> object:
    given = operands.arguments(call, "topk", "x", "k", "dim", "descending")
    if given is None or "descending" not in given:
        return NotImplemented
    return _topk(site, **given)
