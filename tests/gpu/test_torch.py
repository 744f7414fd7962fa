"""Autotuned kernels through each of torch's ways to trace them."""

import contextlib

import pytest
import torch
import triton
import triton.language as tl

import tritoncompat as tc
from tests.gpu.test_pruning import needs_inductor

pytestmark = [
    pytest.mark.gpu,
    needs_inductor,
    pytest.mark.filterwarnings("ignore:The CUDA Graph is empty"),  # torch records one to set up its memory pool
]


@triton.jit
def add_to(X, Out, N, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(Out + i, tl.load(Out + i, i < N) + tl.load(X + i, i < N), i < N)


@triton.jit
def double(X, Out, N, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(Out + i, 2 * tl.load(X + i, i < N), i < N)


def doubler(kind, wrap=lambda kernel: kernel):
    """A function that doubles a tensor, in each of the ways that Dynamo treats differently."""
    sized = kind != "heuristics"
    configs = [tc.Config({"B": 32 * warps} if sized else {}, warps, waves_per_eu=2) for warps in (1, 2)]
    kernel = double if kind == "plain" else add_to if sized else triton.heuristics({"B": lambda named: 32})(add_to)
    by = {"early_config_prune": lambda configs, named, **_: configs} if kind == "pruner" else None
    tuned = tc.autotune(configs, [], by, restore_value=[] if kind == "plain" else ["Out"])(kernel)

    def twice(x: torch.Tensor) -> torch.Tensor:
        out = x.clone()
        wrap(tuned)[lambda meta: (triton.cdiv(x.numel(), meta["B"]),)](x, out, x.numel())
        return out

    return twice


def check(function, sizes=(100, 100, 333)):
    for size in sizes:
        x = torch.randn(size, device="cuda")
        assert torch.equal(function(x), 2 * x)


@pytest.fixture(autouse=True)
def _each_size_compiles_anew(monkeypatch):
    torch._dynamo.reset()
    # Under any autotuner, Inductor 2.11 fails an assertion on these kernels once the size is dynamic.
    monkeypatch.setattr(torch._dynamo.config, "automatic_dynamic_shapes", False)


@pytest.mark.parametrize("kind", ["plain", "restored", "pruner", "heuristics"])
@pytest.mark.parametrize("options", [{}, {"backend": "aot_eager"}, {"mode": "reduce-overhead"}], ids=str)
def test_compile(kind, options):
    untimed = kind in ("pruner", "heuristics")
    with pytest.warns(RuntimeWarning, match="gets one config") if untimed else contextlib.nullcontext():
        check(torch.compile(doubler(kind), fullgraph=True, **options))


@pytest.mark.parametrize("kind", ["plain", "restored"])
def test_triton_op(kind):
    op = torch.library.triton_op(
        f"tritoncompat_test::{kind}", doubler(kind, torch.library.wrap_triton), mutates_args=()
    )
    check(torch.compile(lambda x: op(x), fullgraph=True))
    check(op)


@pytest.mark.parametrize("kind", ["plain", "restored"])
def test_backward(kind):
    twice = doubler(kind)

    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return 2 * x

        @staticmethod
        def backward(context, gradient):
            return twice(gradient)

    model = torch.compile(lambda x: Twice.apply(x), fullgraph=True)

    def gradient_for(upstream):
        x = torch.zeros_like(upstream, requires_grad=True)
        return torch.autograd.grad(model(x), x, upstream)[0]

    check(gradient_for)


@pytest.mark.parametrize("kind", ["plain", "restored"])
def test_export(kind):
    twice = doubler(kind)

    class Model(torch.nn.Module):
        def forward(self, x):
            return twice(x)

    program = torch.export.export(Model(), (torch.randn(100, device="cuda"),), strict=True)
    check(torch.compile(program.module()), sizes=[100])
