"""The private functions of `tl.core` that a user's builtin imports, under the names that other releases give them."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import triton.language as tl
from triton.language import semantic

from tritoncompat._install.polyfills import names
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._shim.language.builtin import STATE, plain


def _to_tensor(value: object, builder: Any) -> object:
    if STATE == "_semantic":
        return semantic.TritonSemantic(builder).to_tensor(value)
    return semantic.to_tensor(value, builder)


_HELPERS = {"_constexpr_to_value": plain, "_unwrap_if_constexpr": plain, "_to_tensor": _to_tensor}

polyfill = Polyfill(
    name="builtin-helpers",
    summary="`_to_tensor`, `_constexpr_to_value` and `_unwrap_if_constexpr` can be imported from `tl.core`.",
    needed=lambda: not _HELPERS.keys() <= vars(tl.core).keys(),
    symptoms=[rf"cannot import name '({'|'.join(_HELPERS)})' from 'triton\.language\.core'"],
    samples=[
        Sample(
            """
            from triton.language.core import _constexpr_to_value, _to_tensor, _unwrap_if_constexpr, builtin

            @builtin
            def scaled(x, one, other, _builder=None):
                factor = _to_tensor(_constexpr_to_value(one) * _unwrap_if_constexpr(other), _builder)
                return x.__mul__(factor, _builder=_builder)

            @triton.jit
            def kernel(x_ptr, out_ptr):
                tl.store(out_ptr, scaled(tl.load(x_ptr), 2.0, 3.0))
            """,
            given=[5],
            expected=[30],
            interpreted=False,  # no release's interpreter gives its state to a user's builtin
        )
    ],
)


@polyfill.on_install
def supply_imports(undo: ExitStack) -> None:
    names.supply_many(undo, polyfill, tl.core.__name__, lambda name: _HELPERS.get(name, NotImplemented))
