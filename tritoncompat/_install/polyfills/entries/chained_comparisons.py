"""`0 < n < 9`, which came in 3.9."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tritoncompat._install.polyfills import logic, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import RULES_OF_3_9
from tritoncompat._install.polyfills.site import Site

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        for index in range(4):
            x = tl.load(x_ptr + index)
            if 1 < 0 < x_ptr.never_evaluated:
                x = x + 100
            tl.store(out_ptr + index, tl.where(0 < x <= 9 != x, x, -1))
    """,
    given=[0, 1, 9, 10],
    expected=[-1, 1, -1, -1],
    given_type="i32",
    expected_type="i32",
)

polyfill = Polyfill(
    name="chained-comparisons",
    summary="`0 < n < 9` means `0 < n and n < 9`, with `n` evaluated once.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=[RULES_OF_3_9],
)


@polyfill.on_node(ast.Compare)
def compare_in_turn(site: Site, node: ast.Compare) -> object:
    if len(node.ops) == 1:
        return NotImplemented
    return logic.combine(site, ast.And(), _comparisons(site, node))


def _comparisons(site: Site, node: ast.Compare) -> Iterator[object]:
    left = site.visit(node.left)
    for operator, operand in zip(node.ops, node.comparators, strict=True):
        right = site.visit(operand)
        yield site.operate(type(operator), left, right)
        left = right
