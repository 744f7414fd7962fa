"""`tl.flip` with no axis, which 3.4 to 3.8 refuse, and along any axis but the last, which earlier releases refuse."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import operands, probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import shape_of, stock
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import plain

_NO_AXIS = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        places = tl.arange(0, 2)[:, None] * 4 + tl.arange(0, 4)[None, :]
        tl.store(out_ptr + places, tl.flip(tl.load(x_ptr + places)))
    """,
    given=range(8),
    expected=[3, 2, 1, 0, 7, 6, 5, 4],
    interpreted=False,  # old interpreters cannot run `tl.flip`
)
_FIRST_AXIS = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        places = tl.arange(0, 2)[:, None] * 4 + tl.arange(0, 4)[None, :]
        tl.store(out_ptr + places, tl.flip(tl.flip(tl.load(x_ptr + places), 0), -1))
    """,
    given=range(8),
    expected=[7, 6, 5, 4, 3, 2, 1, 0],
    interpreted=False,
)

polyfill = Polyfill(
    name="flip-axes",
    summary="`tl.flip` takes any axis, and with none it flips the last.",
    needed=lambda: probes.refuses(_NO_AXIS) or probes.refuses(_FIRST_AXIS),
    samples=[_NO_AXIS, _FIRST_AXIS],
    implies=NEWER_RULES,
)


@polyfill.on_failed_call
def flip_last_axis(site: Site, call: Call, error: Exception) -> object:
    given = operands.arguments(call, "flip", "x", "dim")
    if given is None or not isinstance(given.get("x"), tl.tensor):
        return NotImplemented
    rank = len(shape_of(given["x"]))
    last = rank - 1
    if plain(given.get("dim")) == last:
        return NotImplemented
    axis = operands.axis_from(given.get("dim", last), rank)
    if axis == last:
        return stock(site, tl.flip, given["x"], last)
    order = list(range(rank))
    order[axis], order[last] = last, axis
    return stock(site, tl.permute, stock(site, tl.flip, stock(site, tl.permute, given["x"], *order), last), *order)
