"""Write a launch's arguments as JSON, and read them back. A tensor keeps its type and layout, and none of its data.

A number, a string, a boolean or None stands as itself. Anything else is an object whose first field names its kind.
"""

from __future__ import annotations

import enum
import math
import numbers
import sys
from typing import TYPE_CHECKING, TypeGuard, TypeVar, cast

from tritoncompat._autotune.launch_lists import launch_list, names
from tritoncompat._autotune.launch_lists.launch_list import TensorValue
from tritoncompat._autotune.launch_lists.names import Stale, Unlistable
from tritoncompat._triton import arguments, kernels
from tritoncompat._triton.launches import TensorSpec
from tritoncompat._triton.protocols import TensorLike

if TYPE_CHECKING:
    from torch import dtype as TorchDType

T = TypeVar("T")

# Triton tells pointers apart by these: their alignment, and on AMD whether 32 bits reach the whole storage.
_ALIGNMENT = 16
_LARGE_STORAGE = 2**31 - 1


# Writing


def encode(value: object) -> object:
    """Return an argument as JSON, or raise `Unlistable`."""
    if isinstance(value, enum.Enum):
        return {"enum": names.of_class(type(value)), "member": value.name}
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else {"float": str(value)}
    if arguments.is_constexpr(value):
        return {"constexpr": encode(value.value)}
    if kernels.is_kernel(value):
        return {"function": names.of_kernel(value, {})}
    if isinstance(value, list):
        return {"list": [encode(item) for item in value]}
    if isinstance(value, tuple):
        named = {"class": names.of_class(type(value))} if arguments.is_named_tuple(value) else {}
        return {"tuple": [encode(item) for item in value], **named}
    if arguments.is_dtype(value):
        return {"dtype": value.name}
    if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
        return {"torch_dtype": _torch_name(value)}
    if arguments.is_descriptor(value):
        fields = {name: encode(field) for name, field in vars(value).items() if name != "base"}
        return {"descriptor": encode(value.base), **fields}
    if arguments.is_reinterpreted(value):
        return {"reinterpret": encode(value.base), "as": encode(value.dtype)}
    if _is_tensor(value) and not arguments.is_dtype(value.dtype):
        return encode_tensor(value)
    raise Unlistable(f"one of its arguments is a {type(value).__name__}")


def _is_tensor(value: object) -> TypeGuard[TensorLike]:
    return hasattr(value, "data_ptr") and hasattr(value, "dtype")


