"""A constexpr that is named in `do_not_specialize`, which is an error from 3.6."""

from __future__ import annotations

import ast

from tritoncompat._install.polyfills import probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import EARLIER_RULES
from tritoncompat._install.polyfills.site import Site

_SAMPLE = Sample(
    """
    @triton.jit(do_not_specialize=["SIZE"])
    def increment(x_ptr, out_ptr, SIZE: tl.constexpr):
        offsets = tl.arange(0, SIZE)
        tl.store(out_ptr + offsets, tl.load(x_ptr + offsets) + 1)

    @triton.jit
    def kernel(x_ptr, out_ptr):
        increment(x_ptr, out_ptr, 4)

    def launch(x, out):
        increment[(1,)](x, out, SIZE=4)
    """,
    given=[1, 2, 3, 4],
    expected=[2, 3, 4, 5],
)

polyfill = Polyfill(
    name="unspecialized-constexprs",
    summary="A constexpr argument may be named in `do_not_specialize`. It stays a constexpr.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=EARLIER_RULES,
)


@polyfill.on_node(ast.arg)
def accept(site: Site, node: ast.arg) -> object:
    for parameter in site.generator.jit_fn.params:
        is_listed = parameter.do_not_specialize or parameter.do_not_specialize_on_alignment
        if parameter.name == node.arg and parameter.is_constexpr and is_listed:
            return node.arg
    return NotImplemented
