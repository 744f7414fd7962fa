"""Tensors that live on the CPU and say that they are on the GPU."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from types import MethodWrapperType
from typing import Any, TypeVar

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from tritoncompat._base.patching import FOR_GOOD, replace
from tritoncompat._tools.check.fake_gpu import blanks, devices, marks

T = TypeVar("T")

# Which of a torch function's arguments are tensors, devices or types depends on the function.
TorchFunction = Callable[..., Any]
Args = Sequence[Any]
Kwargs = dict[str, Any]

_UNINITIALISED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
# These hand values to Python, or give shapes that depend on values.
_READS = {
    *("item", "tolist", "numpy", "equal", "allclose", "is_nonzero"),
    *("nonzero", "unique", "masked_select", "argwhere"),
    *("__bool__", "__int__", "__float__", "__index__", "__array__", "__contains__"),
}

_modes: list[Callable[[], contextlib.AbstractContextManager[object]]] = []
_factories: Collection[object] = ()  # the functions that take the default device, if that is simulated
_run_operator: Callable[[Callable[[], object]], object] | None = None


def simulate() -> None:
    """Have tensors say that they are on the GPU, in this thread and every later one."""
    add_mode(OnGpu)
    start_thread = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]
    replace(FOR_GOOD, threading.Thread, "_bootstrap_inner", in_mode(start_thread))
    # FSDP calls this where no mode is in force.
    replace(FOR_GOOD, torch.Tensor, "record_stream", lambda tensor, stream: None)
    for name in ("from_numpy", "frombuffer"):
        replace(FOR_GOOD, torch, name, _giving_host_tensors(getattr(torch, name)))
    torch.serialization.register_package(0, _location_to_save, _restored)


def add_mode(mode: Callable[[], contextlib.AbstractContextManager[object]]) -> None:
    """Put a mode of torch's in force for good, and wherever `in_mode` is used."""
    _modes.append(mode)
    FOR_GOOD.enter_context(mode())  # which also holds it: torch 2.9 frees a mode that it pops


def run_operators_with(run: Callable[[Callable[[], object]], object]) -> None:
    """Have each call that has a tensor on the GPU made by `run`."""
    global _run_operator
    _run_operator = run


def simulate_backward() -> None:
    replace(FOR_GOOD, torch.autograd, "_engine_run_backward", in_mode(torch.autograd._engine_run_backward))


def simulate_checkpointing() -> None:
    """Checkpointing compares what it saw of a tensor inside an operation, where no mode is in force, with backward."""
    checks = torch.utils.checkpoint._allowed_determinism_checks_to_fns
    describe = checks["default"]

    def describe_without_modes(*args: object) -> object:
        with torch._C.DisableTorchFunction():
            return describe(*args)

    checks["default"] = describe_without_modes


def simulate_default_device() -> None:
    """Follow `torch.set_default_device` and `with torch.device(...)`, which torch implements by a mode of its own."""
    global _factories
    _factories = torch.utils._device._device_constructors()
    device_mode = torch.utils._device.DeviceContext
    stock = device_mode.__torch_function__

    def apply_default(
        mode: TorchFunctionMode, function: TorchFunction, types: object, args: Args = (), kwargs: Kwargs | None = None
    ) -> object:
        if torch.compiler.is_dynamo_compiling():
            return stock(mode, function, types, args, kwargs)
        kwargs = dict(kwargs or {})
        # A `with` block puts its mode above `OnGpu`. `set_default_device` puts it below, where "cuda" would fail.
        is_above_ours = any(isinstance(each, OnGpu) for each in torch.overrides._get_current_function_mode_stack())
        if is_above_ours and function in _factories and kwargs.get("device") is None:
            kwargs["device"] = mode.device
        return function(*args, **kwargs)

    replace(FOR_GOOD, device_mode, "__torch_function__", apply_default)


def in_mode(function: Callable[..., T]) -> Callable[..., T]:
    """Wrap the user's code that torch calls back. torch leaves a mode while it runs a call, so that needs it again."""

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> T:
        with contextlib.ExitStack() as stack:
            if not marks.is_tracing():
                for mode in _modes:
                    stack.enter_context(mode())
            return function(*args, **kwargs)

    return call


