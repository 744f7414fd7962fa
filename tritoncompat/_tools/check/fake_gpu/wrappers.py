"""Run the Python that Inductor writes around a graph's kernels, on fake tensors and with no launch."""

from __future__ import annotations

import traceback
import types
from collections.abc import Sequence
from unittest import mock

import torch
from torch._subclasses import fake_tensor
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from tritoncompat._base.messages import summary
from tritoncompat.errors import UnsupportedError


def error_of(wrapper: types.ModuleType, inputs: Sequence[object]) -> NameError | None:
    """Return the error that the wrapper would raise on a GPU, or raise `UnsupportedError` if it cannot be run."""
    if torch._inductor.config.cpp_wrapper:
        raise UnsupportedError("it is written in C++")
    names = vars(wrapper)
    mode = fake_tensor.FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv())
    try:
        with mock.patch.dict(names, _stand_ins(names)), fake_tensor.unset_fake_temporarily(), mode:
            wrapper.call([_with_real_sizes(each) for each in inputs])
    except Exception as error:
        # Any other error may come from the fake tensors, as when the wrapper reads a value.
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if isinstance(error, NameError) and frame.f_globals is names:
            return error.with_traceback(None)
        raise UnsupportedError(summary(error)) from error
    return None


def _stand_ins(names: dict[str, object]) -> dict[str, object]:
    """Return what replaces the wrapper's kernels, and those of its helpers that read a tensor's memory."""

    def nothing(*args: object, **kwargs: object) -> None:
        pass

    def reinterpreted(tensor: torch.Tensor, size: Sequence[int], stride: Sequence[int], *offset: int) -> torch.Tensor:
        return tensor.new_empty_strided(size, stride)

    def from_pool(
        pool: torch.Tensor, offset: int, dtype: torch.dtype, size: Sequence[int], stride: Sequence[int]
    ) -> torch.Tensor:
        return pool.new_empty_strided(size, stride, dtype=dtype)

    helpers = {
        "assert_size_stride": nothing,
        "assert_size_stride_grouped": nothing,
        "assert_alignment": nothing,
        "copy_if_misaligned": lambda tensor: tensor,
        "copy_misaligned": lambda tensor: tensor,
        "reinterpret_tensor": reinterpreted,
        "alloc_from_pool": from_pool,
    }
    found: dict[str, object] = {name: helper for name, helper in helpers.items() if name in names}
    for name, value in names.items():
        if type(value).__module__.startswith("torch._inductor") and hasattr(type(value), "run"):
            found[name] = types.SimpleNamespace(run=nothing)
        elif name.startswith("cpp_fused"):
            found[name] = nothing
    return found


def _with_real_sizes(value: object) -> object:
    """Replace each symbol for a dynamic size in a graph's input by the value that it had when it was traced."""
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return value.node.hint
    if not isinstance(value, torch.Tensor):
        return value
    size = [_with_real_sizes(each) for each in value.shape]
    stride = [_with_real_sizes(each) for each in value.stride()]
    return torch.empty_strided(size, stride, dtype=value.dtype, device=value.device)