def encode_tensor(tensor: TensorLike) -> TensorValue:
    """Return a tensor's type and shape, and those parts of its layout that are not the usual ones."""
    # What `warmup` makes of a dtype has no layout, and on older releases no shape.
    shape = [int(size) for size in getattr(tensor, "shape", [1])]
    data = TensorValue(tensor=_torch_name(tensor.dtype), shape=shape)
    if not hasattr(tensor, "element_size"):
        return data
    if tuple(tensor.stride()) != TensorSpec(shape, "int8").strides:
        data["strides"] = [int(step) for step in tensor.stride()]
    if misalignment := tensor.data_ptr() % _ALIGNMENT:
        data["offset"] = max(1, misalignment // tensor.element_size())
    if hasattr(tensor, "untyped_storage"):
        storage_bytes = tensor.untyped_storage().nbytes()
    else:
        storage_bytes = getattr(tensor, "storage_bytes", 0)  # a `TensorSpec` has it
    if storage_bytes >= _LARGE_STORAGE:
        data["storage_bytes"] = storage_bytes
    return data


def _torch_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


# Reading. The file's reader has checked the fields of each kind.


def decode(data: object) -> object:
    """Return a value that compiles as the original did, or raise `Stale`. Its tensors are on torch's meta device."""
    if not isinstance(data, dict):
        return data
    match launch_list.kind_of(data):
        case "tensor":
            return _decode_tensor(cast(TensorValue, data))
        case "descriptor":
            fields = {name: decode(field) for name, field in data.items() if name != "descriptor"}
            return arguments.descriptor(decode(data["descriptor"]), fields)
        case "reinterpret":
            return arguments.reinterpreted(decode(data["reinterpret"]), decode(data["as"]))
        case "tuple":
            kind = _class_named(data["class"], tuple) if "class" in data else tuple
            return tuple.__new__(kind, map(decode, data["tuple"]))  # so that no constructor of the file's choice runs
        case "list":
            return [decode(item) for item in data["list"]]
        case "float":
            return float(data["float"])
        case "constexpr":
            return arguments.constexpr(decode(data["constexpr"]))
        case "dtype":
            return arguments.dtype(data["dtype"])
        case "torch_dtype":
            return _torch_dtype(data["torch_dtype"])
        case "enum":
            return _class_named(data["enum"], enum.Enum)[data["member"]]
        case "function":
            return _function_named(data["function"])
    raise Stale(f"it has a value of an unknown kind: {str(data)[:60]}")


def _decode_tensor(data: TensorValue) -> object:
    strides = data.get("strides")
    offset = data.get("offset", 0)
    torch = sys.modules.get("torch")
    if torch is None:
        storage_bytes = data.get("storage_bytes")
        return TensorSpec(data["shape"], data["tensor"], strides=strides, offset=offset, storage_bytes=storage_bytes)
    dtype = _torch_dtype(data["tensor"])
    layout = TensorSpec(data["shape"], "int8", strides=strides, offset=offset)  # whose bytes count the elements
    elements = max(layout.storage_bytes, data.get("storage_bytes", 0) // dtype.itemsize)
    return torch.empty(elements, dtype=dtype, device="meta").as_strided(layout.shape, layout.strides, layout.offset)


def _torch_dtype(name: str) -> TorchDType:
    torch = sys.modules.get("torch")
    dtype = None if torch is None else vars(torch).get(name)  # `getattr` would import a submodule of that name
    if torch is None or not isinstance(dtype, torch.dtype):
        raise Stale(f"torch has no type {name}")
    return dtype


def _class_named(name: str, base: type[T]) -> type[T]:
    kind = names.find(name)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise Stale(f"{name} is no {base.__name__}")
    return kind


def _function_named(name: str) -> object:
    function = names.find(name)
    if not kernels.is_kernel(function):
        raise Stale(f"{name} is no jitted function")
    return function


# Telling launches apart. An argument `is_exact` if the kernel is compiled for its very value, as for a constexpr.


def specialization(data: object, *, is_exact: bool) -> object:
    """Return the part of an encoded value on which some Triton compiles differently for some GPU."""
    if isinstance(data, dict):
        if "tensor" in data:
            return [data["tensor"], "offset" in data, "storage_bytes" in data]
        if "descriptor" in data:
            base = specialization(data["descriptor"], is_exact=False)
            return {**data, "descriptor": base, "shape": None, "strides": None}
        if "reinterpret" in data:
            return [specialization(data["reinterpret"], is_exact=False), data["as"]]
        if "tuple" in data:
            return [specialization(item, is_exact=is_exact) for item in data["tuple"]]
        return "float" if "float" in data and not is_exact else data
    if is_exact or data is None or isinstance(data, str):
        return data
    if type(data) is int:
        return [data == 1, data % 16 == 0, _fits_32_bits(data), data < 2**63]
    return type(data).__name__


def in_words(value: object, *, is_exact: bool) -> str:
    """Describe the part of an argument on which some Triton compiles differently, such as "*float16" or "int%16"."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if arguments.is_constexpr(value):
        return in_words(value.value, is_exact=True)
    if kernels.is_kernel(value):
        return kernels.name_of(value)
    if isinstance(value, tuple | list):
        return f"({','.join(in_words(item, is_exact=is_exact) for item in value)})"
    if arguments.is_host_descriptor(value):
        return f"{in_words(value.base, is_exact=False)}[{'x'.join(map(str, value.block_shape))}]"
    if _is_tensor(value):
        return _tensor_in_words(value)
    if type(value) is int and not is_exact and value != 1:
        kind = "int" if _fits_32_bits(value) else "int64"
        return f"{kind}%16" if value % 16 == 0 else kind
    if value is None or isinstance(value, str) or type(value) is int or type(value).__name__ == "dtype":
        return str(value)
    return str(value) if is_exact and isinstance(value, numbers.Number) else type(value).__name__


def _tensor_in_words(tensor: TensorLike) -> str:
    try:
        data = encode_tensor(arguments.unwrapped(tensor))
    except Exception:  # it has no address, which its launch reports
        return type(tensor).__name__
    words = [f"*{_torch_name(tensor.dtype)}"]
    if "offset" in data:
        words.append("unaligned")
    if "storage_bytes" in data:
        words.append("2GiB")
    return ",".join(words)


def _fits_32_bits(number: int) -> bool:
    return -(2**31) <= number < 2**31
