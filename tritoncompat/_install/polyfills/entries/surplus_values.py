"""More values than names in an assignment, which 3.9 refuses."""

from __future__ import annotations

import ast

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample, ScanRule
from tritoncompat._install.polyfills.rules.dialect import EARLIER_RULES
from tritoncompat._install.polyfills.site import Site

_SAMPLE = Sample(
    """
    @triton.jit
    def powers(x):
        return x, x * x, x * x * x

    @triton.jit
    def kernel(x_ptr, out_ptr):
        row, column = tl.program_id(0), tl.program_id(1), tl.program_id(2)
        first, second = powers(tl.load(x_ptr))
        tl.store(out_ptr + row + column, first + second)
    """,
    given=[3],
    expected=[12],
    interpreted=False,  # Python refuses it, and so does every release's interpreter
)

polyfill = Polyfill(
    name="surplus-values",
    summary="`a, b = x, y, z` assigns the first two values.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    rewrites=[ScanRule("language")],
    supplies=["form:surplus_values"],
    implies=EARLIER_RULES,
)


@polyfill.on_node(ast.Assign)
def drop_surplus(site: Site, node: ast.Assign) -> object:
    target = node.targets[0]
    if not isinstance(target, ast.Tuple) or any(isinstance(name, ast.Starred) for name in target.elts):
        return NotImplemented
    values = site.visit(node.value)
    if not operands.is_sequence(values) or len(values) <= len(target.elts):
        return NotImplemented
    site.replace(node.value, operands.as_tuple(list(values)[: len(target.elts)]))
    return site.stock_visit(node)
