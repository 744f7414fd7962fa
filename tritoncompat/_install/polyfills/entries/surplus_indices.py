"""More colons in an index than the tensor has axes, which 3.9 refuses."""

from __future__ import annotations

import ast
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import shape_of, stock
from tritoncompat._install.polyfills.rules.dialect import EARLIER_RULES
from tritoncompat._install.polyfills.site import Operation, Site
from tritoncompat._shim.language.builtin import plain

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        x = tl.load(x_ptr + offsets)
        is_first = tl.program_id(0) == 0
        places = tl.arange(0, 2)[:, None] * 4 + offsets[None, :, :]
        tl.store(out_ptr + places, tl.where(is_first[:, None], x[None, :, :], 0.0) + places)
    """,
    given=[10, 20, 30, 40],
    expected=[10, 21, 32, 43, 14, 25, 36, 47],
)

polyfill = Polyfill(
    name="surplus-indices",
    summary="A colon for which a tensor has no axis is ignored, as in `scalar[:, None]` and `vector[None, :, :]`.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=EARLIER_RULES,
)


@polyfill.on_failed_operator
def ignore_colons(site: Site, operation: Operation, error: Exception) -> object:
    if operation.operator is not ast.Subscript or not isinstance(operation.left, tl.tensor):
        return NotImplemented
    parts = list(operation.right) if operands.is_sequence(operation.right) else [operation.right]
    if not all(plain(part) is None or _is_colon(part) for part in parts):
        return NotImplemented
    result = operation.left
    for axis, part in enumerate(parts):
        if plain(part) is None:
            # A scalar became a block of one, wherever the new axis was asked for.
            result = stock(site, tl.expand_dims, result, axis if shape_of(result) else 0)
    return result


def _is_colon(part: Any) -> bool:
    is_slice = isinstance(part, (slice, getattr(tl, "slice", slice)))
    return is_slice and all(plain(bound) is None for bound in (part.start, part.stop, part.step))
