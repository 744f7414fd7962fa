"""Dependent launch and the fp8 type, on the GPU."""

import pytest
import torch
import triton
import triton.language as tl

import tritoncompat as tc
from tests.gpu.test_pruning import needs_inductor
from tests.support.build import since
from tests.support.dependent import add_one
from tritoncompat.language import gdc_launch_dependents, gdc_wait

pytestmark = pytest.mark.gpu


def is_dependent():
    return since(3, 5) and not torch.version.hip and torch.cuda.get_device_capability()[0] >= 9


@triton.jit
def start_dependents_and_spin(nanoseconds):
    gdc_launch_dependents()
    now = tl.extra.cuda.globaltimer()
    end = now + nanoseconds
    while now < end:
        now = tl.extra.cuda.globaltimer()


@triton.jit
def write_late(X, nanoseconds):
    start_dependents_and_spin(nanoseconds)
    tl.store(X, 1)


@triton.jit
def read(X, Out, WAITS: tl.constexpr):
    if WAITS:
        gdc_wait()
    tl.store(Out, tl.load(X, volatile=True))


@pytest.mark.parametrize("tuned", [False, True])
def test_the_second_kernel_starts_early_and_only_its_wait_orders_the_two(tuned):
    if not is_dependent():
        pytest.skip("needs dependent launch")
    reader = tc.autotune([tc.Config({}, launch_pdl=True)], [])(read) if tuned else read
    options = {} if tuned else tc.launch_options(launch_pdl=True, waves_per_eu=2)

    def seen(waits):
        for _ in range(2):  # the first round compiles and loads, which takes longer than the writer
            x, out = (torch.full((1,), value, dtype=torch.int32, device="cuda") for value in (0, -1))
            torch.cuda.synchronize()
            write_late[(1,)](x, 300_000_000)
            reader[(1,)](x, out, waits, **options)
            torch.cuda.synchronize()
        return out.item()

    assert (seen(waits=True), seen(waits=False)) == (1, 0)


def add_three(x):
    for _ in range(3):
        out = torch.empty_like(x)
        options = tc.launch_options(launch_pdl=True, waves_per_eu=2, num_warps=2)
        add_one[(triton.cdiv(x.numel(), 64),)](x, out, x.numel(), tc.tl_dtype(x.dtype), **options)
        x = out
    return x


def counting():
    return torch.arange(1_000_003, dtype=torch.float32, device="cuda")


def test_a_chain_of_launches_and_its_graph():
    x = counting()
    assert ("launch_pdl" in tc.launch_options(launch_pdl=True)) == is_dependent()
    assert torch.equal(add_three(x), x + 3)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = add_three(x)
    x += 5
    graph.replay()
    assert torch.equal(out, x + 3)


@needs_inductor
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_chain_under_torch_compile(backend, monkeypatch, tmp_path):
    import torch._inductor.config

    torch._dynamo.reset()
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    x = counting()
    with torch._inductor.config.patch(compile_threads=1, fx_graph_cache=False):
        out = torch.compile(add_three, fullgraph=True, backend=backend)(x)
    assert torch.equal(x, counting())
    assert torch.equal(out, x + 3)
    if backend == "inductor" and is_dependent():
        texts = [file.read_text() for file in tmp_path.rglob("add_one*.ptx")]
        assert texts
        assert all("griddepcontrol.wait" in text and "griddepcontrol.launch_dependents" in text for text in texts)


@triton.jit
def square(X, Out, TYPE: tl.constexpr):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    x = tl.load(X + tile)
    tl.static_assert(TYPE == x.dtype)  # noqa: SIM300  # up to 3.3 a type equals no constexpr
    tl.store(Out + tile, tl.dot(x, x))


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=needs_inductor)])
@pytest.mark.parametrize("kind", ["e4m3", "e5m2"])
def test_a_product_in_the_fp8_type(kind, compiled):
    if torch.version.hip or torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("the expected types are those of NVIDIA's from sm_89")

    def squared(x):
        narrow, out = x.to(tc.fp8_dtype(kind)), torch.empty_like(x)
        square[(1,)](narrow, out, tc.tl_dtype(narrow.dtype))
        return out

    torch._dynamo.reset()
    assert tc.fp8_dtype(kind) is {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}[kind]
    x = torch.randint(-2, 3, (64, 64)).float()  # every value and sum is exact
    function = torch.compile(squared, fullgraph=True) if compiled else squared
    assert torch.equal(function(x.cuda()).cpu(), x @ x)
