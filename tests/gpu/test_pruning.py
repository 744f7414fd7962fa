import contextlib

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime.errors import OutOfResources

import tritoncompat as tc
from tests.support.build import since
from tests.support.descriptor_cases import assert_near
from tests.support.tuning import timed
from tests.support.workloads import gemm, headline_configs, host_gemm, softmax_and_scan, tile
from tritoncompat._triton.launches import config_label
from tritoncompat.language import gather, libdevice

pytestmark = pytest.mark.gpu
needs_inductor = pytest.mark.skipif(not since(3, 6) or since(3, 7), reason="Inductor needs the Triton that torch pins")


def multiply(kernel, a, b, **options):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    kernel[lambda meta: (triton.cdiv(m, meta["BM"]), triton.cdiv(n, meta["BN"]))](a, b, c, m, n, k, k, n, n, **options)
    return c


@pytest.fixture
def operands():
    return [torch.randn(512, 512, device="cuda", dtype=torch.float16) for _ in range(2)]


@pytest.mark.parametrize("config", [*headline_configs(), tile(64, 64, 32, 2, warps=64)], ids=config_label)
def test_kept_configs_launch_and_dropped_ones_cannot(operands, config):
    a, b = operands
    result = tc.prune(gemm, [config], (a, b, a, *[512] * 6))
    if result.kept:
        assert_near(multiply(gemm, a, b, **config.all_kwargs()), a.double() @ b.double())
        return
    (dropped,) = result.dropped
    # Before 3.4, too many threads are the driver's error.
    with pytest.raises((OutOfResources, RuntimeError) if dropped.resource == "threads" else OutOfResources) as caught:
        multiply(gemm, a, b, **config.all_kwargs())
    if isinstance(caught.value, OutOfResources):
        assert (caught.value.required, caught.value.name) == (dropped.need, dropped.resource)


def tuned_gemm(**more):
    portable = tc.Config({"BM": 64, "BN": 64, "BK": 64}, waves_per_eu=2)
    configs = [tile(128, 128, 128, 5), tile(128, 128, 64, 3), portable]
    return tc.autotune(configs, ["M"], cache_results=True, **more)(gemm)


def test_autotune(operands):
    a, b = operands
    tuned = tuned_gemm()
    assert_near(multiply(tuned, a, b), a.double() @ b.double())
    assert sorted(config.kwargs["BM"] for config in timed(tuned)) == [64, 128]


@triton.jit
def count(Sum, State, Gate, B: tl.constexpr):
    tl.atomic_add(Sum + tl.arange(0, B), 1.0)
    tl.atomic_add(State + tl.arange(0, B), 1.0)


def test_tuning_leaves_no_trace_in_tensors_to_reset_and_restore():
    configs = [tc.Config({"B": 32}, warps) for warps in (1, 2)]
    tuned = tc.autotune(configs, [], reset_to_zero=["Sum"], restore_value=["State", "Gate"])(count)
    total, state = torch.zeros(32, device="cuda"), torch.full((32,), 7.0, device="cuda")
    for launches in (1, 2):
        tuned[(1,)](total, State=state, Gate=None)
        assert (total.unique().tolist(), state.unique().tolist()) == ([launches], [7 + launches])


@pytest.mark.skipif(not since(3, 4), reason="no host descriptors")
def test_autotune_with_hooks_that_resize_descriptors(operands):
    def resize(named):
        for name in "abc":
            named[name].block_shape = [named["BM"]] * 2

    configs = [tc.Config(dict.fromkeys(("BM", "BN", "BK"), size), 4, 5, pre_hook=resize) for size in (128, 64, 32)]
    tuned = tc.autotune(configs, ["K"])(host_gemm)
    (a, b), c = operands, torch.empty_like(operands[0])
    tuned[lambda meta: (512 // meta["BM"],) * 2](*(tc.tensor_descriptor(x, [8, 8]) for x in (a, b, c)), 512)
    assert_near(c, a.double() @ b.double())
    assert len(timed(tuned)) == 2


@needs_inductor
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("restored", [[], ["C"]], ids=str)
def test_torch_compile_gives_the_eager_result(operands, dynamic, restored):
    tuned = tuned_gemm(restore_value=restored)

    def model(a, b):
        return multiply(tuned, a, b) * (2 if tc.supports("dot.bf16") else 3)

    torch.testing.assert_close(torch.compile(model, fullgraph=True, dynamic=dynamic)(*operands), model(*operands))


@needs_inductor
def test_torch_compile_with_one_config_that_is_too_big(operands):
    tuned = tc.autotune([tile(128, 128, 128, 5)], [])(gemm)
    with pytest.warns(RuntimeWarning, match="runs with fewer stages"):
        got = torch.compile(lambda a, b: multiply(tuned, a, b), fullgraph=True)(*operands)
    assert_near(got, operands[0].double() @ operands[1].double())


@needs_inductor
@pytest.mark.parametrize("extra", ["nothing", "pruner", "heuristics"])
def test_torch_compile_with_tensors_to_reset_and_restore(extra):
    configs = [tc.Config({} if extra == "heuristics" else {"B": 32}, warps, waves_per_eu=2) for warps in (1, 2)]
    by = {"early_config_prune": lambda configs, named, **_: configs} if extra == "pruner" else None
    kernel = triton.heuristics({"B": lambda named: 32})(count) if extra == "heuristics" else count
    tuned = tc.autotune(configs, [], by, reset_to_zero=["Sum"], restore_value=["State"])(kernel)

    def model(x):
        total, state = torch.zeros_like(x), x.clone()
        tuned[(1,)](total, state, None)
        return total + state

    x = torch.randn(32, device="cuda")
    with contextlib.nullcontext() if extra == "nothing" else pytest.warns(RuntimeWarning, match="gets one config"):
        torch.testing.assert_close(torch.compile(model, fullgraph=True)(x), x + 2)


@needs_inductor
def test_torch_compile_with_heuristics():
    tuned = tc.autotune([tc.Config({"BM": 32, "BN": 32}, warps) for warps in (2, 4)], [])(softmax_and_scan)

    def model(x):
        out = torch.empty_like(x)
        tuned[(1,)](x, out, 32)
        return out

    x = torch.randn(32, 32, device="cuda")
    torch.testing.assert_close(torch.compile(model, fullgraph=True)(x), model(x))


@needs_inductor
def test_torch_compile_with_host_descriptors(operands):
    tuned = tc.autotune([tile(128, 128, 128, stages, warps=4) for stages in (5, 2)], [])(host_gemm)

    def model(a, b):
        c = torch.empty_like(a)
        blocks = [128, 128]
        tuned[(4, 4)](*[tc.tensor_descriptor(x, blocks) for x in (a, b, c)], 512, SPECIALIZE=False)
        return c

    assert_near(torch.compile(model, fullgraph=True)(*operands), operands[0].double() @ operands[1].double())


@triton.jit
def reversed_tanh(X, Out):
    offsets = tl.arange(0, 64)
    tl.store(Out + offsets, gather(libdevice.tanh(tl.load(X + offsets)), 63 - offsets, 0))


@needs_inductor
def test_libdevice_and_gather_under_inductor():
    def model(x):
        out = torch.empty_like(x)
        reversed_tanh[(1,)](x, out)
        return out

    x = torch.randn(64, device="cuda")
    torch.testing.assert_close(torch.compile(model, fullgraph=True)(x), x.tanh().flip(0))
