"""`and` and `or` over constexprs and tensors, with the meaning that they have from 3.4."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills.site import Site
from tritoncompat._shim.language.builtin import plain


def decides(operator: ast.boolop, value: object) -> bool:
    """Say whether an operand is a constant that settles the result, so that those after it are not evaluated."""
    return not isinstance(value, tl.tensor) and bool(plain(value)) == isinstance(operator, ast.Or)


def combine(site: Site, operator: ast.boolop, values: Iterable[Any]) -> Any:
    """Return the result of the operator. It takes no more of `values` than it needs, so they may be made lazily."""
    tensors = []
    last = None
    for last in values:
        if decides(operator, last):
            return last
        if isinstance(last, tl.tensor):
            tensors.append(last)
    if not tensors:
        return last
    method = "logical_or" if isinstance(operator, ast.Or) else "logical_and"
    result = tensors[0]
    for tensor in tensors[1:]:
        result = site.call(site.attribute(result, method), tensor)
    return result
