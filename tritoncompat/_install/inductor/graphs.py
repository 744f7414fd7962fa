"""The ATen graphs that Inductor compiles: forward, backward, or for inference."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import torch

from tritoncompat._base.messages import causes
from tritoncompat._triton import backends

if TYPE_CHECKING:
    from torch.fx import GraphModule, Node

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_LIBRARIES = tuple(folder + os.sep for folder in (os.path.dirname(torch.__file__), backends.triton_folder(), _PACKAGE))


def modules_of(graph: GraphModule) -> list[GraphModule]:
    """Return a graph and its subgraphs, such as the `score_mod` of a flex_attention."""
    return [each for each in graph.modules() if isinstance(each, torch.fx.GraphModule)]


def nodes_of(graph: GraphModule) -> Iterator[Node]:
    return (node for module in modules_of(graph) for node in module.graph.nodes)


def copy_of(graph: GraphModule) -> GraphModule:
    """Return a graph that Inductor's passes may change. Constants are shared, since a fake mode cannot copy them."""
    return copy.deepcopy(graph, {id(each): each for each in (*graph.buffers(), *graph.parameters())})


def is_flex_attention(target: object) -> bool:
    return getattr(target, "__name__", "") in ("flex_attention", "flex_attention_backward")


def is_launch(target: object) -> bool:
    """Say whether a node launches a Triton kernel of the user's."""
    return getattr(target, "__name__", "").startswith("triton_kernel_wrapper")


def may_lack_a_choice(graph: GraphModule) -> bool:
    """Say whether some operator has only templates to choose from, and no kernel of ATen's beside them."""
    config = torch._inductor.config
    backend_lists = (config.max_autotune_gemm_backends, config.max_autotune_conv_backends)
    has_aten = all("ATEN" in names.upper() for names in backend_lists)
    if (config.max_autotune or config.max_autotune_gemm) and not has_aten:
        return True
    return any(is_flex_attention(node.target) for node in nodes_of(graph))


def may_be_overflow(error: Exception) -> bool:
    """Say whether a graph may have failed for lack of shared memory."""
    # The error's type differs by release, so its text must tell. With several choices, the cause is only logged.
    return any(re.search("out of resource|NoValidChoicesError", f"{each!r} {each}") for each in causes(error))


def uncached() -> AbstractContextManager[object]:
    """Keep what is compiled here out of Inductor's caches of graphs."""
    context: AbstractContextManager[object] = torch._inductor.config.patch(
        fx_graph_cache=False, fx_graph_remote_cache=False
    )
    return context


def describe_inputs(nodes: Sequence[Node]) -> str:
    """Return the types and shapes of the tensors that these nodes take from others."""
    inputs = dict.fromkeys(each for node in nodes for each in node.all_input_nodes if each not in nodes)
    values = [value for each in inputs if isinstance(value := each.meta.get("val"), torch.Tensor)]
    return ", ".join(f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}" for value in values)


def float8_types(nodes: Sequence[Node]) -> list[str]:
    """Return the names of the 8-bit float types that these nodes take or give."""
    values = [each.meta.get("val") for node in nodes for each in (node, *node.all_input_nodes)]
    return sorted(
        {str(each.dtype) for each in values if isinstance(each, torch.Tensor) and "float8" in str(each.dtype)}
    )


def place_of(nodes: Iterable[Node]) -> str:
    """Return the innermost line of the user's code behind these nodes, or "". The first node that has one decides."""
    for node in nodes:
        frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
        if places := [f"{file}:{line}" for file, line in frames if not file.startswith((*_LIBRARIES, "<"))]:
            return places[-1]
    return ""
