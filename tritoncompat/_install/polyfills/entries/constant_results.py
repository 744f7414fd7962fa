"""A tensor's method on the result of `max` or of a helper, which later releases make a constexpr."""

from __future__ import annotations

import ast

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import EARLIER_RULES
from tritoncompat._install.polyfills.site import Site

_SAMPLE = Sample(
    """
    @triton.jit
    def stride():
        return 65536

    @triton.jit
    def kernel(x_ptr, out_ptr):
        tl.store(out_ptr, tl.load(x_ptr) * max(8, 65536).to(tl.int64) * stride().to(tl.int64))
    """,
    given=[3],
    expected=[3 * 2**32],
    given_type="i32",
    expected_type="i64",
    interpreted=False,  # there they are Python's numbers on every release
)

polyfill = Polyfill(
    name="constant-results",
    summary="`max(N, 16).to(dtype)` and `helper().to(dtype)` work where the call gives a constexpr.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=EARLIER_RULES,
)


@polyfill.on_node(ast.Attribute)
def make_tensor(site: Site, node: ast.Attribute) -> object:
    if not isinstance(node.value, ast.Call) or node.attr not in ("to", "cast", "dtype"):
        return NotImplemented
    result = site.visit(node.value)
    if operands.literal(result) is None:
        return NotImplemented
    return site.attribute(operands.as_tensor(site, result), node.attr)
