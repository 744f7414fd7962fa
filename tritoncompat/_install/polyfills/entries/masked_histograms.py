"""`tl.histogram` with a mask, which came in 3.4."""

from __future__ import annotations

import ast

import triton.language as tl

from tritoncompat._install.polyfills import operands
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import has_type, stock
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import plain
from tritoncompat._triton.rebinding import parameters

_MASKED = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 128)
        x = tl.load(x_ptr + offsets)
        tl.store(out_ptr + tl.arange(0, 32), tl.histogram(x, 32, mask=offsets < 70))
    """,
    given=[index % 32 for index in range(128)],
    expected=[3] * 6 + [2] * 26,
    given_type="i32",
    expected_type="i32",
    interpreted=False,  # old interpreters count in another type than they say
)

polyfill = Polyfill(
    name="masked-histograms",
    summary="`tl.histogram` takes a `mask`, and counts only the elements for which it is true.",
    needed=lambda: "mask" not in parameters(tl.core.histogram),
    samples=[_MASKED],
    supplies=["triton.language.histogram(mask)"],
    implies=NEWER_RULES,
)


@polyfill.on_failed_call
def count_masked(site: Site, call: Call, error: Exception) -> object:
    """The elements that are masked out go into the first bin, and are then taken off it."""
    given = operands.arguments(call, "histogram", "input", "num_bins", "mask")
    if given is None or not has_type(given.get("mask"), tl.int1) or not polyfill.is_needed():
        return NotImplemented
    values, mask = stock(site, tl.broadcast, given["input"], given["mask"])
    bins = plain(given["num_bins"])
    counts = stock(site, tl.histogram, stock(site, tl.where, mask, values, 0), bins)
    surplus = stock(site, tl.sum, stock(site, tl.where, mask, 0, 1), 0)
    is_first = site.operate(ast.Eq, stock(site, tl.arange, 0, bins), 0)
    return site.operate(ast.Sub, counts, stock(site, tl.where, is_first, surplus, 0))
