"""Tensors that live on the CPU and say that they are on the GPU."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch._guards
import torch.utils._device
import torch.utils.checkpoint
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from tritoncompat._tools.check.fake_gpu import devices, marks, operators

_UNINITIALISED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
# These hand values to Python, or give shapes that depend on values.
_READS = {
    "item",
    "tolist",
    "numpy",
    "equal",
    "allclose",
    "nonzero",
    "unique",
    "masked_select",
    "argwhere",
    "is_nonzero",
}
_READS |= {f"__{name}__" for name in ("bool", "int", "float", "index", "array", "contains")}
_FACTORIES = torch.utils._device._device_constructors()
_stock_default_device = torch.utils._device.DeviceContext.__torch_function__

_modes: list[Callable[[], Any]] = []
_entered = contextlib.ExitStack()  # torch 2.9 frees a mode that it pops, unless someone else holds it


class OnGpu(TorchFunctionMode):  # type: ignore[misc]
    """Maps "cuda" to the CPU on the way in, and back on the way out.

    A tensor counts as on the GPU unless its storage is marked as the host's. So what autograd makes in C++ counts too.
    """

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():  # which has its own hooks
            return function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if name == "__get__":
            return _attribute(function, args[0])
        inputs = list(marks.tensors_in([args, kwargs]))
        result = _call(function, name, args, dict(kwargs or {}), inputs)
        if any(marks.has(tensor, "made_up") for tensor in inputs) and not _ignores_values(name):
            marks.put(args[0] if name == "__setitem__" else result, "made_up")
            if name in _READS:
                marks.note("value", name)
        return result


def _ignores_values(name: str) -> bool:
    return name.startswith("new_") or name.endswith("_like")


def _call(function: Any, name: str, args: Any, kwargs: dict[str, Any], inputs: list[Any]) -> Any:
    if function is torch.device or name == "_parse_to":  # `Module.to` reads its arguments with the second
        return function(*_spelt_out(args), **_with_device_spelt_out(kwargs))
    if name in ("to", "cuda", "cpu") and args and isinstance(args[0], torch.Tensor):
        return _moved(name, args, kwargs)
    if name == "type" and len(args) == 1 and not kwargs and not _is_host(args[0]):
        return function(*args).replace("torch.", "torch.cuda.")
    if name == "type" and len(args) == 2 and "torch.cuda." in str(args[1]):  # a name or a class, such as HalfTensor
        return _moved("cuda", (function(args[0], getattr(args[1], "dtype", None) or args[1].replace(".cuda", "")),), {})
    if name == "type_as":
        return _moved("to", (*args, *kwargs.values()), {})
    if name == "scaled_dot_product_attention":  # the program may allow only backends that the CPU lacks
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
            return function(*args, **kwargs)
    if name == "pin_memory":
        return args[0] if marks.has(args[0], "pinned") else _pinned(args[0].clone())
    if name == "is_pinned":
        return marks.has(args[0], "pinned")
    if name == "get_device" and args and not args[0].is_meta:
        return -1 if _is_host(args[0]) else devices.current()
    device, pins = kwargs.get("device"), kwargs.pop("pin_memory", None)
    if device is None and function in _FACTORIES:
        device = torch.utils._device.CURRENT_DEVICE
    if device is not None:
        devices.note_named(device)
        kwargs["device"] = "cpu" if devices.is_gpu(device) else device
    call = functools.partial(function, *args, **kwargs)
    result = call() if all(map(_is_host, inputs)) else operators.with_any_type(call)
    result = _placed(result, name, device, inputs)
    return _pinned(result) if pins else result


def _pinned(tensor: Any) -> Any:
    marks.put(tensor, "host")
    marks.put(tensor, "pinned")
    return tensor


def _spelt_out(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """A bare index needs a real accelerator, and a tensor would give away its real device."""
    if args and type(args[0]) is int:
        return (f"cuda:{args[0]}", *args[1:])
    if args and isinstance(args[0], torch.Tensor) and not args[0].is_meta and not _is_host(args[0]):
        return (f"cuda:{devices.current()}", args[0].dtype, *args[1:])
    return args


def _with_device_spelt_out(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {**kwargs, "device": f"cuda:{kwargs['device']}"} if type(kwargs.get("device")) is int else kwargs


def _placed(result: Any, name: str, device: Any, inputs: list[Any]) -> Any:
    on_host = all(map(_is_host, inputs)) if device is None else not devices.is_gpu(device)
    if name in _UNINITIALISED:
        operators.zero(result)  # no kernel will write it, and programs read sizes back
    if name in ("as_tensor", "asarray") and inputs and _is_host(inputs[0]) != on_host:
        result = result.clone()
    if on_host and name != "set_":  # whose storage says where it is
        marks.put(result, "host")
    return result


def _attribute(getter: Any, tensor: Any) -> Any:
    value = getter(tensor)
    name = getattr(getter.__self__, "__name__", "")
    if name == "grad" and marks.has_made_up:  # autograd's operators are not seen here
        marks.put(value, "made_up")
    if name not in ("device", "is_cuda", "is_cpu") or tensor.is_meta or _is_host(tensor):
        return value
    return torch.device("cuda", devices.current()) if name == "device" else name == "is_cuda"


def _moved(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    tensor, *rest = args
    if name != "to":
        devices.note_named(rest[0] if rest else kwargs.get("device"))
        device, rest, kwargs = name, [], {}
    elif rest and isinstance(rest[0], torch.Tensor):
        device, rest = ("cpu" if _is_host(rest[0]) else "cuda"), [rest[0].dtype, *rest[1:]]
    elif rest and isinstance(rest[0], str | int | torch.device):
        device = rest.pop(0)
    else:
        device = kwargs.pop("device", None)
    devices.note_named(device)
    if tensor.is_meta or (device is not None and not devices.is_gpu(device) and torch.device(device).type != "cpu"):
        return tensor.to("cpu" if devices.is_gpu(device) else device, *rest, **kwargs)
    to_host = _is_host(tensor) if device is None else not devices.is_gpu(device)
    result = tensor.to(*rest, **kwargs) if device is None else tensor.to("cpu", *rest, **kwargs)
    if result is tensor and to_host != _is_host(tensor):
        result = tensor.clone()
    if to_host:
        marks.put(result, "host")
        if kwargs.get("non_blocking") and not _is_host(tensor):
            marks.put(result, "pinned")
    return result


def _is_host(tensor: Any) -> bool:
    return marks.has(tensor, "host")


def in_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    """torch leaves a mode while it runs a call, so the user's code that it calls back needs it again."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            is_tracing = torch._guards.TracingContext.try_get() is not None
            for mode in [] if is_tracing else _modes:
                stack.enter_context(mode())
            return function(*args, **kwargs)

    return call


