"""`x: tl.tensor = value`, which releases up to 3.1 refuse."""

from __future__ import annotations

import ast

import triton.language as tl

from tritoncompat._install.polyfills import probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES, RULES_OF_3_2
from tritoncompat._install.polyfills.site import Site

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        SIZE: tl.constexpr = 4
        offsets: tl.tensor = tl.arange(0, SIZE)
        tl.store(out_ptr + offsets, tl.load(x_ptr + offsets) + 1)
    """,
    given=[1, 2, 3, 4],
    expected=[2, 3, 4, 5],
)

polyfill = Polyfill(
    name="annotated-locals",
    summary="A local variable may have an annotation other than `tl.constexpr`, which has no effect.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=[*NEWER_RULES, RULES_OF_3_2],
)


@polyfill.on_node(ast.AnnAssign)
def assign_plainly(site: Site, node: ast.AnnAssign) -> object:
    if node.value is None or site.visit(node.annotation) is tl.constexpr:
        return NotImplemented
    return site.visit(ast.copy_location(ast.Assign([node.target], node.value), node))
