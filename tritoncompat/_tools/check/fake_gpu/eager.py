"""Run a graph of `torch.compile` on the CPU, so that the program has values to go on with."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import torch
from torch._inductor.output_code import OutputCode

from tritoncompat._install.inductor import graphs
from tritoncompat._tools.check.fake_gpu import marks, operators, tensors

if TYPE_CHECKING:
    from torch._ops import OpOverload
    from torch.fx import GraphModule

_GPU_ATTENTION = re.compile(r"_scaled_dot_product_(flash|efficient|cudnn)_attention(_backward)?\.default")


class Eager(OutputCode):  # type: ignore[misc]
    """Takes the place of a compiled graph. It computes all but the user's Triton kernels and large flex_attentions."""

    def __init__(self, graph: GraphModule) -> None:
        self._boxed_call = True
        self._graph = graphs.copy_of(graph)
        for node in graphs.nodes_of(self._graph):
            if node.target is torch.ops.prims.convert_element_type.default:  # it is very slow in flex_attention
                node.op = "call_method"
                node.target = "to"
            elif graphs.is_launch(node.target):
                node.target = _launch
            elif graphs.is_flex_attention(node.target):
                node.target = _standing_for(operators.flex_attention, node.target)
            elif _GPU_ATTENTION.fullmatch(getattr(node.target, "__name__", "")):
                node.target = _standing_for(_attention, node.target)
        for module in graphs.modules_of(self._graph):
            module.recompile()

    def __call__(self, inputs: list[object]) -> object:
        with tensors.outside_modes(), torch.no_grad(), torch._C._DisableAutocast():
            return _Interpreter(self._graph).boxed_run(inputs)


class _Interpreter(torch.fx.Interpreter):  # type: ignore[misc]
    """Runs a graph, and marks each value that follows from one that is made up."""

    def run_node(self, node: torch.fx.Node) -> object:
        result = operators.with_any_type(lambda: torch.fx.Interpreter.run_node(self, node))
        inputs = marks.tensors_in([self.env.get(each) for each in node.all_input_nodes])
        if marks.has_made_up and node.op != "output" and any(marks.has(each, "made_up") for each in inputs):
            marks.put(result, "made_up")
        return result


def _standing_for(function: Callable[..., object], operator: OpOverload) -> Callable[..., object]:
    """Bind an operator to its stand-in. A graph's code names each target, which a `functools.partial` could not be."""

    def call(*args: object, **kwargs: object) -> object:
        return function(operator, *args, **kwargs)

    return call


def _launch(
    *, kwargs: Mapping[str, torch.Tensor], tensors_to_clone: list[str] | None = None, **_: object
) -> dict[str, torch.Tensor] | None:
    """Stand for the launch of a user's kernel, which either writes in place or returns the tensors that it writes."""
    if tensors_to_clone is None:
        marks.put(dict(kwargs), "made_up")
        return None
    written = {name: kwargs[name].clone() for name in tensors_to_clone}
    marks.put(written, "made_up")
    return written


def _attention(operator: OpOverload, *args: object, **kwargs: object) -> object:
    """Compute one of CUDA's attention operators, or its backward, by the CPU's. No score is dropped out."""
    named: dict[str, torch.Tensor] = operators.named_arguments(operator, args, kwargs)
    result = operators.MetaCall(operator, args, kwargs).zeros()
    gradient = named.get("grad_out", named.get("grad_out_"))
    inputs = [named[name].detach().requires_grad_(gradient is not None) for name in ("query", "key", "value")]
    options = {"is_causal": named.get("is_causal", False), "scale": named.get("scale"), "enable_gqa": True}
    with torch.enable_grad():
        output = torch.nn.functional.scaled_dot_product_attention(*inputs, named.get("attn_bias"), **options)
    values = [output] if gradient is None else torch.autograd.grad(output, inputs, gradient)
    # The operator's further results, such as the log-sum-exp, stay zeros.
    for blank, value in zip(marks.tensors_in(result), values, strict=False):
        blank.copy_(value)
    return result
