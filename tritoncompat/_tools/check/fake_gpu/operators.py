"""Operators that are not computed: they get their outputs' shapes from their Meta kernels, and give zeros."""

from __future__ import annotations

import ctypes
import math
import mmap
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map, tree_map_only

from tritoncompat._base.messages import needs_a_gpu
from tritoncompat._tools.check.fake_gpu import marks

_LARGEST_WITH_DATA = 2**20  # bytes
_MOST_SCORES = 2**18  # Eager flex_attention holds them all, and may call an operator of the user's for each.
_MAP_NORESERVE = 0x4000
_BEYOND_THE_HEAP = 2**32  # bytes. The system refuses to reserve more than it has, even if nothing is ever written.
_madvise = ctypes.CDLL(None).madvise
_libraries: list[object] = []


def fall_back_on_meta() -> None:
    """Give the CPU a kernel for every operator that has none."""
    library = torch.library.Library("_", "IMPL")
    if hasattr(library, "fallback"):  # from torch 2.5
        library.fallback(_without_cpu_kernel, "CPU")
        _libraries.append(library)


def _without_cpu_kernel(operator: Any, *args: Any, **kwargs: Any) -> Any:
    inputs = list(marks.tensors_in([args, kwargs]))
    if inputs and all(marks.has(tensor, "host") for tensor in inputs):
        raise NotImplementedError(f"Could not run '{operator.name()}' with arguments from the 'CPU' backend.")
    return None if operator is torch.ops.aten.record_stream.default else _from_meta(operator, args, kwargs)


