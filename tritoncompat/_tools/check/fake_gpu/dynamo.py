"""Have Dynamo trace CPU tensors, while the traced code sees them on the GPU.

Autograd cannot run on fake CUDA tensors without a GPU. So a graph names only the CPU, until it reaches Inductor.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import TYPE_CHECKING

import torch
from torch.fx.node import map_aggregate

from tritoncompat._base import patching
from tritoncompat._base.inventory import torch_names
from tritoncompat._base.inventory.features import Name
from tritoncompat._tools.check.fake_gpu import attention, devices, marks, tensors
from tritoncompat._tools.check.fake_gpu.tensors import Args, Kwargs

if TYPE_CHECKING:
    from torch._dynamo.eval_frame import OptimizeContext
    from torch._dynamo.variables.torch_function import SymbolicTorchFunctionState
    from torch.fx import GraphModule, Node

# The commands' folder, which holds the simulated GPU and the overlay of files, and the wrappers that lead there.
_SIMULATION = (os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep, patching.__file__)
# What Dynamo makes of a Python number or an array is on the host.
_HOST_SOURCES = ("FloatTensorSource", "NumpyTensorSource", "RandomValueSource")
_CPU = torch.device("cpu")


class _ThisThread(threading.local):
    is_compiling_for_host = False
    graphs_run = 0


_this_thread = _ThisThread()


def simulate() -> None:
    """Patch Dynamo, which must have all the names of `SIMULATED_DYNAMO`."""
    patching.wrap(patching.FOR_GOOD, *torch_names.RUN_NODE.locate(), _run_node)
    methods: list[tuple[Name, Callable[..., object]]] = [
        (torch_names.CONVERT_FRAME, _convert_frame),
        (torch_names.MAKE_REGION, _make_region),
        (torch_names.CALL_BACKEND, _compile_graph),
        (torch_names.DESCRIBE_TENSOR, _describe),
        (torch_names.IS_IN_MODE, _is_in_mode),
        (torch_names.MAKE_FAKE, _make_fake),
    ]
    for name, around in methods:
        patching.wrap_method(patching.FOR_GOOD, *name.locate(), around)


def is_compiling_for_host() -> bool:
    """Say whether the graph that is being compiled has no tensor on the GPU."""
    return _this_thread.is_compiling_for_host


def _convert_frame(
    original: Callable[..., object], callback: object, frame: FrameType, *args: object, **kwargs: object
) -> object:
    """Keep Dynamo from tracing the simulation, which is in force between two graphs, or anything that it calls."""
    if not frame.f_code.co_filename.startswith(_SIMULATION):
        return original(callback, frame, *args, **kwargs)
    types = torch._dynamo.types
    skip = types.FrameExecStrategy(types.FrameAction.SKIP, types.FrameAction.SKIP)
    return types.ConvertFrameReturn(frame_exec_strategy=skip)


def _is_in_mode(original: object, state: SymbolicTorchFunctionState) -> bool:
    """Hide our mode from Dynamo, which would otherwise trace it around each call."""
    return any(not isinstance(mode.value, tensors.OnGpu) for mode in state.mode_stack)


def _make_fake(
    original: Callable[..., torch.Tensor],
    converter: object,
    mode: object,
    t: torch.Tensor,  # torch also passes it by this name
    *args: object,
    **kwargs: object,
) -> torch.Tensor:
    """Give a fake tensor the place of the real one."""
    fake = original(converter, mode, t, *args, **kwargs)
    if marks.has(t, "host") or type(kwargs.get("source")).__name__ in _HOST_SOURCES:
        marks.put(fake, "host")
    return fake


def _describe(original: Callable[[torch.Tensor], dict[str, object]], value: torch.Tensor) -> dict[str, object]:
    """Return what traced code can read of a tensor, such as its `device`."""
    facts = original(value)
    if facts["device"] == _CPU and not marks.has(value, "host"):
        facts["device"] = torch.device("cuda", devices.current())
    return facts


def _run_node(
    original: Callable[..., object], tracer: object, node: Node, args: Args, kwargs: Kwargs, module: object
) -> object:
    """Rewrite a new node for the CPU, run it on fake tensors, and mark where its result would be."""
    inputs = list(marks.tensors_in([args, kwargs]))
    is_from_host = all(marks.has(tensor, "host") for tensor in inputs)
    device = _destination(node, args, kwargs)
    devices.note_named(device)
    is_for_host = is_from_host if device is None else not devices.is_gpu(device)
    if node.op == "call_method" and node.target in ("to", "cuda", "cpu") and _has_memory(device):
        kwargs = _options_of_move(args, kwargs, inputs, is_for_host=is_for_host)
        args = (args[0], _CPU)
        node.target = "to"
        node.args = (node.args[0], _CPU)
        node.kwargs = kwargs
    else:
        node.args, node.kwargs = _on_cpu(node.args, node.kwargs)
        args, kwargs = _on_cpu(args, kwargs)
    if node.target is torch.nn.functional.scaled_dot_product_attention and not is_from_host:
        node.target = attention.on_gpu
    result = original(tracer, node, args, kwargs, module)
    if is_for_host:
        marks.put(result, "host")
    return result


def _options_of_move(args: Args, kwargs: Kwargs, inputs: Sequence[torch.Tensor], *, is_for_host: bool) -> Kwargs:
    """Return the keywords of a `to("cpu")` that stands for a move. Between the host and the GPU it must copy."""
    named_dtype = next((each for each in (*args[1:], kwargs.get("dtype")) if isinstance(each, torch.dtype)), None)
    dtype_of_other = inputs[1].dtype if len(inputs) > 1 else None
    changes_device = is_for_host != marks.has(args[0], "host")
    options = {"dtype": named_dtype or dtype_of_other, "copy": changes_device or kwargs.get("copy", False)}
    if "memory_format" in kwargs:
        options["memory_format"] = kwargs["memory_format"]
    return options


def _destination(node: Node, args: Args, kwargs: Kwargs) -> object:
    """Return the device that a call names, or None."""
    if node.op == "call_method" and node.target in ("cuda", "cpu"):
        return node.target
    if node.op == "call_method" and node.target in ("to", "type_as") and len(args) > 1:
        if isinstance(args[1], torch.Tensor):
            return "cpu" if marks.has(args[1], "host") else "cuda"
        if isinstance(args[1], str | int | torch.device):
            return args[1]
    return kwargs.get("device")


def _has_memory(device: object) -> bool:
    return device is not None and str(device) != "meta"


def _on_cpu(args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """Return a call's arguments with the CPU in place of each GPU."""

    def mapped(value: object) -> object:
        return _CPU if isinstance(value, torch.device) and value.type == "cuda" else value

    args, kwargs = map_aggregate((tuple(args), dict(kwargs)), mapped)
    kwargs = {name: value for name, value in kwargs.items() if name != "pin_memory"}
    if devices.is_gpu(kwargs.get("device")):  # given as a string or an index
        kwargs["device"] = _CPU
    return args, kwargs


