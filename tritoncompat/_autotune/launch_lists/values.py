"""A launch's arguments as JSON, and back. A tensor keeps its type and layout, and none of its data.

A number, a string, a boolean or None stands as itself. Anything else is an object whose first field names its kind.
"""

from __future__ import annotations

import enum
import math
import numbers
import sys
from typing import Any

from tritoncompat._autotune.launch_lists import names
from tritoncompat._autotune.launch_lists.names import Stale, Unlistable
from tritoncompat._triton import arguments, kernels
from tritoncompat._triton.launches import TensorSpec, is_host_descriptor

Json = Any

# Triton tells pointers apart by these: their alignment, and on AMD whether 32 bits reach the whole storage.
_ALIGNMENT = 16
_LARGE_STORAGE = 2**31 - 1


def encode(value: Any) -> Json:
    if isinstance(value, enum.Enum):
        return {"enum": names.of_class(type(value)), "member": value.name}
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else {"float": str(value)}
    if kernels.is_kernel(value) and not arguments.is_constexpr(value):
        return {"function": names.of_kernel(value, {})}
    if isinstance(value, tuple | list):
        kind = {"class": names.of_class(type(value))} if hasattr(value, "_fields") else {}
        return {"list" if isinstance(value, list) else "tuple": [encode(item) for item in value], **kind}
    if arguments.is_constexpr(value):
        return {"constexpr": encode(value.value)}
    if arguments.is_dtype(value):
        return {"dtype": value.name}
    if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
        return {"torch_dtype": _torch_name(value)}
    if arguments.is_descriptor(value):
        return {"descriptor": encode(value.base), **{k: encode(v) for k, v in vars(value).items() if k != "base"}}
    if arguments.is_reinterpreted(value):
        return {"reinterpret": encode(value.base), "as": encode(value.dtype)}
    if hasattr(value, "data_ptr") and hasattr(value, "dtype") and not arguments.is_dtype(value.dtype):
        return _encode_tensor(value)
    raise Unlistable(f"one of its arguments is a {type(value).__name__}")


def decode(data: Json) -> Any:
    """Return a value that compiles as the original did. Its tensors are on torch's meta device."""
    if not isinstance(data, dict | list):
        return data
    for kind, make in _DECODERS.items():
        if isinstance(data, dict) and kind in data:
            return make(data[kind], data)
    raise Stale(f"it has a value of an unknown kind: {str(data)[:60]}")


def specialization(data: Json, *, is_exact: bool) -> Json:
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
        return [data == 1, data % 16 == 0, -(2**31) <= data < 2**31, data < 2**63]
    return type(data).__name__


def in_words(value: Any, *, is_exact: bool) -> str:
    """Describe the part of an argument on which some Triton compiles differently, such as "*float16" or "int%16"."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if kernels.is_kernel(value) and not arguments.is_constexpr(value):
        return kernels.name_of(value)
    if arguments.is_constexpr(value):
        return in_words(value.value, is_exact=True)
    if isinstance(value, tuple | list):
        return f"({','.join(in_words(item, is_exact=is_exact) for item in value)})"
    if is_host_descriptor(value):
        return f"{in_words(value.base, is_exact=False)}[{'x'.join(map(str, value.block_shape))}]"
    if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
        try:
            data = _encode_tensor(value.base if arguments.is_reinterpreted(value) else value)
        except Exception:  # it has no address, which its launch reports
            return type(value).__name__
        return f"*{_torch_name(value.dtype)}" + ",unaligned" * ("offset" in data) + ",2GiB" * ("storage_bytes" in data)
    if type(value) is int and not is_exact and value != 1:
        return ("int" if -(2**31) <= value < 2**31 else "int64") + "%16" * (value % 16 == 0)
    if value is None or isinstance(value, str) or type(value) is int or type(value).__name__ == "dtype":
        return str(value)
    return str(value) if is_exact and isinstance(value, numbers.Number) else type(value).__name__


def _encode_tensor(tensor: Any) -> Json:
    shape = [int(size) for size in getattr(tensor, "shape", [1])]
    data: Json = {"tensor": _torch_name(tensor.dtype), "shape": shape}
    if not hasattr(tensor, "element_size"):  # what `warmup` makes of a dtype
        return data
    if tuple(tensor.stride()) != TensorSpec(shape, "int8").strides:
        data["strides"] = [int(step) for step in tensor.stride()]
    if misalignment := tensor.data_ptr() % _ALIGNMENT:
        data["offset"] = max(1, misalignment // tensor.element_size())
    size = (
        tensor.untyped_storage().nbytes() if hasattr(tensor, "untyped_storage") else getattr(tensor, "storage_bytes", 0)
    )
    if size >= _LARGE_STORAGE:
        data["storage_bytes"] = size
    return data


def _decode_tensor(dtype: str, data: Json) -> object:
    layout = {"strides": data.get("strides"), "offset": data.get("offset", 0)}
    torch = sys.modules.get("torch")
    if torch is None:
        return TensorSpec(data["shape"], dtype, **layout, storage_bytes=data.get("storage_bytes"))
    elements, kind = TensorSpec(data["shape"], "int8", **layout), _torch_dtype(dtype)
    count = max(elements.storage_bytes, data.get("storage_bytes", 0) // kind.itemsize)
    return torch.empty(count, dtype=kind, device="meta").as_strided(elements.shape, elements.strides, elements.offset)


def _torch_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def _torch_dtype(name: str) -> Any:
    torch = sys.modules.get("torch")
    dtype = getattr(torch, "__dict__", {}).get(name)
    if torch is None or not isinstance(dtype, torch.dtype):
        raise Stale(f"torch has no type {name}")
    return dtype


def _found(name: str, base: type) -> Any:
    kind = names.find(name)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise Stale(f"{name} is no {base.__name__}")
    return kind


def _decode_tuple(items: list[Json], data: Json) -> object:
    return tuple.__new__(_found(data["class"], tuple) if "class" in data else tuple, map(decode, items))


def _decode_function(name: str, data: Json) -> object:
    if not kernels.is_kernel(function := names.find(name)):
        raise Stale(f"{name} is no jitted function")
    return function


_DECODERS: dict[str, Any] = {
    "tensor": _decode_tensor,
    "descriptor": lambda base, data: arguments.descriptor(
        decode(base), {name: decode(value) for name, value in data.items() if name != "descriptor"}
    ),
    "reinterpret": lambda base, data: arguments.reinterpreted(decode(base), decode(data["as"])),
    "tuple": _decode_tuple,
    "list": lambda items, data: [decode(item) for item in items],
    "float": lambda text, data: float(text),
    "constexpr": lambda value, data: arguments.constexpr(decode(value)),
    "dtype": lambda name, data: arguments.dtype(name),
    "torch_dtype": lambda name, data: _torch_dtype(name),
    "enum": lambda name, data: _found(name, enum.Enum)[data["member"]],
    "function": _decode_function,
}
