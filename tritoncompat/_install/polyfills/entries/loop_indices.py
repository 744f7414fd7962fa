"""A loop's body assigns to the loop's own index, which works from 3.6."""

from __future__ import annotations

import ast
import copy

import triton.language as tl

from tritoncompat._install.polyfills import probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Site

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        for index in range(2):
            tl.store(out_ptr + index, tl.load(x_ptr + index))
        for index in range(2, 4):
            index = index.to(tl.int64)
            tl.store(out_ptr + index, tl.load(x_ptr + index) + (index << 32))
    """,
    given=[1, 2, 3, 4],
    expected=[1, 2, 3 + 2 * 2**32, 4 + 3 * 2**32],
    given_type="i32",
    expected_type="i64",
    interpreted=False,  # there the index is Python's own integer
)

polyfill = Polyfill(
    name="loop-indices",
    summary="A loop's body may assign to the index, as in `index = index.to(tl.int64)`. The next round is unaffected.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=NEWER_RULES,
)


@polyfill.on_node(ast.For)
def count_under_another_name(site: Site, node: ast.For) -> object:
    """Triton would carry the index from one round to the next, as it does any variable from outside the loop."""
    if not isinstance(node.target, ast.Name) or not isinstance(node.iter, ast.Call):
        return NotImplemented
    name = node.target.id
    if not any(_assigns(statement, name) for statement in node.body) or site.visit(node.iter.func) is tl.static_range:
        return NotImplemented

    counter = f"{name}_of_line_{node.lineno}"
    first = ast.Assign([ast.Name(name, ast.Store())], ast.Name(counter, ast.Load()))
    loop = copy.copy(node)
    loop.target = ast.copy_location(ast.Name(counter, ast.Store()), node.target)
    loop.body = [ast.fix_missing_locations(ast.copy_location(first, node)), *node.body]

    # An earlier loop may have left a variable of this name, which the loop must not see.
    outer = site.generator.lscope.pop(name, None)
    result = site.visit(loop)
    if outer is not None:
        site.generator.lscope[name] = outer
    return result


def _assigns(statement: ast.stmt, name: str) -> bool:
    variables = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return any(variable.id == name and isinstance(variable.ctx, ast.Store) for variable in variables)