def _compile_graph(
    original: Callable[..., Callable[..., Args]], output: object, graph: GraphModule, example_inputs: Args
) -> Callable[..., Args]:
    """Run what any backend makes of a graph outside the simulation, and then mark its results."""
    modules = [module for module in graph.modules() if isinstance(module, torch.fx.GraphModule)]
    nodes = [node for module in modules for node in module.graph.nodes]
    fakes = marks.tensors_in([node.meta.get("example_value") for node in nodes])
    results = [getattr(each, "meta", {}).get("example_value") for each in graph.graph.output_node().args[0]]
    are_on_host = [isinstance(each, torch.Tensor) and marks.has(each, "host") for each in results]
    _this_thread.is_compiling_for_host = all(marks.has(each, "host") for each in fakes)
    try:
        with tensors.outside_modes():
            compiled = original(output, graph, example_inputs)
    finally:
        _this_thread.is_compiling_for_host = False

    traced_with = _places(example_inputs)

    def run(*inputs: object, **named: object) -> Args:
        _this_thread.graphs_run += 1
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
    """Say of each tensor whether it is on the host. A scalar is left out, since it mixes with any device."""
    return [marks.has(each, "host") for each in marks.tensors_in(values) if each.dim()]


def _make_region(original: Callable[..., None], context: OptimizeContext, *args: object, **kwargs: object) -> None:
    """Note a region of Inductor's whose first call runs no graph. Dynamo has skipped it, perhaps because of us."""
    original(context, *args, **kwargs)
    is_new = kwargs.get("compiler_config") is not None  # which only Inductor has

    def enter() -> Callable[[], None]:
        before = _this_thread.graphs_run

        def leave() -> None:
            nonlocal is_new
            if is_new and _this_thread.graphs_run == before and sys.exc_info()[0] is None:
                marks.note("region", "Dynamo made no graph of it")
            is_new = False

        return leave

    context.enter_exit_hooks.append(enter)