@contextlib.contextmanager
def outside_modes() -> Iterator[None]:
    """In the block, torch's own code sees the CPU, and nothing is marked."""
    stack = [torch.overrides._pop_mode() for _ in range(torch._C._len_torch_function_stack())]
    try:
        yield
    finally:
        for mode in reversed(stack):
            torch.overrides._push_mode(mode)


def operator_named(namespace: str, name: str) -> torch._ops.OpOverload:
    """Return the operator with a name such as "sum" or "sum.dim_IntList"."""
    packet, _, overload = name.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")


class OnGpu(TorchFunctionMode):  # type: ignore[misc]
    """Maps "cuda" to the CPU on the way into each of torch's functions, and back on the way out.

    A tensor counts as on the GPU unless its storage is marked as the host's. So what autograd makes in C++ counts too.
    """

    def __torch_function__(
        self, function: TorchFunction, types: object, args: Args = (), kwargs: Kwargs | None = None
    ) -> object:
        if torch.compiler.is_dynamo_compiling():  # which has its own hooks
            return function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if name == "__get__":
            return _attribute(function, args[0])  # type: ignore[arg-type]
        inputs = list(marks.tensors_in([args, kwargs]))
        result = _call(function, name, args, dict(kwargs or {}), inputs)
        if any(marks.has(tensor, "made_up") for tensor in inputs) and not _ignores_values(name):
            marks.put(args[0] if name == "__setitem__" else result, "made_up")
            if name in _READS:
                marks.note("value", name)
        return result


def _ignores_values(name: str) -> bool:
    return name.startswith("new_") or name.endswith("_like")


def _call(function: TorchFunction, name: str, args: Args, kwargs: Kwargs, inputs: Sequence[torch.Tensor]) -> object:
    """Call one of torch's functions. Those that name, change or tell a device each need their own treatment."""
    if function is torch.device or name == "_parse_to":  # `Module.to` reads its arguments with the second
        return function(*_with_first_spelt_out(args), **_with_device_spelt_out(kwargs))
    if name in ("cuda", "cpu") and args and isinstance(args[0], torch.Tensor):
        devices.note_named(args[1] if len(args) > 1 else kwargs.get("device"))
        return _moved(args[0], name, (), {})
    if name == "to" and args and isinstance(args[0], torch.Tensor):
        return _to(args[0], args[1:], kwargs)
    if name == "type" and len(args) == 1 and not kwargs and not _is_host(args[0]):
        return function(*args).replace("torch.", "torch.cuda.")
    if name == "type" and len(args) == 2 and "torch.cuda." in str(args[1]):  # a name or a class, such as HalfTensor
        on_cpu = getattr(args[1], "dtype", None) or args[1].replace(".cuda", "")
        return _moved(function(args[0], on_cpu), "cuda", (), {})
    if name == "type_as":
        return _to(args[0], (*args[1:], *kwargs.values()), {})
    if name == "scaled_dot_product_attention":  # the program may allow only backends that the CPU lacks
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
            return function(*args, **kwargs)
    if name == "pin_memory":
        return args[0] if marks.has(args[0], "pinned") else _pinned(args[0].clone())
    if name == "is_pinned":
        return marks.has(args[0], "pinned")
    if name == "get_device" and args and not args[0].is_meta:
        return -1 if _is_host(args[0]) else devices.current()
    return _compute(function, name, args, kwargs, inputs)


def _compute(function: TorchFunction, name: str, args: Args, kwargs: Kwargs, inputs: Sequence[torch.Tensor]) -> object:
    """Make an ordinary call on the CPU, and mark where its result would be."""
    pins = kwargs.pop("pin_memory", None)
    device = kwargs.get("device")
    if device is None and function in _factories:
        device = torch.utils._device.CURRENT_DEVICE
    if device is not None:
        devices.note_named(device)
        kwargs["device"] = "cpu" if devices.is_gpu(device) else device
    call = functools.partial(function, *args, **kwargs)
    result = call() if _run_operator is None or all(map(_is_host, inputs)) else _run_operator(call)
    # The inputs are asked again, since a call such as `set_` gives one another storage.
    is_on_host = all(map(_is_host, inputs)) if device is None else not devices.is_gpu(device)
    if name in _UNINITIALISED:
        blanks.zero(result)  # no kernel will write it, and programs read sizes back
    if name in ("as_tensor", "asarray") and inputs and _is_host(inputs[0]) != is_on_host:
        result = torch.clone(result)  # on two devices, they could not share a storage
    if is_on_host and name != "set_":  # whose storage says where it is
        marks.put(result, "host")
    return _pinned(result) if pins else result