def or_from_meta(kernel: Callable[..., Any], namespace: str, name: str) -> Callable[..., Any]:
    """Wrap the Python kernel of a custom operator. If it calls native code that needs a GPU, it counts as none."""

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return kernel(*args, **kwargs)
        except Exception as error:
            if not needs_a_gpu(error):
                raise
        packet, _, overload = name.rpartition("::")[2].partition(".")
        return _from_meta(getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default"), args, kwargs)

    return call


def _from_meta(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    with torch._C.DisableTorchFunction():
        result = zeros_for(operator, args, kwargs) if operator._schema.returns else None
    marks.note("operator", operator.name())
    marks.put([result, _written(operator, args, kwargs)], "made_up")
    return result


def zeros_for(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Return zeros in the shapes of an operator's result."""
    return blanks(*_on_meta(operator, args, kwargs))


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or Dynamo would trace nothing

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator would import it


class _AnyType(_Mode):
    """Treats an operator whose CPU kernel lacks a type like one that has no CPU kernel."""

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return operator(*args, **(kwargs or {}))
        except RuntimeError as error:
            if not _lacks_type(error):
                raise
        return _without_cpu_kernel(operator, *args, **(kwargs or {}))


def with_any_type(call: Callable[[], Any]) -> Any:
    """Make a call, and again under `_AnyType` if a CPU kernel lacks one of its types."""
    try:
        return call()
    except RuntimeError as error:
        if not _lacks_type(error):
            raise
    with _AnyType():
        return call()


def _lacks_type(error: Exception) -> bool:
    return " not implemented for '" in str(error)


class ShapesOnly(_Mode):
    """Skips each operator that reads, writes or makes a large tensor, whose memory is reserved and never touched.

    Small tensors keep their values, since masks, lengths and positions decide which kernels a program launches.
    """

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None:  # nothing is computed anyway
            return operator(*args, **kwargs)
        if getattr(operator, "__name__", "") in ("flex_attention", "flex_attention_backward"):
            return flex_attention(operator, *args, **kwargs)
        if any(kind is not torch.Tensor and kind is not torch.nn.Parameter for kind in types):
            return NotImplemented  # a subclass, which comes back with its inner tensors
        if getattr(operator, "namespace", "") != "aten":
            return operator(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            with self:  # in inference mode, composite operators arrive whole
                result = operator.decompose(*args, **kwargs) if _is_composite(operator) else NotImplemented
            return self._compute_if_small(operator, args, kwargs) if result is NotImplemented else result

    def _compute_if_small(self, operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        inputs = list(marks.tensors_in([args, kwargs]))
        moves_no_data = operator.is_view or torch.Tag.inplace_view in operator.tags or "_unsafe_view" in operator.name()
        if moves_no_data or str(kwargs.get("device")) == "meta" or any(map(_is_unusual, inputs)):
            return operator(*args, **kwargs)
        try:
            result, originals = _on_meta(operator, args, kwargs)
        except Exception:  # its shapes depend on values, or its arguments are wrong
            return operator(*args, **kwargs)
        sizes = [tensor.numel() * tensor.element_size() for tensor in marks.tensors_in([inputs, result])]
        written = _written(operator, args, kwargs)
        sizes += [tensor.untyped_storage().nbytes() for tensor in written]
        if max(sizes, default=0) <= _LARGEST_WITH_DATA:
            return operator(*args, **kwargs)
        result = blanks(result, originals)
        marks.put([result, written], "made_up")
        return result


def flex_attention(operator: Any, query: Any, key: Any, *others: Any) -> Any:
    """Compute flex_attention or its backward if it is small, and otherwise give zeros."""
    if math.prod(query.shape[:-1]) * key.shape[-2] <= _MOST_SCORES:
        return operator(query, key, *others)
    with torch._C.DisableTorchFunction():
        with FakeTensorMode(static_shapes=True, allow_non_fake_inputs=True) as mode:
            fakes = operator(*tree_map_only(torch.Tensor, mode.from_tensor, (query, key, *others)))
        result = blanks(fakes, {})
    marks.put(result, "made_up")
    return result


def _is_composite(operator: Any) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CompositeImplicitAutograd"))


def _is_unusual(tensor: Any) -> bool:
    return bool(tensor.is_meta or tensor.layout != torch.strided or tensor.is_nested)


def _written(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    parameters = operator._schema.arguments
    given = {**dict(zip((each.name for each in parameters), args, strict=False)), **kwargs}
    return list(
        marks.tensors_in([given.get(each.name) for each in parameters if each.alias_info and each.alias_info.is_write])
    )


def _on_meta(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, dict[Any, Any]]:
    """Return the result on the meta device, and for each of the inputs there the tensor that it stands for."""
    originals = {}

    def moved(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            twin = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
            originals[twin] = value
            return twin
        if isinstance(value, torch._C.Generator):
            return None
        return torch.device("meta") if isinstance(value, torch.device) else value

    args, kwargs = tree_map(moved, (list(args), kwargs))
    if not originals and any(each.name == "device" and each.kwarg_only for each in operator._schema.arguments):
        kwargs.update(device=torch.device("meta"), pin_memory=None)
    return operator(*args, **kwargs), originals


def blanks(result: Any, originals: dict[Any, Any]) -> Any:
    def blank(twin: Any) -> Any:
        if twin in originals:
            return originals[twin] if originals[twin].shape == twin.shape else originals[twin].resize_(twin.shape)
        size = twin.untyped_storage().nbytes()
        if size >= _BEYOND_THE_HEAP:
            pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
            return (
                torch._C._VariableFunctions.frombuffer(pages, dtype=twin.dtype)
                .as_strided(twin.shape, twin.stride())
                .detach()
            )
        tensor = torch.empty_strided(twin.shape, twin.stride(), dtype=twin.dtype, device="cpu")
        zero(tensor)
        return tensor

    return tree_map_only(torch.Tensor, blank, result)


def zero(tensor: Any) -> None:
    """Clear new memory. Whole pages are handed back to the system instead, which clears them when they are read."""
    with torch._C.DisableTorchFunction():
        if _is_unusual(tensor) or type(tensor) is not torch.Tensor:
            return
        start, size = tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes()
    head, tail = -start % mmap.PAGESIZE, (start + size) % mmap.PAGESIZE
    pages = ctypes.c_void_p(start + head), ctypes.c_size_t(size - head - tail)
    if size <= _LARGEST_WITH_DATA or _madvise(*pages, mmap.MADV_DONTNEED):
        head, tail = size, 0
    ctypes.memset(start, 0, head)
    ctypes.memset(start + size - tail, 0, tail)
