"""`tl.softmax` along any axis, and the three signatures that it has had."""

from __future__ import annotations

import ast
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills import operands
from tritoncompat._install.polyfills.operands import stock
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import plain

_PARAMETERS = ("x", "dim", "keep_dims", "ieee_rounding")


def arguments(call: Call) -> dict[str, Any] | None:
    """Return the arguments of a call of `tl.softmax` by the names that they have from 3.4, or None for another call."""
    given = operands.arguments(call, "softmax", *_PARAMETERS)
    if given is None or not given.keys() <= set(_PARAMETERS) or not isinstance(given.get("x"), tl.tensor):
        return None
    return {name: plain(value) for name, value in given.items()}


def compute(site: Site, x: Any, dim: int = 0, keep_dims: bool = False, ieee_rounding: bool = False) -> Any:
    """Return the softmax of `x` along an axis. It has the shape of `x`, whatever `keep_dims` says."""
    shifted = site.operate(ast.Sub, x, stock(site, tl.max, x, int(dim), keep_dims=True))
    numerator = stock(site, tl.exp, shifted)
    return stock(site, tl.fdiv, numerator, stock(site, tl.sum, numerator, int(dim), keep_dims=True), ieee_rounding)