def _pinned(tensor: torch.Tensor) -> torch.Tensor:
    marks.put(tensor, "host")
    marks.put(tensor, "pinned")
    return tensor


def _with_first_spelt_out(args: Args) -> Args:
    """Name the device that the first argument stands for. torch would ask a real accelerator, or see the CPU."""
    if args and type(args[0]) is int:
        return (f"cuda:{args[0]}", *args[1:])
    if args and isinstance(args[0], torch.Tensor) and not args[0].is_meta and not _is_host(args[0]):
        return (f"cuda:{devices.current()}", args[0].dtype, *args[1:])
    return args


def _with_device_spelt_out(kwargs: Kwargs) -> Kwargs:
    return {**kwargs, "device": f"cuda:{kwargs['device']}"} if type(kwargs.get("device")) is int else kwargs


def _attribute(getter: MethodWrapperType, tensor: torch.Tensor) -> object:
    """Read an attribute of a tensor, such as its `device`."""
    value = getter(tensor)
    name = getattr(getter.__self__, "__name__", "")
    if name == "grad" and marks.has_made_up:  # autograd's operators are not seen here
        marks.put(value, "made_up")
    if name not in ("device", "is_cuda", "is_cpu") or tensor.is_meta or _is_host(tensor):
        return value
    return torch.device("cuda", devices.current()) if name == "device" else name == "is_cuda"


def _to(tensor: torch.Tensor, args: Args, kwargs: Kwargs) -> torch.Tensor:
    """Stand for `tensor.to(*args, **kwargs)`, which takes its device in one of three ways."""
    if args and isinstance(args[0], torch.Tensor):
        return _moved(tensor, "cpu" if _is_host(args[0]) else "cuda", (args[0].dtype, *args[1:]), kwargs)
    if args and isinstance(args[0], str | int | torch.device):
        return _moved(tensor, args[0], args[1:], kwargs)
    return _moved(tensor, kwargs.pop("device", None), args, kwargs)


def _moved(tensor: torch.Tensor, device: object, args: Args, kwargs: Kwargs) -> torch.Tensor:
    """Put a tensor on a device, or with None leave it where it is. The other arguments are those of `to`."""
    devices.note_named(device)
    is_other_kind = device is not None and not devices.is_gpu(device) and torch.device(device).type != "cpu"
    if tensor.is_meta or is_other_kind:
        return tensor.to("cpu" if devices.is_gpu(device) else device, *args, **kwargs)
    to_host = _is_host(tensor) if device is None else not devices.is_gpu(device)
    result = tensor.to(*args, **kwargs) if device is None else tensor.to("cpu", *args, **kwargs)
    if result is tensor and to_host != _is_host(tensor):
        result = tensor.clone()
    if to_host:
        marks.put(result, "host")
        if kwargs.get("non_blocking") and not _is_host(tensor):  # torch pins the result of such a copy
            marks.put(result, "pinned")
    return result


def _is_host(tensor: torch.Tensor) -> bool:
    return marks.has(tensor, "host")


def _giving_host_tensors(function: TorchFunction) -> TorchFunction:
    """Wrap a function that makes tensors on the host, and that modes do not see."""

    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> torch.Tensor:
        tensor = function(*args, **kwargs)
        marks.put(tensor, "host")
        return tensor

    return call


def _location_to_save(storage: torch.UntypedStorage) -> str | None:
    """Return the device that `torch.save` notes for a storage, or None to leave that to torch."""
    return None if storage.device.type != "cpu" or marks.is_on(storage, "host") else f"cuda:{devices.current()}"


def _restored(storage: torch.UntypedStorage, location: str) -> torch.UntypedStorage | None:
    """Return the storage that `torch.load` has read for a device, or None to leave that to torch."""
    devices.note_named(location)
    if location == "cpu":
        marks.put(storage, "host")
    return storage if devices.is_gpu(location) else None
