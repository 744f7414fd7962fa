"""`a and b and c`, which releases up to 3.3 refuse."""

from __future__ import annotations

import ast

from tritoncompat._install.polyfills import logic, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Site

_SAMPLE = Sample(
    """
    @triton.jit
    def classify(x, bias_ptr, HAS_BIAS: tl.constexpr):
        is_inside = x > 0 and x < 4 and x != 2
        is_odd_one = x == 0 or HAS_BIAS or x == 2 or x == 4
        if x > 0 and HAS_BIAS and tl.load(bias_ptr) > 0:
            x += tl.load(bias_ptr)
        return x * 100 + is_inside.to(tl.int32) * 10 + is_odd_one.to(tl.int32)

    @triton.jit
    def kernel(x_ptr, out_ptr):
        for index in range(6):
            tl.store(out_ptr + index, classify(tl.load(x_ptr + index), None, False))
    """,
    given=[0, 1, 2, 3, 4, 5],
    expected=[1, 110, 201, 310, 401, 500],
    given_type="i32",
    expected_type="i32",
)

# A kernel with a chain was written for a release on which these bytes wrap around.
_WITH_NEWER_RULES = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        byte = tl.load(x_ptr).to(tl.uint8)
        if byte > 0 and byte < 9 and byte != 5:
            tl.store(out_ptr, (byte & 15) - 8)
    """,
    given=[3],
    expected=[251],
    given_type="i32",
    expected_type="i32",
    interpreted=False,
)

polyfill = Polyfill(
    name="boolean-chains",
    summary="`and` and `or` take more than two operands, and stop at a constexpr that decides them.",
    needed=lambda: probes.refuses(_WITH_NEWER_RULES),
    samples=[_SAMPLE, _WITH_NEWER_RULES],
    implies=NEWER_RULES,
)


@polyfill.on_node(ast.BoolOp)
def fold_chain(site: Site, node: ast.BoolOp) -> object:
    if len(node.values) == 2:
        return NotImplemented
    return logic.combine(site, node.op, map(site.visit, node.values))