@contextlib.contextmanager
def outside_modes() -> Iterator[None]:
    """Let torch's own code see the CPU, and mark nothing."""
    stack = [torch.overrides._pop_mode() for _ in range(torch._C._len_torch_function_stack())]
    try:
        yield
    finally:
        for mode in reversed(stack):
            torch.overrides._push_mode(mode)


def enter(*, shapes_only: bool) -> None:
    """For this thread, every later one, and backward passes."""
    _modes.extend([OnGpu, _shapes_only_once] if shapes_only else [OnGpu])
    for mode in _modes:
        _entered.enter_context(mode())
    threading.Thread._bootstrap_inner = in_mode(threading.Thread._bootstrap_inner)  # type: ignore[attr-defined]
    torch.autograd._engine_run_backward = in_mode(torch.autograd._engine_run_backward)
    torch.utils._device.DeviceContext.__torch_function__ = _apply_default_device
    # Checkpointing compares what it saw of a tensor inside an operation with what it sees in backward.
    checks = torch.utils.checkpoint._allowed_determinism_checks_to_fns
    checks["default"] = _without_modes(checks["default"])
    torch.Tensor.record_stream = lambda tensor, stream: None  # FSDP calls it where no mode is in force
    torch.from_numpy = _giving_host_tensors(torch.from_numpy)
    torch.frombuffer = _giving_host_tensors(torch.frombuffer)
    torch.serialization.register_package(0, _location, _restored)


def _without_modes(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that must give the same answer whether or not the simulation is in force where it is called."""

    def call(*args: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return function(*args)

    return call


def _shapes_only_once() -> Any:
    """Autograd keeps this mode in force by itself."""
    modes = torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    return (
        contextlib.nullcontext()
        if any(type(each) is operators.ShapesOnly for each in modes)
        else operators.ShapesOnly()
    )


def _apply_default_device(mode: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """`with torch.device(...)` puts its mode above `OnGpu`. `set_default_device` puts it below, where "cuda" fails."""
    if torch.compiler.is_dynamo_compiling():
        return _stock_default_device(mode, function, types, args, kwargs)
    kwargs = dict(kwargs or {})
    is_mapped = any(isinstance(each, OnGpu) for each in torch.overrides._get_current_function_mode_stack())
    if is_mapped and function in _FACTORIES and kwargs.get("device") is None:
        kwargs["device"] = mode.device
    return function(*args, **kwargs)


def _giving_host_tensors(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that modes do not see."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        tensor = function(*args, **kwargs)
        marks.put(tensor, "host")
        return tensor

    return call


def _location(storage: Any) -> str | None:
    return None if storage.device.type != "cpu" or marks.is_on(storage, "host") else f"cuda:{devices.current()}"


def _restored(storage: Any, location: str) -> Any:
    devices.note_named(location)
    if location == "cpu":
        marks.put(storage, "host")
    return storage if devices.is_gpu(location) else None
