"""Let `torch.compile` trace through calls to this library. Nothing here imports torch until torch calls it."""

from __future__ import annotations

import copy
import itertools
import types
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from tritoncompat._triton.launches import TensorSpec

if TYPE_CHECKING:
    from torch import SymInt
    from torch._dynamo.side_effects import SideEffects
    from torch._dynamo.variables import VariableTracker

F = TypeVar("F", bound=Callable[..., object])

# Dynamo cannot guard a constant result, and it must guard configs. So traced code fetches objects from here.
_results = types.ModuleType("results")
_numbers = itertools.count()
_functions: weakref.WeakValueDictionary[int, Callable[..., object]] = weakref.WeakValueDictionary()


def constant(function: F) -> F:
    """Have Dynamo call `function` while it traces, and keep the result. Eager calls pay nothing.

    `assume_constant_result` alone cannot pass kernels, configs, targets or containers of tensors. So Dynamo inlines a
    stand-in, whose arguments `_call_now` reads from the frame being traced. Tensors arrive as fake tensors.
    """

    # torch 2.4 and 2.5 look for a stand-in's closure on the original. So it has none, and its code tells it apart.
    code = _traced.__code__.replace(co_name=function.__name__)
    _functions[id(code)] = function
    return traced_as(types.FunctionType(code, globals()))(function)


def _traced(*args: object, **kwargs: object) -> object:
    call = (args, kwargs)  # noqa: F841 (`_call_now` reads it from this frame)
    is_name, result = _call_now()
    return getattr(_results, result) if is_name else result


def traced_as(stand_in: Callable[..., object]) -> Callable[[F], F]:
    """Have Dynamo trace `stand_in` wherever the decorated function is called."""

    def decorate(function: F) -> F:
        function._torchdynamo_inline = stand_in  # type: ignore[attr-defined]
        return function

    return decorate


def _call_now() -> tuple[bool, Any]:
    """Make the call that Dynamo is tracing. Return True and its name in `_results`, or False and a plain result."""
    from torch._dynamo.symbolic_convert import InstructionTranslator

    output = InstructionTranslator.current_tx().output
    args, kwargs = value_of(output.current_tx.symbolic_locals["call"], output.side_effects)
    result = _functions[id(output.current_tx.f_code)](*args, **kwargs)
    if result is None or type(result) in (bool, int, str):
        return False, result
    name = f"result_{next(_numbers)}"
    setattr(_results, name, result)
    return True, name


_call_now._dynamo_marked_constant = True  # type: ignore[attr-defined]


def value_of(variable: VariableTracker, effects: SideEffects) -> Any:
    """Return the Python value that one of Dynamo's variables stands for."""
    from torch._dynamo import variables

    if not isinstance(variable, variables.VariableTracker):  # `wrap_triton` traces without Dynamo
        return variable
    variable = variable.realize()
    kind = type(variable).__name__
    if isinstance(variable, variables.TensorVariable):
        return variable.as_proxy().node.meta["example_value"]
    if isinstance(variable, variables.SymNodeVariable):
        return variable.sym_num
    if kind == "TritonKernelVariable":
        return variable.kernel
    if kind == "TMADescriptorStableVariable":
        from tritoncompat._triton import host_descriptors

        return host_descriptors.make(value_of(variable.tensor, effects), value_of(variable.block_shape, effects))
    if isinstance(variable, variables.ConstDictVariable):
        return {value_of(key.vt, effects): value_of(item, effects) for key, item in variable.items.items()}
    if kind in ("ListVariable", "TupleVariable", "SizeVariable"):
        return (list if kind == "ListVariable" else tuple)(value_of(item, effects) for item in variable.items)
    if not isinstance(variable, variables.UserDefinedObjectVariable):
        return variable.as_python_constant()
    # An object that traced code made or changed has its attributes only among the pending side effects.
    changes = effects.store_attr_mutations.get(getattr(variable, "mutable_local", variable), {})  # its key up to 2.5
    pending = {name: value_of(item, effects) for name, item in changes.items()}
    value = variable.guard_as_python_constant() if variable.source else variable.value
    if pending:
        value = copy.copy(value)
        vars(value).update(pending)
    return value


def is_fake(tensor: object) -> bool:
    return type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")


def concrete(value: Any, exact: bool) -> Any:
    """Return what Triton's binder can take in place of an argument that may be fake or symbolic.

    A dynamic integer stays dynamic unless it must be `exact`. Like Inductor, this counts it as a multiple of 16 only
    where that is known without a new guard.
    """
    kind = type(value).__name__
    if is_fake(value):
        return TensorSpec(
            [_hint(size) for size in value.shape],
            value.dtype,
            strides=[_hint(stride) for stride in value.stride()],
            offset=_hint(value.storage_offset()),
            storage_bytes=_hint(value.untyped_storage().nbytes()),
        )
    if kind == "SymInt":
        from torch.fx.experimental.symbolic_shapes import statically_known_true

        if exact or value.node.expr.is_number:
            return int(value)
        return 16 if statically_known_true(value % 16 == 0) else 17
    if kind == "SymFloat":
        return float(value) if exact else 1.0
    if kind == "SymBool":
        return exact and bool(value)
    return tuple(concrete(item, exact) for item in value) if type(value) is tuple else value


def _hint(number: int | SymInt) -> int:
    return number if isinstance(number, int) else int(number.node.hint or 0)
