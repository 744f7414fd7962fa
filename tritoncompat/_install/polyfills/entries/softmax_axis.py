"""`tl.softmax` along a later axis, which 3.4 to 3.8 get wrong.

They drop the axis from the maximum and the sum, and then broadcast those along the last one. So the rows of a square
block are divided by each other's sums, and any other block is refused.
"""

from __future__ import annotations

import ast

import triton.language as tl

from tritoncompat._install.polyfills import probes, softmax
from tritoncompat._install.polyfills.entries._softmax_samples import SCORES, by_rows
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.operands import shape_of
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._triton.rebinding import parameters

_SQUARE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        places = tl.arange(0, 4)[:, None] * 4 + tl.arange(0, 4)[None, :]
        tl.store(out_ptr + places, tl.softmax(tl.load(x_ptr + places), dim=1))
    """,
    given=SCORES,
    expected=by_rows(SCORES, 4),
    tolerance=1e-5,
)
_OBLONG = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        places = tl.arange(0, 2)[:, None] * 8 + tl.arange(0, 8)[None, :]
        tl.store(out_ptr + places, tl.load(x_ptr + places).softmax(dim=-1))
    """,
    given=SCORES,
    expected=by_rows(SCORES, 8),
    tolerance=1e-5,
)


def _has_axis() -> bool:
    return "dim" in parameters(tl.softmax.fn)


def _may_be_wrong(function: ast.FunctionDef) -> bool:
    """Say whether a function's source has a softmax that is neither along the first axis nor keeps its dimensions."""
    callees = {node.func for node in ast.walk(function) if isinstance(node, ast.Call)}
    for node in ast.walk(function):
        if isinstance(node, ast.Attribute) and node.attr == "softmax" and node not in callees:
            return True  # it is handed on, to be called with any axis
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "softmax":
            # A method has no block among its arguments. The function has this spelling, whatever the user's was.
            is_function = ast.unparse(node.func) == "tl.softmax"
            given = dict(zip(("dim", "keep_dims"), node.args[is_function:], strict=False))
            given.update((keyword.arg or "", keyword.value) for keyword in node.keywords)
            texts = {name: ast.unparse(value) for name, value in given.items()}
            if texts.get("dim", "0") not in ("0", "None") and texts.get("keep_dims") != "True":
                return True
    return False


polyfill = Polyfill(
    name="softmax-axis",
    summary=(
        "`tl.softmax` along an axis other than the first is right. Some releases compile it for a square block, and "
        "divide each row by the wrong sums. So here a kernel that Triton takes is changed, and gets another cache key."
    ),
    needed=lambda: _has_axis() and probes.refuses(_OBLONG),
    samples=[_SQUARE, _OBLONG],
    distrusts=_may_be_wrong,
    mentions="softmax",
)


@polyfill.on_call
def keep_the_axis(site: Site, call: Call) -> object:
    given = softmax.arguments(call)
    if given is None or given.get("keep_dims") or not isinstance(given.get("dim"), int):
        return NotImplemented
    rank = len(shape_of(given["x"]))
    is_later_axis = -rank < given["dim"] < rank and given["dim"] != 0
    return softmax.compute(site, **given) if is_later_axis else NotImplemented
