"""Have Dynamo trace CPU tensors, while the traced code sees them on the GPU.

Autograd cannot run on fake CUDA tensors without a GPU. So a graph names only the CPU, until it reaches Inductor.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch.fx.node import map_aggregate

from tritoncompat._install.inductor import hooks
from tritoncompat._tools.check.fake_gpu import attention, devices, marks, tensors

# The folder of the commands, which holds the simulated GPU and the overlay of files.
_SIMULATION = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
# What Dynamo makes of a Python number or an array is on the host.
_HOST_SOURCES = ("FloatTensorSource", "NumpyTensorSource", "RandomValueSource")
_CPU = torch.device("cpu")

_patches = ExitStack()
_this_thread = threading.local()


def simulate() -> str:
    """Return what this torch lacks for that, or ""."""
    arounds: dict[str, Callable[..., Any]] = {
        "torch._dynamo.convert_frame:CatchErrorsWrapper.__call__": _convert_frame,
        "torch._dynamo.eval_frame:OptimizeContext.__init__": _make_region,
        "torch._dynamo.output_graph:OutputGraph.call_user_compiler": _compile_graph,
        "torch._dynamo.utils:run_node": _run_node,
        "torch._dynamo.variables.tensor:TensorVariable.specialize": _describe,
        "torch._dynamo.variables.torch_function:SymbolicTorchFunctionState.in_torch_function_mode": _is_in_mode,
        "torch._subclasses.fake_tensor:FakeTensorConverter.from_real_tensor": _make_fake,
    }
    problem = hooks.missing([*arounds, "torch._dynamo.types:FrameExecStrategy"])
    for name, around in {} if problem else arounds.items():
        hooks.wrap(_patches, name, around)
    return problem


def _convert_frame(original: Callable[..., Any], callback: object, frame: Any, *args: Any, **kwargs: Any) -> Any:
    """Between two graphs the simulation is in force, and neither it nor what it calls is to be traced."""
    if not frame.f_code.co_filename.startswith(_SIMULATION):
        return original(callback, frame, *args, **kwargs)
    types = torch._dynamo.types
    skip = types.FrameExecStrategy(types.FrameAction.SKIP, types.FrameAction.SKIP)
    return types.ConvertFrameReturn(frame_exec_strategy=skip)


def _is_in_mode(original: Callable[[Any], bool], state: Any) -> bool:
    return any(not isinstance(mode.value, tensors.OnGpu) for mode in state.mode_stack)


def _make_fake(original: Callable[..., Any], converter: object, mode: object, t: Any, *args: Any, **kwargs: Any) -> Any:
    fake = original(converter, mode, t, *args, **kwargs)
    if marks.has(t, "host") or type(kwargs.get("source")).__name__ in _HOST_SOURCES:
        marks.put(fake, "host")
    return fake


def _describe(original: Callable[[Any], dict[str, Any]], value: Any) -> dict[str, Any]:
    facts = original(value)
    if facts["device"] == _CPU and not marks.has(value, "host"):
        facts["device"] = torch.device("cuda", devices.current())
    return facts


def _run_node(original: Callable[..., Any], tracer: object, node: Any, args: Any, kwargs: Any, module: object) -> Any:
    """Rewrite a new node for the CPU, and note where its result would be."""
    inputs = list(marks.tensors_in([args, kwargs]))
    is_from_host = all(marks.has(each, "host") for each in inputs)
    device = _destination(node, args, kwargs)
    devices.note_named(device)
    is_for_host = is_from_host if device is None else not devices.is_gpu(device)
    if node.op == "call_method" and node.target in ("to", "cuda", "cpu") and _is_real(device):
        dtype = next((each for each in (*args[1:], kwargs.get("dtype")) if isinstance(each, torch.dtype)), None)
        like = next((each.dtype for each in inputs[1:]), None)
        options = {
            "dtype": dtype or like,
            "copy": is_for_host != marks.has(args[0], "host") or kwargs.get("copy", False),
        }
        options.update({"memory_format": kwargs["memory_format"]} if "memory_format" in kwargs else {})
        node.target, node.args, node.kwargs = "to", (node.args[0], _CPU), options
        args, kwargs = (args[0], _CPU), options
    else:
        node.args, node.kwargs = _on_cpu(node.args, node.kwargs)
        args, kwargs = _on_cpu(args, kwargs)
    if node.target is torch.nn.functional.scaled_dot_product_attention and not is_from_host:
        node.target = attention.on_gpu
    result = original(tracer, node, args, kwargs, module)
    if is_for_host:
        marks.put(result, "host")
    return result


def _destination(node: Any, args: Any, kwargs: Any) -> object:
    """Return the device that a call names, or None."""
    if node.op == "call_method" and node.target in ("cuda", "cpu"):
        return node.target
    if node.op == "call_method" and node.target in ("to", "type_as") and len(args) > 1:
        if isinstance(args[1], torch.Tensor):
            return "cpu" if marks.has(args[1], "host") else "cuda"
        if isinstance(args[1], str | int | torch.device):
            return args[1]
    return kwargs.get("device")


def _is_real(device: object) -> bool:
    return device is not None and str(device) != "meta"


def _on_cpu(args: Any, kwargs: Any) -> tuple[Any, Any]:
    def mapped(value: object) -> object:
        return _CPU if isinstance(value, torch.device) and value.type == "cuda" else value

    args, kwargs = map_aggregate((tuple(args), dict(kwargs)), mapped)
    kwargs = {name: value for name, value in kwargs.items() if name != "pin_memory"}
    return args, {**kwargs, "device": _CPU} if devices.is_gpu(kwargs.get("device")) else kwargs


def _compile_graph(original: Callable[..., Any], output: object, graph: Any, example_inputs: Any) -> Any:
    """Run what any backend makes of a graph outside the simulation, and then mark its results."""
    nodes = [
        node for module in graph.modules() if isinstance(module, torch.fx.GraphModule) for node in module.graph.nodes
    ]
    fakes = marks.tensors_in([node.meta.get("example_value") for node in nodes])
    results = [getattr(each, "meta", {}).get("example_value") for each in graph.graph.output_node().args[0]]
    are_on_host = [isinstance(each, torch.Tensor) and marks.has(each, "host") for each in results]
    _this_thread.is_on_host = all(marks.has(each, "host") for each in fakes)
    try:
        with tensors.outside_modes():
            compiled = original(output, graph, example_inputs)
    finally:
        _this_thread.is_on_host = False

    traced_with = _places(example_inputs)

    def run(*inputs: Any, **named: Any) -> Any:
        _this_thread.runs = _runs() + 1
        if _places(inputs) != traced_with:  # to Dynamo's guards, all are on the CPU
            marks.note("region", "it was traced with its tensors on other devices")
        with tensors.outside_modes():
            values = compiled(*inputs, **named)
        if any(marks.has(each, "made_up") for each in marks.tensors_in(inputs)):
            marks.put(values, "made_up")
        marks.put([value for value, is_on_host in zip(values, are_on_host, strict=False) if is_on_host], "host")
        return values

    return run


def _places(values: object) -> list[bool]:
    return [marks.has(each, "host") for each in marks.tensors_in(values) if each.dim()]


def is_compiling_for_host() -> bool:
    """Say whether the graph in hand has no tensor on the GPU."""
    return getattr(_this_thread, "is_on_host", False)


def _runs() -> int:
    return getattr(_this_thread, "runs", 0)


def _make_region(original: Callable[..., None], context: Any, *args: Any, **kwargs: Any) -> None:
    """A region of Inductor's whose first call runs no graph was skipped by Dynamo, perhaps because of us."""
    original(context, *args, **kwargs)
    is_new = kwargs.get("compiler_config") is not None

    def enter() -> Callable[[], None]:
        before = _runs()

        def leave() -> None:
            nonlocal is_new
            if is_new and _runs() == before and sys.exc_info()[0] is None:
                marks.note("region", "Dynamo made no graph of it")
            is_new = False

        return leave

    context.enter_exit_hooks.append(enter)
