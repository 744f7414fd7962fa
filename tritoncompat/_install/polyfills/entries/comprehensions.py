"""A list comprehension over a tuple, which came in 3.5."""

from __future__ import annotations

import ast

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Site
from tritoncompat._shim.language.builtin import plain

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        first, second = [tl.load(x_ptr + place) * 2 for place in (2, 0)]
        tl.store(out_ptr, first)
        tl.store(out_ptr + 1, second)
    """,
    given=[1, 2, 4],
    expected=[8, 2],
)

polyfill = Polyfill(
    name="comprehensions",
    summary="A list comprehension goes over a tuple or a list. Before 3.3 its result can be unpacked, but not kept.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=NEWER_RULES,
)


@polyfill.on_node(ast.Assign)
def refuse_to_keep(site: Site, node: ast.Assign) -> object:
    """A Triton with no tuples would silently assign the first item."""
    if isinstance(node.value, ast.ListComp) and isinstance(node.targets[0], ast.Name) and not hasattr(tl, "tuple"):
        raise TypeError("This Triton cannot keep a list in a variable. Unpack it, or use Triton 3.3 or later.")
    return NotImplemented


@polyfill.on_node(ast.ListComp)
def unroll(site: Site, node: ast.ListComp) -> object:
    loop = node.generators[0]
    if len(node.generators) > 1 or loop.ifs or not isinstance(loop.target, ast.Name):
        return NotImplemented
    items = plain(site.visit(loop.iter))
    if not operands.is_sequence(items):
        return NotImplemented
    results = []
    for item in items:
        site.generator.set_value(loop.target.id, item)
        results.append(site.generator.visit(node.elt))  # not `site.visit`, which would keep the first value
    return operands.as_tuple(results)
