"""Have Inductor generate the kernels of a graph for the simulated GPU, while the graph itself runs on the CPU."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

import torch
from torch._subclasses import fake_tensor
from torch.fx.node import map_aggregate
from torch.utils._pytree import tree_map

from tritoncompat._install.inductor import graphs, hooks, kernels, templates
from tritoncompat._install.inductor.kernels import InductorKernel
from tritoncompat._tools.check.fake_gpu import devices, marks, wrappers
from tritoncompat.errors import UnsupportedError

if TYPE_CHECKING:
    from torch.fx import GraphModule, Node

_DEFINE = "torch._inductor.codegen.triton:TritonScheduling.define_kernel"
_COMPILE_FOR_CPU = "torch._inductor.async_compile:AsyncCompile.cpp_pybinding"
_LOAD_WRAPPER = "torch._inductor.graph:GraphLowering.compile_to_module"
_START_GPU = "torch._subclasses.fake_tensor:init_gpu_context"
_TRACE_PATTERNS = "torch._inductor.fx_passes.joint_graph:lazy_init"
_IS_ON_GPU = "torch._inductor.fx_passes.joint_graph:check_device"
HOOKS = (
    graphs.COMPILE,
    _DEFINE,
    _COMPILE_FOR_CPU,
    _LOAD_WRAPPER,
    _TRACE_PATTERNS,
    _START_GPU,
    *templates.HOOKS,
    *kernels.HOOKS,
)

# Nothing can be timed, so each of these takes the way that needs no timing.
_CONFIG = {"shape_padding": False, "benchmark_fusion": False, "compile_threads": 1, "triton.cudagraphs": False}


@dataclass(frozen=True)
class Generated:
    """A kernel, and the nodes that it computes. `function` is the user's, if Inductor has only copied that."""

    kernel: InductorKernel
    nodes: Sequence[Node]
    function: Any = None


@dataclass(frozen=True)
class GeneratedGraph:
    """A graph's kernels. `run_wrapper` runs the code around them, as `wrappers.error_of` does."""

    kernels: Sequence[Generated]
    run_wrapper: Callable[[], Exception | None]


def prepare(undo: ExitStack) -> None:
    hooks.wrap(undo, _START_GPU, lambda *args: None)
    hooks.wrap(undo, _TRACE_PATTERNS, _without_gpu)
    if not hooks.missing([_IS_ON_GPU]):  # by this, a pass on the CPU's graph turns a batch of one into a matmul
        hooks.wrap(undo, _IS_ON_GPU, lambda *args: True)


def _without_gpu(original: Callable[..., None], *args: object) -> None:
    """Where there is a GPU, torch 2.9 traces its patterns on it, with autograd."""
    with ExitStack() as undo:
        hooks.wrap(undo, "torch.cuda:is_available", lambda _: False)
        original(*args)


def generate(
    compile: Callable[[GraphModule, Sequence[object]], object],
    graph: GraphModule,
    inputs: Sequence[object],
    choose: Callable[[templates.TemplateChoices], templates.Choice | None],
) -> GeneratedGraph:
    """Compile a copy of the graph on fake CUDA tensors, up to where Triton would come in."""
    origins: dict[str, list[Node]] = {}
    found: list[InductorKernel] = []
    modules: list[ModuleType] = []

    def define(original: Callable[..., str], scheduling: object, code: str, schedule: Any, *args: Any) -> str:
        name = original(scheduling, code, schedule, *args)
        origins.setdefault(name, sorted(torch._inductor.utils.aggregate_origins(schedule), key=str))
        return name

    def load_wrapper(original: Callable[[object], ModuleType], lowering: object) -> ModuleType:
        modules.append(original(lowering))
        return modules[-1]

    with ExitStack() as undo:
        undo.enter_context(torch.no_grad())
        undo.enter_context(graphs.uncached())
        undo.enter_context(torch._inductor.config.patch(_CONFIG))
        undo.enter_context(templates.choosing(choose, may_time=False))
        hooks.wrap(undo, _DEFINE, define)
        hooks.wrap(undo, _LOAD_WRAPPER, load_wrapper)
        hooks.wrap(undo, _COMPILE_FOR_CPU, lambda *args, **kwargs: None)
        hooks.wrap(undo, f"{kernels.TUNER}.precompile", lambda _, tuner, **kwargs: found.append(InductorKernel(tuner)))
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


def _function_of(launch: Node) -> Any:
    kernel = torch._higher_order_ops.triton_kernel_wrap.kernel_side_table.get_kernel(launch.kwargs["kernel_idx"])
    return kernel.fn if hasattr(kernel, "configs") else kernel


@functools.cache
def _allow_fake_gpu() -> None:
    """Indexing a fake CUDA tensor takes a device guard in C++. From 2.10 a CUDA build makes do without a GPU."""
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


def _moved(value: Any) -> Any:
    """A tensor keeps its storage, by which Inductor finds aliases."""
    gpu = torch.device("cuda", devices.current())
    if isinstance(value, fake_tensor.FakeTensor) and value.device.type == "cpu":
        with value.fake_mode:
            value = value.detach()
        value.fake_device = gpu
    return gpu if isinstance(value, torch.device) and value.type == "cpu" else value


def _on_fake_gpu(graph: GraphModule, inputs: Sequence[Any]) -> tuple[GraphModule, list[Any]]:
    twin, inputs = graphs.copy_of(graph), list(inputs)
    for node in twin.graph.find_nodes(op="get_attr"):  # a constant cannot be put on the GPU, so it becomes an input
        if isinstance(constant := getattr(twin, node.target, None), torch.Tensor):
            mode = torch._guards.detect_fake_mode(inputs) or torch._inductor.virtualized.V.fake_mode
            inputs.append(mode.from_tensor(constant, static_shapes=True))
            with twin.graph.inserting_before(next(each for each in twin.graph.nodes if each.op != "placeholder")):
                node.replace_all_uses_with(lifted := twin.graph.placeholder(f"lifted{node.name}"))
            lifted.meta["val"] = inputs[-1]
            twin.graph.erase_node(node)
    placeholders = twin.graph.find_nodes(op="placeholder")
    on_host = {node for node, value in zip(placeholders, inputs, strict=True) if _is_on_host(value)}
    for node in graphs.nodes_of(twin):
        operands = [each for each in node.all_input_nodes if isinstance(each.meta.get("val"), torch.Tensor)]
        names_device = any(isinstance(each, torch.device) for each in (*node.args, *node.kwargs.values()))
        if operands and on_host.issuperset(operands) and not names_device:
            on_host.add(node)
        node.args, node.kwargs = map_aggregate((node.args, node.kwargs), _moved)
        if "val" in node.meta and node not in on_host:
            node.meta["val"] = tree_map(_moved, node.meta["val"])
    for module in graphs.modules_of(twin):
        module.recompile()
    return twin, [value if _is_on_host(value) else _moved(value) for value in inputs]


def _is_on_host(value: object) -> bool:
    """The graph has lost its copies between devices. So only scalars stay, which mix with any device."""
    return isinstance(value, torch.Tensor) and value.dim() == 0 and marks.has(value, "host")
