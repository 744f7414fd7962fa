"""The keywords of `tl.range` that later releases added, and `tl.condition`."""

from __future__ import annotations

import ast
import copy

import triton.language as tl

from tritoncompat._install.polyfills.entry import Polyfill, Rename, Sample
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Site
from tritoncompat._shim.language.builtin import plain
from tritoncompat._triton.rebinding import parameters

# In the order of their parameters, which come after the three bounds.
_HINTS = ("num_stages", "loop_unroll_factor", "disallow_acc_multi_buffer", "flatten", "warp_specialize", "disable_licm")
# Read now, because the interpreter replaces it.
_RANGE = tl.range
_MISSING = [hint for hint in _HINTS if hint not in parameters(_RANGE.__init__)]

polyfill = Polyfill(
    name="loop-hints",
    summary=(
        "`tl.range` takes the hints of every release, such as `flatten` and `warp_specialize`, and `tl.condition` "
        "wraps the test of a `while`. A hint that this Triton lacks is left out, which changes only the speed."
    ),
    needed=lambda: bool(_MISSING),
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                total = 0.0
                for index in tl.range(0, 4, num_stages=None, loop_unroll_factor=2, flatten=True, disable_licm=True):
                    total += tl.load(x_ptr + index)
                for index in tl.range(3, 0, -2, warp_specialize=False, disallow_acc_multi_buffer=True):
                    total += tl.load(x_ptr + index) * 100
                tl.store(out_ptr, total)
            """,
            given=[1, 2, 3, 4],
            expected=[610],
        ),
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                x = tl.load(x_ptr)
                while tl.condition(x < 100, disable_licm=True):
                    x = x * 2
                tl.store(out_ptr, x)
            """,
            given=[3],
            expected=[192],
            interpreted=False,  # from 3.5 to 3.8 the interpreter never leaves this loop
        ),
    ],
    rewrites=[Rename("triton.language.range", "tritoncompat.language.range")],
    supplies=[*(f"triton.language.range({hint})" for hint in _HINTS), "triton.language.condition"],
    implies=NEWER_RULES,
)


@polyfill.on_node(ast.For)
def drop_missing_hints(site: Site, node: ast.For) -> object:
    call = node.iter
    if not isinstance(call, ast.Call) or site.visit(call.func) is not _RANGE:
        return NotImplemented
    args = call.args[: 3 + len(_HINTS) - len(_MISSING)]
    keywords = [keyword for keyword in call.keywords if not _is_refused(site, keyword)]
    if len(args) == len(call.args) and len(keywords) == len(call.keywords):
        return NotImplemented
    loop = copy.copy(node)
    loop.iter = ast.copy_location(ast.Call(call.func, args, keywords), call)
    return site.visit(loop)


def _is_refused(site: Site, keyword: ast.keyword) -> bool:
    """Old releases also fail on a hint that is given as None."""
    return keyword.arg in _MISSING or (keyword.arg in _HINTS and plain(site.visit(keyword.value)) is None)


@polyfill.on_missing_attribute
def supply_condition(site: Site, owner: object, name: str) -> object:
    return _condition if owner is tl and name == "condition" else NotImplemented


def _condition(arg1: object, disable_licm: bool = False) -> object:
    return arg1
