"""`SHAPE.value` of a constexpr tuple, which later releases make a tuple of constexprs."""

from __future__ import annotations

import ast
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.site import Site

_SAMPLE = Sample(
    """
    @triton.jit
    def last(SHAPE: tl.constexpr):
        return tl.arange(0, SHAPE.value[1])

    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = last((2, 4))
        tl.store(out_ptr + offsets, tl.load(x_ptr + offsets) + 1)
    """,
    given=[1, 2, 3, 4],
    expected=[2, 3, 4, 5],
)

polyfill = Polyfill(
    name="tuple-values",
    summary="The `.value` of a constexpr tuple is that tuple.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    supplies=["form:value_of_tuple"],
)


@polyfill.on_node(ast.Attribute)
def give_tuple(site: Site, node: ast.Attribute) -> object:
    """Some releases raise a ValueError for it, which no hook for a missing attribute would see."""
    return supply(site, site.visit(node.value), node.attr) if node.attr == "value" else NotImplemented


@polyfill.on_missing_attribute
def supply(site: Site, owner: Any, name: str) -> object:
    if name != "value" or not operands.is_sequence(owner) or any(isinstance(item, tl.tensor) for item in owner):
        return NotImplemented
    fields = getattr(getattr(owner, "type", None), "fields", None)  # a named tuple may have a field of this name
    return NotImplemented if name in (fields or ()) else owner
