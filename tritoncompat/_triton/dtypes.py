"""The element types that a launch gives to tensors."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import triton.language as tl

from tritoncompat._triton.rebinding import parameters

# From 3.4 the table is in `_utils`. A fork may have more types in it.
_HOMES = ("triton._utils", "triton.runtime.jit")


def codes() -> Mapping[str, str]:
    """Triton's own table from a type's name, such as "float16", to its code in a signature, such as "fp16"."""
    tables = (getattr(sys.modules.get(home), "type_canonicalisation_dict", None) for home in _HOMES)
    return next(filter(None, tables))


def from_code(code: str) -> Any:
    # From 3.5 it has a second parameter, for the value of a constexpr.
    return tl.str_to_ty(code, *[None] * (len(parameters(tl.str_to_ty)) - 1))


def is_tritons(dtype: object) -> bool:
    return isinstance(dtype, tl.dtype)
