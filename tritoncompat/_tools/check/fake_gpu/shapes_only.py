"""`--shapes-only`: skip each operator that reads, writes or makes a large tensor.

A large tensor's memory is reserved and never touched, so it keeps its address, strides and device, as a meta tensor
would not. Small tensors keep their values, since masks, lengths and positions decide which kernels a program launches.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from tritoncompat._tools.check.fake_gpu import blanks, marks, operators
from tritoncompat._tools.check.fake_gpu.operators import Keywords

if TYPE_CHECKING:
    from torch._ops import OpOverload


def mode() -> contextlib.AbstractContextManager[object]:
    """Return the mode, unless it is in force already. Autograd keeps it in force by itself."""
    in_force = torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    return contextlib.nullcontext() if any(type(each) is _ShapesOnly for each in in_force) else _ShapesOnly()


class _ShapesOnly(operators.DispatchMode):
    def __torch_dispatch__(
        self, operator: OpOverload, types: Sequence[type], args: Sequence[object] = (), kwargs: Keywords | None = None
    ) -> object:
        kwargs = kwargs or {}
        if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None:  # nothing is computed anyway
            return operator(*args, **kwargs)
        if getattr(operator, "__name__", "") in ("flex_attention", "flex_attention_backward"):
            return operators.flex_attention(operator, *args, **kwargs)
        if any(kind is not torch.Tensor and kind is not torch.nn.Parameter for kind in types):
            return NotImplemented  # a subclass, which comes back with its inner tensors
        if getattr(operator, "namespace", "") != "aten":
            return operator(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            if _is_composite(operator):  # in inference mode, those arrive whole
                with self:
                    result = operator.decompose(*args, **kwargs)
                if result is not NotImplemented:
                    return result
            return _compute_if_small(operator, args, kwargs)


def _is_composite(operator: OpOverload) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CompositeImplicitAutograd"))


def _compute_if_small(operator: OpOverload, args: Sequence[object], kwargs: Keywords) -> object:
    inputs = list(marks.tensors_in([args, kwargs]))
    moves_no_data = operator.is_view or torch.Tag.inplace_view in operator.tags or "_unsafe_view" in operator.name()
    if moves_no_data or str(kwargs.get("device")) == "meta" or any(map(blanks.is_unusual, inputs)):
        return operator(*args, **kwargs)
    try:
        on_meta = operators.MetaCall(operator, args, kwargs)
    except Exception:  # its shapes depend on values, or its arguments are wrong
        return operator(*args, **kwargs)
    written = operators.written_by(operator, args, kwargs)
    sizes = [tensor.numel() * tensor.element_size() for tensor in marks.tensors_in([inputs, on_meta.result])]
    sizes += [tensor.untyped_storage().nbytes() for tensor in written]  # a small view of a large tensor has no data
    if max(sizes, default=0) <= blanks.LARGEST_WITH_DATA:
        return operator(*args, **kwargs)
    result = on_meta.zeros()
    marks.put([result, written], "made_up")
    return result
