"""Have Inductor generate the kernels of a graph for the simulated GPU, while the graph itself runs on the CPU."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import torch
from torch._subclasses import fake_tensor
from torch.fx.node import map_aggregate
from torch.utils._pytree import tree_map

from tritoncompat._base import patching
from tritoncompat._base.inventory import torch_names
from tritoncompat._install.inductor import graphs, templates
from tritoncompat._install.inductor.kernels import InductorKernel
from tritoncompat._tools.check.fake_gpu import devices, marks, wrappers
from tritoncompat._triton.protocols import JitFunction
from tritoncompat.errors import UnsupportedError

if TYPE_CHECKING:
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner
    from torch.fx import GraphModule, Node

# Nothing can be timed, so each of these takes the way that needs no timing.
_CONFIG = {"shape_padding": False, "benchmark_fusion": False, "compile_threads": 1, "triton.cudagraphs": False}


@dataclass(frozen=True)
class Generated:
    """A kernel, and the nodes that it computes. `function` is the user's, if Inductor has only copied that."""

    kernel: InductorKernel
    nodes: Sequence[Node]
    function: JitFunction | None = None


@dataclass(frozen=True)
class GeneratedGraph:
    """A graph's kernels. `run_wrapper` runs the code around them, as `wrappers.error_of` does."""

    kernels: Sequence[Generated]
    run_wrapper: Callable[[], NameError | None]


def prepare() -> None:
    """Patch Inductor, which must have all the names of `SIMULATED_INDUCTOR`, so that it starts no real GPU."""
    patching.wrap(patching.FOR_GOOD, *torch_names.START_GPU.locate(), lambda *args: None)
    patching.wrap(patching.FOR_GOOD, *torch_names.TRACE_PATTERNS.locate(), _without_gpu)
    if torch_names.IS_ON_GPU.status() == "found":
        # A pass asks this of the CPU's graph, before it turns a batch of one into a matmul.
        patching.wrap(patching.FOR_GOOD, *torch_names.IS_ON_GPU.locate(), lambda *args: True)


def _without_gpu(original: Callable[..., None], *args: object) -> None:
    """Hide the GPU while Inductor traces its patterns. torch 2.9 would trace them on it, with autograd."""
    with ExitStack() as undo:
        patching.wrap(undo, torch.cuda, "is_available", lambda _: False)
        original(*args)


def generate(
    compile: Callable[[GraphModule, Sequence[object]], object],
    graph: GraphModule,
    inputs: Sequence[object],
    choose: Callable[[templates.TemplateChoices], templates.Choice | None],
) -> GeneratedGraph:
    """Compile a copy of the graph on fake CUDA tensors, up to where Triton would come in."""
    origins: dict[str, list[Node]] = {}  # the nodes of each kernel, by its name
    found: list[InductorKernel] = []
    modules: list[ModuleType] = []

    def define(original: Callable[..., str], scheduling: object, code: str, schedule: object, *args: object) -> str:
        name = original(scheduling, code, schedule, *args)
        origins.setdefault(name, sorted(torch._inductor.utils.aggregate_origins(schedule), key=str))
        return name

    def load_wrapper(original: Callable[[object], ModuleType], lowering: object) -> ModuleType:
        modules.append(original(lowering))
        return modules[-1]

    def note_kernel(original: object, tuner: CachingAutotuner, **kwargs: object) -> None:
        found.append(InductorKernel(tuner))

    with ExitStack() as undo:
        undo.enter_context(torch.no_grad())
        undo.enter_context(graphs.uncached())
        undo.enter_context(torch._inductor.config.patch(_CONFIG))
        undo.enter_context(templates.choosing(choose, may_time=False))
        patching.wrap_method(undo, *torch_names.DEFINE_KERNEL.locate(), define)
        patching.wrap_method(undo, *torch_names.LOAD_WRAPPER.locate(), load_wrapper)
        patching.wrap_method(undo, *torch_names.COMPILE_FOR_CPU.locate(), lambda *args, **kwargs: None)
        patching.wrap_method(undo, *torch_names.PRECOMPILE.locate(), note_kernel)
        _allow_fake_gpu()
        on_gpu, inputs_on_gpu = _on_fake_gpu(graph, inputs)
        compile(on_gpu, inputs_on_gpu)
    users = {_function_of(node).__name__: node for node in graphs.nodes_of(graph) if graphs.is_launch(node.target)}
    generated = [
        Generated(each, [users[each.name]], _function_of(users[each.name]))
        if each.name in users
        else Generated(each, origins.get(each.name, []))
        for each in found
    ]
    # A graph with nothing to compute has no wrapper, and a subgraph's comes before its parent's.
    return GeneratedGraph(generated, lambda: wrappers.error_of(modules[-1], inputs_on_gpu) if modules else None)


