"""`tl.gather`, which came in 3.3."""

from __future__ import annotations

import ast
import math
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills import blocks, operands
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import cast, shape_of, stock
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Site

# Triton refuses a block with more elements.
_LARGEST_BLOCK = 2**20
_VALUES = [0.5, -math.inf, 2.0, -3.0, 4.0, math.inf, 6.0, 7.0]

polyfill = Polyfill(
    name="gather",
    summary=(
        "`tl.gather` compares each index with each position along the axis, and picks the match. The values are exact, "
        "but the work grows with the product of the two lengths, which times the other sizes may be 2**20 at most."
    ),
    needed=lambda: not hasattr(tl, "gather"),
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 8)
                x = tl.load(x_ptr + offsets)
                tl.store(out_ptr + offsets, tl.gather(x, offsets * 3 % 8, 0))

                matrix = tl.reshape(x, [2, 4])
                places = tl.reshape(tl.arange(0, 4), [2, 2])
                tl.store(out_ptr + 8 + places, matrix.gather(3 - places, axis=-1))
                columns = tl.arange(0, 4)[None, :]
                tl.store(out_ptr + 12 + columns, tl.gather(matrix, columns % 2, axis=0))
            """,
            given=_VALUES,
            expected=[_VALUES[index] for index in (0, 3, 6, 1, 4, 7, 2, 5, *(3, 2, 5, 4), *(0, 5, 2, 7))],
            given_type="fp16",
        )
    ],
    supplies=["triton.language.gather"],
    implies=NEWER_RULES,
)


@polyfill.on_missing_attribute
def supply(site: Site, owner: object, name: str) -> object:
    return operands.supplied(site, owner, name, {"gather": _gather})


def _gather(site: Site, src: Any, index: Any, axis: Any) -> Any:
    source_shape = shape_of(src)
    index_shape = shape_of(index)
    rank = len(source_shape)
    axis = operands.axis_from(axis, rank)
    if not index.dtype.is_int():
        raise TypeError(f"The index of tl.gather must hold integers, not {index.dtype}.")
    length = source_shape[axis]
    if [*index_shape[:axis], length, *index_shape[axis + 1 :]] != source_shape or len(index_shape) != rank:
        raise ValueError(f"The shapes {source_shape} and {index_shape} of tl.gather may differ only along axis {axis}.")
    if math.prod(index_shape) * length > _LARGEST_BLOCK:
        raise ValueError(
            f"This Triton has no tl.gather, and {math.prod(index_shape):,} indices into {length:,} positions are too "
            "many to emulate it. Use smaller blocks, or Triton 3.3 or later."
        )

    wanted = cast(site, stock(site, tl.expand_dims, index, axis + 1), tl.int32)
    is_chosen = site.operate(ast.Eq, wanted, blocks.positions(site, length, axis + 1, rank + 1))
    return blocks.pick(site, stock(site, tl.expand_dims, src, axis), is_chosen, axis + 1)
