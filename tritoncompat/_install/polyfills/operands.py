"""Read a kernel's calls and convert their operands, in the same way for the compiler and the interpreter."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import plain

Number = bool | int | float

_SMALLEST_FLOAT32 = 2.0**-126
_LARGEST_FLOAT32 = (2 - 2.0**-23) * 2.0**127


def is_call_of(call: Call, name: str) -> bool:
    """Say whether a call is of `tl.<name>`, or of a tensor's method of that name."""
    # The interpreter wraps a function anew for each module that exports it.
    if any(call.function is vars(module).get(name, NotImplemented) for module in (tl, tl.core, tl.math)):
        return True
    is_method = isinstance(getattr(call.function, "__self__", None), tl.tensor)
    return is_method and getattr(call.function, "__func__", None) is vars(tl.tensor).get(name, NotImplemented)


def positional(call: Call) -> tuple[Any, ...]:
    """Return a call's positional arguments. Those of a tensor's method start with the tensor."""
    owner = getattr(call.function, "__self__", None)
    return (owner, *call.args) if isinstance(owner, tl.tensor) else call.args


def arguments(call: Call, name: str, *parameters: str) -> dict[str, Any] | None:
    """Return the arguments of a call of `tl.<name>` by the names of its parameters, or None for any other call.

    An argument that is None is left out. A call that gives one twice, or too many, is left for Triton to refuse.
    """
    if not is_call_of(call, name):
        return None
    values = positional(call)
    if len(values) > len(parameters) or not call.kwargs.keys().isdisjoint(parameters[: len(values)]):
        return None
    given = {**dict(zip(parameters, values, strict=False)), **call.kwargs}
    return {parameter: value for parameter, value in given.items() if plain(value) is not None}


def stock(site: Site, function: object, /, *args: object, **kwargs: object) -> Any:
    """Call one of Triton's functions with its own meaning, which no hook changes."""
    return site.stock_call(Call(function, args, kwargs))


def literal(value: object) -> Number | None:
    """Return the number that a literal or a constexpr stands for, or None for anything else."""
    number = plain(value)
    return number if isinstance(number, bool | int | float) else None


def dtype_of(value: Any) -> Any:
    """Return the type of a tensor's elements, or None for anything else."""
    return value.dtype if isinstance(value, tl.tensor) else None


def has_type(value: Any, *dtypes: object) -> bool:
    """Say whether a value is a tensor of one of these types."""
    return isinstance(value, tl.tensor) and value.dtype in dtypes


def shape_of(tensor: Any) -> list[int]:
    """Return a tensor's shape as plain integers."""
    return [plain(size) for size in tensor.shape]


def own_type(number: Number) -> Any:
    """Return the type that a number has when it stands alone, which is the same on every release."""
    if isinstance(number, bool):
        return tl.int1
    if isinstance(number, int):
        return next((dtype for dtype in (tl.int32, tl.uint32, tl.int64) if fits(number, dtype)), tl.uint64)
    is_normal = _SMALLEST_FLOAT32 <= abs(number) <= _LARGEST_FLOAT32
    return tl.float32 if is_normal or number == 0 or not math.isfinite(number) else tl.float64


def fits(number: int, dtype: Any) -> bool:
    """Say whether an integer lies in the range of an integer type."""
    count = 1 << dtype.int_bitwidth
    lowest = -count // 2 if dtype.is_int_signed() else 0
    return bool(lowest <= number < lowest + count)


def as_tensor(site: Site, value: object) -> Any:
    """Make a literal a tensor of its own type. Any other value is returned as it is."""
    number = literal(value)
    return value if number is None else cast(site, number, own_type(number))


def cast(site: Site, value: Any, dtype: Any) -> Any:
    """Convert a tensor or a literal to a tensor of this type."""
    number = literal(value)
    if number is None:
        return value if value.dtype == dtype else stock(site, tl.cast, value, dtype)
    if dtype.is_floating() and dtype.primitive_bitwidth < 32:
        # Not every release can make a constant of a narrow float, and some lose its small digits.
        return stock(site, tl.cast, cast(site, number, tl.float32), dtype)
    return stock(site, tl.full, [], float(number) if dtype.is_floating() else number, dtype)


def is_sequence(value: object) -> bool:
    """Say whether a value is a tuple or a list of a kernel's. From 3.3 the compiler has a class of its own for both."""
    return isinstance(value, (tuple, list, getattr(tl, "tuple", tuple)))


def as_tuple(values: list[Any]) -> Any:
    """Return what a kernel gets for a tuple of these values."""
    return getattr(tl, "tuple", tuple)(values)


def axis_from(axis: object, rank: int) -> int:
    """Return an axis of a block of this rank, counted from the front."""
    number = plain(axis)
    if not isinstance(number, int) or not -rank <= number < rank:
        raise ValueError(f"A block of rank {rank} has no axis {number}.")
    return number % rank


def supplied(site: Site, owner: object, name: str, functions: Mapping[str, Callable[..., object]]) -> object:
    """Answer a hook for a missing attribute with one of these functions, as `tl.<name>` or as a tensor's method.

    Each takes the site before the arguments of the kernel's call.
    """
    if name not in functions:
        return NotImplemented
    if isinstance(owner, tl.tensor):
        return functools.partial(functions[name], site, owner)
    return functools.partial(functions[name], site) if owner is tl else NotImplemented
