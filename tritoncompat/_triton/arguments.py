"""Tell the kinds of a launch's arguments apart, and walk through them. Neither imports Triton.

Tuples, named tuples and lists are containers, and anything else is a leaf. So a `tl.constexpr` is a leaf whatever it
holds, since the kernel gets no memory through it. A host descriptor and the result of `triton.reinterpret` are leaves
that wrap a tensor.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeGuard

from tritoncompat._triton.protocols import Arguments, Constexpr, HostDescriptor, Reinterpreted, TritonDType


def _is_instance(value: object, module: str, name: str) -> bool:
    """Say whether a value is of one of Triton's classes. Until Triton has been imported, no value is."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def is_constexpr(value: object) -> TypeGuard[Constexpr]:
    return _is_instance(value, "triton.language", "constexpr")


def is_dtype(value: object) -> TypeGuard[TritonDType]:
    """Say whether a value is one of Triton's scalar types, which `dtype` can make again from its name."""
    return type(value) is getattr(sys.modules.get("triton.language"), "dtype", None)


def is_reinterpreted(value: object) -> TypeGuard[Reinterpreted]:
    return _is_instance(value, "triton", "TensorWrapper")


def is_host_descriptor(value: object) -> TypeGuard[HostDescriptor]:
    """Say whether a value is a tensor descriptor that was made on the host, Triton's or Gluon's."""
    # They share no base class. `hasattr` would load a lazy object, and is true of any mock.
    fields = getattr(value, "__dict__", ())
    return "block_shape" in fields and "base" in fields


def is_descriptor(value: object) -> TypeGuard[HostDescriptor]:
    """Say whether a value is Triton's plain host descriptor, which `descriptor` can make again. Gluon's is not."""
    return type(value).__module__ == "triton.tools.tensor_descriptor"


def is_named_tuple(value: object) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields") and hasattr(value, "_make")


def is_pointer(value: object) -> bool:
    """Say whether a leaf gives the kernel memory: a tensor, a wrapper of one, or the opaque descriptor of 3.2."""
    return hasattr(value, "data_ptr") or is_host_descriptor(value) or hasattr(value, "tma_desc_cpu_ptr")


def unwrapped(value: object) -> Any:
    """Return the tensor under a host descriptor or a `triton.reinterpret`. Return any other value as it is."""
    while is_host_descriptor(value) or is_reinterpreted(value):
        value = value.base
    return value


def leaves(arguments: Mapping[str, object]) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each leaf, in the order of the launch.

    >>> list(leaves({"n": 1, "pair": (2, [3])}))
    [('n', 1), ('pair[0]', 2), ('pair[1][0]', 3)]
    """
    for name, value in arguments.items():
        if isinstance(value, (tuple, list)):
            yield from leaves({f"{name}[{index}]": item for index, item in enumerate(value)})
        else:
            yield name, value


def tensors(arguments: Mapping[str, object]) -> Iterator[tuple[str, Any]]:
    """Yield the name and the `unwrapped` value of each leaf that gives the kernel memory."""
    for name, value in leaves(arguments):
        if is_pointer(value):
            yield name, unwrapped(value)


def map_leaves(value: object, change: Callable[[Any], object]) -> Any:
    """Return one argument with `change` applied to each of its leaves. Containers keep their classes."""
    if not isinstance(value, (tuple, list)):
        return change(value)
    items = [map_leaves(item, change) for item in value]
    if isinstance(value, tuple) and all(new is old for new, old in zip(items, value, strict=True)):
        return value
    kind: Any = type(value)
    return kind._make(items) if is_named_tuple(value) else kind(items)


def map_tensors(value: object, change: Callable[[Any], object]) -> Any:
    """Return one argument with `change` applied to each tensor in it. A wrapper is copied around the new tensor."""

    def change_leaf(leaf: object) -> object:
        if is_host_descriptor(leaf) or is_reinterpreted(leaf):
            return with_base(leaf, change_leaf(leaf.base))
        return change(leaf) if hasattr(leaf, "data_ptr") else leaf

    return map_leaves(value, change_leaf)


def with_base(wrapper: object, base: object) -> Any:
    """Return a copy of a host descriptor or a `triton.reinterpret` that wraps `base`, and shares no list with it."""
    # The constructors are avoided, since they refuse a tensor that stands in for another, such as a meta tensor.
    duplicate = copy.copy(wrapper)
    fields = vars(duplicate)
    fields.update({name: list(item) for name, item in fields.items() if isinstance(item, list)}, base=base)
    if is_reinterpreted(wrapper):  # it keeps these of its tensor
        fields.update({name: getattr(base, name) for name in ("data", "device", "shape") if hasattr(base, name)})
    return duplicate


def constexpr(value: object) -> object:
    import triton.language as tl

    return tl.constexpr(value)


def dtype(name: str) -> object:
    import triton.language as tl

    return tl.dtype(name)


def reinterpreted(base: object, element_type: object) -> object:
    import triton

    return triton.reinterpret(base, element_type)


def descriptor(base: object, fields: Arguments) -> object:
    """Make a host descriptor, with those of the fields that this release has."""
    from triton.tools.tensor_descriptor import TensorDescriptor

    known = TensorDescriptor.__dataclass_fields__
    return TensorDescriptor(base, **{name: value for name, value in fields.items() if name in known})
