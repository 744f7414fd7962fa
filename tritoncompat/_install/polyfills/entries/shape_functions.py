"""`tl.squeeze`, `tl.unsqueeze` and a tensor's `item`, which later releases added."""

from __future__ import annotations

import math
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills import blocks, operands
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import shape_of, stock
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Site

polyfill = Polyfill(
    name="shape-functions",
    summary="`tl.squeeze` and `tl.unsqueeze` remove and add an axis, and `x.item()` gives a block of one as a scalar.",
    needed=lambda: not (hasattr(tl, "squeeze") and hasattr(tl, "unsqueeze") and hasattr(tl.tensor, "item")),
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 4)
                column = tl.unsqueeze(tl.load(x_ptr + offsets), 1)
                tl.store(out_ptr + offsets, tl.squeeze(column + offsets[:, None], 1))
            """,
            given=[10, 20, 30, 40],
            expected=[10, 21, 32, 43],
            interpreted=False,  # Triton's own `unsqueeze` adds a tuple to a list there
        ),
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                tl.store(out_ptr, tl.load(x_ptr + 1 + tl.arange(0, 1)).item())
            """,
            given=[10, 20],
            expected=[20],
        ),
    ],
    supplies=["triton.language.squeeze", "triton.language.unsqueeze"],
    implies=NEWER_RULES,
)


def _squeeze(site: Site, x: Any, dim: object) -> Any:
    shape = shape_of(x)
    axis = operands.axis_from(dim, len(shape))
    if shape.pop(axis) != 1:
        raise ValueError(f"tl.squeeze needs an axis of size 1, and axis {axis} of {shape_of(x)} is not.")
    return stock(site, tl.reshape, x, shape) if shape else _item(site, x)


def _unsqueeze(site: Site, x: Any, dim: object) -> Any:
    return stock(site, tl.expand_dims, x, operands.axis_from(dim, len(shape_of(x)) + 1))


def _item(site: Site, x: Any) -> Any:
    shape = shape_of(x)
    if math.prod(shape) != 1:
        raise ValueError(f"item() needs a block of one element, and not of the shape {shape}.")
    if not shape:
        return x
    return blocks.pick(site, x if len(shape) == 1 else stock(site, tl.reshape, x, [1]), True, 0)


@polyfill.on_missing_attribute
def supply(site: Site, owner: object, name: str) -> object:
    if owner is tl:
        return operands.supplied(site, owner, name, {"squeeze": _squeeze, "unsqueeze": _unsqueeze})
    return operands.supplied(site, owner, name, {"item": _item})
