"""`tl.add`, `tl.sub`, `tl.mul` and `tl.to_tensor`, which later releases export."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable

import triton.language as tl

from tritoncompat._install.polyfills import operands
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Site

polyfill = Polyfill(
    name="elementwise-functions",
    summary="`tl.add`, `tl.sub` and `tl.mul` are the operators, and `tl.to_tensor` makes a tensor of a literal.",
    needed=lambda: not all(hasattr(tl, name) for name in _FUNCTIONS),
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                offsets = tl.arange(0, 4)
                x = tl.load(x_ptr + offsets)
                result = tl.sub(tl.mul(tl.add(x, 1), x, sanitize_overflow=False), tl.to_tensor(7).to(tl.int64))
                tl.store(out_ptr + offsets, result)
            """,
            given=[1, 2, 3, 4],
            expected=[-5, -1, 5, 13],
            given_type="i32",
            expected_type="i64",
        )
    ],
    supplies=[f"triton.language.{name}" for name in ("add", "sub", "mul", "to_tensor")],
    implies=NEWER_RULES,
)


def _operate(operator: type[ast.operator], site: Site, x: object, y: object, sanitize_overflow: bool = True) -> object:
    """`sanitize_overflow` only switches a check of the debug mode off, and changes no result."""
    return operands.as_tensor(site, site.operate(operator, x, y))


def _to_tensor(site: Site, x: object) -> object:
    return operands.as_tensor(site, x)


_FUNCTIONS: dict[str, Callable[..., object]] = {
    "add": functools.partial(_operate, ast.Add),
    "sub": functools.partial(_operate, ast.Sub),
    "mul": functools.partial(_operate, ast.Mult),
    "to_tensor": _to_tensor,
}


@polyfill.on_missing_attribute
def supply(site: Site, owner: object, name: str) -> object:
    return operands.supplied(site, owner, name, _FUNCTIONS) if owner is tl else NotImplemented
