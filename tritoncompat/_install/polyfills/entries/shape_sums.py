"""`x.shape + [1]` and `x.shape + (1,)`, each of which some releases refuse."""

from __future__ import annotations

import ast

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.site import Operation, Site

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        x = tl.load(x_ptr + tl.arange(0, 2))
        pairs = tl.zeros(x.shape + [2], tl.float32) + tl.reshape(x, x.shape + (1,))
        tl.store(out_ptr + tl.arange(0, 4), tl.reshape(pairs, [4]))
    """,
    given=[1, 2],
    expected=[1, 1, 2, 2],
)

polyfill = Polyfill(
    name="shape-sums",
    summary="A list or a tuple can be added to a tensor's shape, and the sum be passed on as a shape.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
)


@polyfill.on_operator
def concatenate(site: Site, operation: Operation) -> object:
    """From 3.4 to 3.7 the sum itself works, but has bare integers, on which a later call fails."""
    sides = [operation.left, operation.right]
    if operation.operator is not ast.Add or not all(map(operands.is_sequence, sides)):
        return NotImplemented
    if type(operation.left) is type(operation.right) and isinstance(operation.left, tuple | list):
        return NotImplemented
    items = [item for side in sides for item in side]
    return operands.as_tuple([tl.constexpr(item) if isinstance(item, int) else item for item in items])