def _function_of(launch: Node) -> JitFunction:
    """Return the user's function that a node launches, from under its tuner."""
    kernel = torch._higher_order_ops.triton_kernel_wrap.kernel_side_table.get_kernel(launch.kwargs["kernel_idx"])
    function: JitFunction = kernel.fn if hasattr(kernel, "configs") else kernel
    return function


@functools.cache
def _allow_fake_gpu() -> None:
    """Make fake CUDA tensors indexable, which takes a device guard in C++. From 2.10 a CUDA build needs no help."""
    if _can_index_on_gpu():
        return
    # No function of torch's sets a guard, so the Meta device's, which does nothing, is written into their table.
    library = ctypes.CDLL(os.path.join(os.path.dirname(torch.__file__), "lib", "libc10.so"))
    kinds = torch._C._autograd.DeviceType
    table = (ctypes.c_void_p * (int(kinds.Meta) + 1)).in_dll(library, "_ZN3c104impl26device_guard_impl_registryE")
    table[int(kinds.CUDA)] = table[int(kinds.Meta)]
    if not _can_index_on_gpu():
        raise UnsupportedError("this torch cannot index a fake CUDA tensor without a GPU")


def _can_index_on_gpu() -> bool:
    with fake_tensor.unset_fake_temporarily(), fake_tensor.FakeTensorMode():
        try:
            _moved(torch.empty(2, 2))[:, 0]
        except RuntimeError:
            return False
    return True


def _moved(value: torch.Tensor) -> torch.Tensor:
    """Put a fake tensor or a device on the GPU. A tensor keeps its storage, by which Inductor finds aliases."""
    gpu = torch.device("cuda", devices.current())
    if isinstance(value, fake_tensor.FakeTensor) and value.device.type == "cpu":
        with value.fake_mode:
            value = value.detach()
        value.fake_device = gpu
    return gpu if isinstance(value, torch.device) and value.type == "cpu" else value


def _on_fake_gpu(graph: GraphModule, inputs: Sequence[object]) -> tuple[GraphModule, list[object]]:
    """Return a copy of a graph, and its inputs, with every tensor on the GPU but the host's scalars."""
    copy = graphs.copy_of(graph)
    inputs = _with_constants_as_inputs(copy, inputs)
    placeholders = copy.graph.find_nodes(op="placeholder")
    on_host = {node for node, value in zip(placeholders, inputs, strict=True) if _is_on_host(value)}
    for node in graphs.nodes_of(copy):
        operands = [each for each in node.all_input_nodes if isinstance(each.meta.get("val"), torch.Tensor)]
        names_device = any(isinstance(each, torch.device) for each in (*node.args, *node.kwargs.values()))
        if operands and on_host.issuperset(operands) and not names_device:
            on_host.add(node)
        node.args, node.kwargs = map_aggregate((node.args, node.kwargs), _moved)
        if "val" in node.meta and node not in on_host:
            node.meta["val"] = tree_map(_moved, node.meta["val"])
    for module in graphs.modules_of(copy):
        module.recompile()
    return copy, [value if _is_on_host(value) else _moved(value) for value in inputs]


def _with_constants_as_inputs(graph: GraphModule, given: Sequence[object]) -> list[object]:
    """Turn each constant tensor into an input, since a real tensor cannot be put on the GPU. Return all inputs."""
    inputs = list(given)
    for node in graph.graph.find_nodes(op="get_attr"):
        constant = getattr(graph, node.target, None)
        if not isinstance(constant, torch.Tensor):
            continue
        mode = torch._guards.detect_fake_mode(inputs) or torch._inductor.virtualized.V.fake_mode
        inputs.append(mode.from_tensor(constant, static_shapes=True))
        after_placeholders = next(each for each in graph.graph.nodes if each.op != "placeholder")
        with graph.graph.inserting_before(after_placeholders):
            lifted = graph.graph.placeholder(f"lifted{node.name}")
        lifted.meta["val"] = inputs[-1]
        node.replace_all_uses_with(lifted)
        graph.graph.erase_node(node)
    return inputs


def _is_on_host(value: object) -> bool:
    """Say whether an input stays on the host. The graph has lost its copies between devices, so only a scalar can."""
    return isinstance(value, torch.Tensor) and value.dim() == 0 and marks.has(value, "host")
