"""The element types that a launch gives to tensors."""

from __future__ import annotations

from collections.abc import Mapping

import triton.language as tl

from tritoncompat._base.inventory import triton_names
from tritoncompat._triton.rebinding import parameters


def codes() -> Mapping[str, str]:
    """Return Triton's own table from a type's name, such as "float16", to its code in a signature, such as "fp16"."""
    triton_names.DTYPES.require()
    table: Mapping[str, str] = triton_names.DTYPE_CODES.get()
    return table


def from_code(code: str) -> tl.dtype:
    """Return the type that a code in a signature stands for."""
    # From 3.5 the function has a second parameter, for the value of a constexpr.
    others = [None] * (len(parameters(tl.str_to_ty)) - 1)
    return tl.str_to_ty(code, *others)


def is_tritons(dtype: object) -> bool:
    return isinstance(dtype, tl.dtype)
