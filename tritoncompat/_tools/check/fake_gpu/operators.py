"""Skip the operators that the CPU cannot compute. They give zeros, in the shapes that their Meta kernels work out."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map, tree_map_only

from tritoncompat._base.messages import needs_a_gpu
from tritoncompat._tools.check.fake_gpu import blanks, marks, tensors

if TYPE_CHECKING:
    from torch._ops import HigherOrderOperator, OpOverload

T = TypeVar("T")
Keywords = Mapping[str, object]

_MOST_SCORES = 2**18  # Eager flex_attention holds them all, and may call an operator of the user's for each.
_libraries: list[torch.library.Library] = []  # a library's kernels go when it is freed


def simulate() -> None:
    """Give the CPU a kernel for every operator that has none, or that lacks a type."""
    tensors.run_operators_with(with_any_type)
    library = torch.library.Library("_", "IMPL")
    if hasattr(library, "fallback"):  # from torch 2.5
        library.fallback(_without_cpu_kernel, "CPU")
        _libraries.append(library)


def _without_cpu_kernel(operator: OpOverload, *args: object, **kwargs: object) -> object:
    inputs = list(marks.tensors_in([args, kwargs]))
    if inputs and all(marks.has(tensor, "host") for tensor in inputs):  # it would fail beside a real GPU too
        raise NotImplementedError(f"Could not run '{operator.name()}' with arguments from the 'CPU' backend.")
    if operator is torch.ops.aten.record_stream.default:
        return None
    return _skip(operator, args, kwargs)


def or_from_meta(kernel: Callable[..., object], namespace: str, name: str) -> Callable[..., object]:
    """Wrap the Python kernel of a custom operator. If it calls native code that needs a GPU, it is skipped."""

    def call(*args: object, **kwargs: object) -> object:
        try:
            return kernel(*args, **kwargs)
        except Exception as error:
            if not needs_a_gpu(error):
                raise
        return _skip(tensors.operator_named(namespace, name.rpartition("::")[2]), args, kwargs)

    return call


def _skip(operator: OpOverload, args: Sequence[object], kwargs: Keywords) -> object:
    with torch._C.DisableTorchFunction():
        result = MetaCall(operator, args, kwargs).zeros() if operator._schema.returns else None
    marks.note("operator", operator.name())
    marks.put([result, written_by(operator, args, kwargs)], "made_up")
    return result


class MetaCall:
    """One call of an operator on the meta device, where only shapes are computed. `result` is what it gives there."""

    def __init__(self, operator: OpOverload, args: Sequence[object], kwargs: Keywords) -> None:
        self._originals: dict[torch.Tensor, torch.Tensor] = {}
        meta_args, meta_kwargs = tree_map(self._on_meta, (list(args), dict(kwargs)))
        takes_device = any(each.name == "device" and each.kwarg_only for each in operator._schema.arguments)
        if takes_device and not self._originals:  # a factory, which has no input to take its device from
            meta_kwargs.update(device=torch.device("meta"), pin_memory=None)
        self.result = operator(*meta_args, **meta_kwargs)

    def zeros(self) -> object:
        """Return the result on the CPU. An input that the operator returns stays itself, and the rest are zeros."""
        return tree_map_only(torch.Tensor, self._on_cpu, self.result)

    def _on_meta(self, value: object) -> object:
        if isinstance(value, torch.Tensor):
            shaped = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
            self._originals[shaped] = value
            return shaped
        if isinstance(value, torch._C.Generator):
            return None
        return torch.device("meta") if isinstance(value, torch.device) else value

    def _on_cpu(self, shaped: torch.Tensor) -> torch.Tensor:
        original = self._originals.get(shaped)
        if original is None:
            return blanks.like(shaped)
        return original if original.shape == shaped.shape else original.resize_(shaped.shape)


def named_arguments(operator: OpOverload, args: Sequence[object], kwargs: Keywords) -> dict[str, object]:
    names = (parameter.name for parameter in operator._schema.arguments)
    return {**dict(zip(names, args, strict=False)), **kwargs}


def written_by(operator: OpOverload, args: Sequence[object], kwargs: Keywords) -> list[torch.Tensor]:
    """Return the inputs that an operator changes in place."""
    given = named_arguments(operator, args, kwargs)
    written = [each.name for each in operator._schema.arguments if each.alias_info and each.alias_info.is_write]
    return list(marks.tensors_in([given.get(name) for name in written]))


class DispatchMode(TorchDispatchMode):  # type: ignore[misc]
    """The base of our modes, under which `torch.compile` works as it does without one."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or Dynamo would trace nothing

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator would import it


class _AnyType(DispatchMode):
    """Treats an operator whose CPU kernel lacks a type like one that has no CPU kernel."""

    def __torch_dispatch__(
        self, operator: OpOverload, types: Sequence[type], args: Sequence[object] = (), kwargs: Keywords | None = None
    ) -> object:
        try:
            return operator(*args, **(kwargs or {}))
        except RuntimeError as error:
            if not _lacks_type(error):
                raise
        return _without_cpu_kernel(operator, *args, **(kwargs or {}))


def with_any_type(call: Callable[[], T]) -> T:
    """Make a call. If a CPU kernel lacks one of its types, make it again under a mode that skips that operator."""
    try:
        return call()
    except RuntimeError as error:
        if not _lacks_type(error):
            raise
    with _AnyType():
        return call()


def _lacks_type(error: Exception) -> bool:
    # torch has no class for this error, so its text must tell.
    return " not implemented for '" in str(error)


def flex_attention(operator: HigherOrderOperator, query: torch.Tensor, key: torch.Tensor, *others: object) -> object:
    """Compute flex_attention or its backward if it is small, and otherwise give zeros."""
    if math.prod(query.shape[:-1]) * key.shape[-2] <= _MOST_SCORES:
        return operator(query, key, *others)
    with torch._C.DisableTorchFunction():
        with FakeTensorMode(static_shapes=True, allow_non_fake_inputs=True) as mode:
            fakes = operator(*tree_map_only(torch.Tensor, mode.from_tensor, (query, key, *others)))
        result = tree_map_only(torch.Tensor, blanks.like, fakes)
    marks.put(result, "made_up")
    return result
