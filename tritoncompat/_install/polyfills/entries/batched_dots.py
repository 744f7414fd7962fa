"""`tl.dot` with more than one batch axis, which came in 3.6."""

from __future__ import annotations

import math

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entries import _matrices
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import shape_of, stock
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        square = tl.reshape(tl.load(x_ptr + tl.arange(0, 256)), [1, 1, 16, 16])
        factors = tl.reshape(tl.arange(1, 5), [2, 2, 1, 1]).to(tl.float16)
        products = tl.dot(square * factors, tl.broadcast_to(square, [2, 2, 16, 16]))
        tl.store(out_ptr + tl.arange(0, 1024), tl.reshape(products, [1024]))
    """,
    given=_matrices.SQUARE,
    expected=[value * factor for factor in (1, 2, 3, 4) for value in _matrices.SQUARED],
    given_type="fp16",
)

polyfill = Polyfill(
    name="batched-dots",
    summary="`tl.dot` takes blocks of rank 4 and more, whose leading axes are all batches.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=NEWER_RULES,
)


@polyfill.on_failed_call
def merge_batches(site: Site, call: Call, error: Exception) -> object:
    given = operands.arguments(call, "dot", "input", "other", "acc", "input_precision", "allow_tf32") or {}
    shapes = {name: shape_of(value) for name, value in given.items() if isinstance(value, tl.tensor)}
    batch = shapes.get("input", [])[:-2]
    if len(batch) < 2 or any(shape[:-2] != batch for shape in shapes.values()):
        return NotImplemented
    for name, shape in shapes.items():
        given[name] = stock(site, tl.reshape, given[name], [math.prod(batch), *shape[-2:]])
    result = site.call(tl.dot, **given)
    return stock(site, tl.reshape, result, [*batch, *shape_of(result)[-2:]])
