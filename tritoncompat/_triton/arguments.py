"""Triton's own kinds of argument: how to tell each, and how to make one."""

from __future__ import annotations

import triton
import triton.language as tl

from tritoncompat._triton.protocols import Arguments

constexpr, dtype, reinterpreted = tl.constexpr, tl.dtype, triton.reinterpret


def is_constexpr(value: object) -> bool:
    return isinstance(value, tl.constexpr)


def is_dtype(value: object) -> bool:
    """Pointer and block types, which derive from it, have no name to be made from."""
    return type(value) is tl.dtype


def is_reinterpreted(value: object) -> bool:
    return isinstance(value, triton.TensorWrapper)


def is_descriptor(value: object) -> bool:
    return type(value).__module__ == "triton.tools.tensor_descriptor"


def descriptor(base: object, fields: Arguments) -> object:
    """Make a host descriptor, with those of the fields that this release has."""
    from triton.tools.tensor_descriptor import TensorDescriptor

    known = TensorDescriptor.__dataclass_fields__
    return TensorDescriptor(base, **{name: value for name, value in fields.items() if name in known})
