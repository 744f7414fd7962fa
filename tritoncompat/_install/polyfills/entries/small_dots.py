"""`tl.dot` of blocks that are smaller than this Triton takes."""

from __future__ import annotations

from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills import blocks, operands, probes
from tritoncompat._install.polyfills.entries import _matrices
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import shape_of
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site

_SIDE = 16
_VALUES = _matrices.small_integers(256)

_FEW_ROWS = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        rows, inner, columns = tl.arange(0, 2), tl.arange(0, 16), tl.arange(0, 8)
        left = tl.load(x_ptr + rows[:, None] * 16 + inner[None, :])
        right = tl.load(x_ptr + 32 + inner[:, None] * 8 + columns[None, :])
        places = rows[:, None] * 8 + columns[None, :]
        tl.store(out_ptr + places, tl.dot(left, right, places.to(tl.float32)))
    """,
    given=_VALUES[:160],
    expected=[value + place for place, value in enumerate(_matrices.product(_VALUES[:32], _VALUES[32:160], 16))],
    given_type="fp16",
)
_SHORT_FLOATS = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        outer, inner = tl.arange(0, 16), tl.arange(0, 8)
        left = tl.load(x_ptr + outer[:, None] * 8 + inner[None, :])
        right = tl.load(x_ptr + 128 + inner[:, None] * 16 + outer[None, :])
        tl.store(out_ptr + outer[:, None] * 16 + outer[None, :], tl.dot(left, right))
    """,
    given=_VALUES,
    expected=_matrices.product(_VALUES[:128], _VALUES[128:], 8),
)
_SHORT_BYTES = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        places = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        x = tl.load(x_ptr + places)
        tl.store(out_ptr + places, tl.dot(x, x))
    """,
    given=_matrices.SQUARE,
    expected=_matrices.SQUARED,
    given_type="i8",
    expected_type="i32",
)
_SAMPLES = [_FEW_ROWS, _SHORT_FLOATS, _SHORT_BYTES]

polyfill = Polyfill(
    name="small-dots",
    summary=(
        "`tl.dot` takes fewer than 16 rows or columns, and the shortest inner size that some release takes for the "
        "type. The operands are lengthened and the result is cut, so the values are the same, but work is wasted."
    ),
    needed=lambda: any(map(probes.refuses, _SAMPLES)),
    samples=_SAMPLES,
    implies=NEWER_RULES,
)


@polyfill.on_failed_call
def lengthen(site: Site, call: Call, error: Exception) -> object:
    given = operands.arguments(call, "dot", "input", "other", "acc", "input_precision", "allow_tf32")
    if given is None or not _are_matrices(given.get("input"), given.get("other"), given.get("acc")):
        return NotImplemented
    left, right = given["input"], given["other"]
    *batch, rows, inner = shape_of(left)
    columns = shape_of(right)[-1]
    row_axis = len(batch)
    column_axis = row_axis + 1
    full_inner = 32 if left.dtype.primitive_bitwidth == 8 else 16
    if (min(rows, columns) >= _SIDE and inner >= full_inner) or inner < _shortest_inner(site, left.dtype):
        return NotImplemented

    # Zeros along the inner axis add nothing. The further rows and columns are cut off again, so copies will do.
    given["input"] = blocks.repeated(site, blocks.padded(site, left, column_axis, full_inner), row_axis, _SIDE)
    given["other"] = blocks.repeated(site, blocks.padded(site, right, row_axis, full_inner), column_axis, _SIDE)
    if "acc" in given:
        given["acc"] = blocks.repeated(site, blocks.repeated(site, given["acc"], row_axis, _SIDE), column_axis, _SIDE)
    result = site.call(tl.dot, **given)
    return blocks.leading(site, blocks.leading(site, result, row_axis, rows), column_axis, columns)


def _are_matrices(left: object, right: object, accumulator: object) -> bool:
    """Say whether the shapes fit together. Lengthening must not hide that they do not."""
    if not isinstance(left, tl.tensor) or not isinstance(right, tl.tensor) or len(shape_of(left)) < 2:
        return False
    *batch, rows, inner = shape_of(left)
    if shape_of(right)[:-1] != [*batch, inner]:
        return False
    result = [*batch, rows, shape_of(right)[-1]]
    return accumulator is None or (isinstance(accumulator, tl.tensor) and shape_of(accumulator) == result)


def _shortest_inner(site: Site, dtype: Any) -> int:
    """Return the least that any release takes. Those for AMD, and their interpreters, take all."""
    if site.generator is None or site.generator.builder.options.backend_name != "cuda":
        return 1
    if dtype.is_fp8():
        return 32
    return {32: 8, 64: 4}.get(dtype.primitive_bitwidth, 16)
