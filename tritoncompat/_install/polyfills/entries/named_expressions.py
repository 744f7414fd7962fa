"""`(name := value)`, which came in 3.8."""

from __future__ import annotations

import ast

from tritoncompat._install.polyfills import probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Site

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        x = tl.load(x_ptr + (offsets := tl.arange(0, 4)))
        tl.store(out_ptr + offsets, (doubled := x * 2) + doubled)
    """,
    given=[1, 2, 3, 4],
    expected=[4, 8, 12, 16],
)

polyfill = Polyfill(
    name="named-expressions",
    summary="`(name := value)` assigns the value and gives it.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=NEWER_RULES,
)


@polyfill.on_node(ast.NamedExpr)
def assign_and_give(site: Site, node: ast.NamedExpr) -> object:
    site.visit(ast.copy_location(ast.Assign([node.target], node.value), node))
    return site.visit(ast.copy_location(ast.Name(node.target.id, ast.Load()), node))
