"""`values[0] = x`, which only 3.3 and 3.4 take."""

from __future__ import annotations

import ast
import copy
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import RULES_OF_3_6
from tritoncompat._install.polyfills.site import Site

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        values = [tl.load(x_ptr), tl.load(x_ptr + 1), tl.load(x_ptr + 2)]
        for index in tl.static_range(1, 3):
            values[index] = values[index] + values[index - 1]
        for index in tl.static_range(3):
            tl.store(out_ptr + index, values[index])
    """,
    given=[1, 2, 4],
    expected=[1, 3, 7],
    applies=lambda: hasattr(tl, "tuple"),
)

polyfill = Polyfill(
    name="item-assignment",
    summary="`values[0] = x` gives the name a list with that item replaced. It needs a Triton that has tuples.",
    needed=lambda: _SAMPLE.applies() and probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    supplies=["form:item_assignment"],
    implies=[RULES_OF_3_6],
)


@polyfill.on_node(ast.Assign)
def assign_whole_list(site: Site, node: ast.Assign) -> object:
    """Those releases copied a list at each assignment and call, so no other name could see the change."""
    target = node.targets[0]
    if len(node.targets) > 1 or not isinstance(target, ast.Subscript):
        return NotImplemented
    value = site.visit(node.value)
    old = site.visit(target.value)
    index = operands.literal(site.visit(target.slice))
    if not isinstance(old, tl.tuple) or not isinstance(index, int):
        return NotImplemented
    items = list(old)
    items[index] = value

    # The owner may be an item itself, which then comes here in turn.
    owner: Any = copy.copy(target.value)
    owner.ctx = ast.Store()
    site.replace(node.value, tl.tuple(items))
    return site.visit(ast.copy_location(ast.Assign([owner], node.value), node))
