"""With no option set, a tune and the kernel functions give the results of one plain launch."""

import warnings

import pytest
import torch
import triton
import triton.language as tl

import tritoncompat as tc
from tests.autotune.test_memory import increment
from tests.gpu.test_dependent_launch import is_dependent, start_dependents_and_spin
from tests.gpu.test_pruning import needs_inductor
from tests.support import generated, memory_programs, processes
from tests.support.build import BUILD, since
from tests.support.dependent import sum_of_products
from tests.support.tuning import sized
from tritoncompat._tools.doctor.in_child.miscompiles import sum_and_dot

pytestmark = pytest.mark.gpu


def has_known_miscompiles():
    return BUILD == "3.6" and torch.cuda.get_device_capability()[0] == 9


@pytest.mark.parametrize("seed", range(40))
def test_memory_ends_as_after_one_launch_of_the_winner(seed):
    program = memory_programs.draw(seed)
    memory, expected = program.memory("cuda"), program.memory("cuda")
    tuned = tc.autotune(program.configs, [], verify=None if seed % 2 else False)(program.kernel)
    with tc.scratch_allocator(), warnings.catch_warnings():
        # A step that reads what TMA is still writing has a race, which comparing may find.
        warnings.filterwarnings("ignore", ".*a race in the kernel")
        tuned[(1,)](*program.arguments(memory))
        program.kernel[(1,)](*program.arguments(expected), **tuned.best_config.all_kwargs())
    assert torch.equal(torch.stack(memory), torch.stack(expected))


@triton.jit
def count(Count, Slots, B: tl.constexpr):
    tl.store(Slots + tl.atomic_add(Count, 1), 1.0)


@pytest.mark.parametrize("options", [{}, {"use_cuda_graph": True}], ids=str)
@pytest.mark.filterwarnings("ignore:warmup, rep, and use_cuda_graph")
def test_an_update_and_a_counter_under_install(options):
    x, slots = torch.zeros(16, device="cuda"), torch.zeros(4096, device="cuda")
    counter = torch.zeros(1, dtype=torch.int32, device="cuda")
    with tc.install():
        triton.autotune(sized(8, 16), [], **options)(increment)[(1,)](x)
        triton.autotune(sized(8, 16), [], **options)(count)[(3,)](counter, slots)
    assert (x[:8].unique().tolist(), counter.item(), slots.sum().item()) == ([1], 3, 3)


def test_pinned_memory_is_restored():
    x = torch.zeros(16).pin_memory()
    tc.autotune(sized(8, 16), [])(increment)[(1,)](x)
    torch.cuda.synchronize()
    assert x[:8].unique().tolist() == [1]


@triton.jit
def grouped_matmul(As, Bs, Cs, B: tl.constexpr):
    a = tl.load(As + tl.program_id(0)).to(tl.pointer_type(tl.float16))
    b = tl.load(Bs + tl.program_id(0)).to(tl.pointer_type(tl.float16))
    c = tl.load(Cs + tl.program_id(0)).to(tl.pointer_type(tl.float16))
    side, inner = tl.arange(0, 64), tl.arange(0, B)
    total = tl.load(c + side[:, None] * 64 + side[None, :]).to(tl.float32)
    for k in range(0, 64, B):
        left = tl.load(a + side[:, None] * 64 + k + inner[None, :])
        total = tl.dot(left, tl.load(b + (k + inner[:, None]) * 64 + side[None, :]), total)
    tl.store(c + side[:, None] * 64 + side[None, :], total.to(tl.float16))


def test_a_grouped_matmul_through_tables_is_tuned():
    groups = [[torch.randint(-2, 3, (64, 64), device="cuda").half() for _ in range(3)] for _ in range(3)]
    expected = [a @ b + c for a, b, c in zip(*groups, strict=True)]
    tuned = tc.autotune(sized(16, 32, 64), [])(grouped_matmul)
    tuned[(3,)](*(torch.tensor([each.data_ptr() for each in group], device="cuda") for group in groups))
    assert all(map(torch.equal, groups[2], expected))
    assert all(timing[0] < 1 for timing in tuned.configs_timings.values())


def test_a_cache_that_fills_the_gpu_is_tuned(tmp_path):
    source = """
        import torch, triton, triton.language as tl, tritoncompat as tc

        @tc.autotune([tc.Config({"B": size}) for size in (128, 256)], [])
        @triton.jit
        def add_to_rows(Cache, Rows, B: tl.constexpr):
            row = Cache + tl.load(Rows + tl.program_id(0)) * 1024
            for start in range(0, 1024, B):
                pointers = row + start + tl.arange(0, B)
                tl.store(pointers, tl.load(pointers) + 1)

        torch.cuda.set_per_process_memory_fraction(3 * 2**30 / torch.cuda.mem_get_info()[1])
        cache = torch.ones(2**19, 1024, device="cuda")
        add_to_rows[(3,)](cache, torch.tensor([5, 2**18, 2**19 - 1], device="cuda"))
        print(int(cache.amax()), int((cache[:, 0] == 2).sum()), max(add_to_rows.configs_timings.values())[0] < 1)
    """
    assert processes.script(tmp_path, source, env={"PYTHONWARNINGS": "error::RuntimeWarning"}) == ["2", "3", "True"]


def test_a_miscompiled_config_does_not_win():
    a, b = (torch.randint(-1, 2, (5000, 128), device="cuda").half() for _ in range(2))
    sums, out = torch.empty(128, device="cuda"), torch.empty(128, 128, device="cuda")
    tuned = tc.autotune([tc.Config({}, num_stages=stages) for stages in (3, 2, 1)], [])(sum_and_dot)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        tuned[(1,)](a, b, sums, out, 5000)
    assert torch.equal(out.double(), a.double().T @ b.double())
    assert bool(caught) == has_known_miscompiles()


@triton.jit
def unpack(X, Out):
    """Turn each half of a byte into the float that its low three bits stand for."""
    byte = tl.load(X + tl.arange(0, 512))
    code = tl.interleave(byte >> 4, byte & 15) & 7
    bits = ((code >> 1) + 126).to(tl.int32) << 23
    bits |= (code & 1).to(tl.int32) << 22
    tl.store(Out + tl.arange(0, 1024), bits.to(tl.float32, bitcast=True))


def test_a_fault_of_the_assembler_that_every_build_shares_is_avoided():
    x = torch.arange(512, device="cuda").to(torch.uint8)
    codes = torch.stack([x >> 4, x & 15], 1).flatten().long() & 7
    expected = torch.tensor([0.5, 0.75, 1, 1.5, 2, 3, 4, 6], device="cuda", dtype=torch.bfloat16)[codes]
    tuned = tc.autotune([tc.Config({})], [], verify=True)(unpack)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        for _ in range(2):
            tuned[(1,)](x, out := torch.zeros_like(expected))
            assert torch.equal(out, expected)
    assert bool(caught) == has_known_miscompiles()


WRITES = [("store", dtype) for dtype in ("float16", "float32", "int8")]
WRITES += [("atomic_add", "float16"), ("atomic_add", "float32"), ("atomic_max", "float16"), ("atomic_min", "bfloat16")]
WRITES += [("atomic_max", "int32"), ("atomic_xor", "int32")]


@pytest.mark.parametrize(("method", "dtype"), WRITES)
def test_a_descriptor_writes_nothing_past_a_narrow_view(method, dtype):
    if method != "store" and not since(3, 4):
        pytest.skip("no atomics")
    source = f"""
        @triton.jit
        def kernel(X, N, value):
            d = make_tensor_descriptor(X, [16, N], [64, 1], [16, 32])
            d.{method}([0, tl.program_id(0) * 32], tl.full([16, 32], value, tl.float32).to(X.dtype.element_ty))
    """
    value, result = {"atomic_add": (4, 6), "atomic_xor": (4, 6), "atomic_min": (-3, -3)}.get(method, (4, 4))
    for width in (33, 40, 3):
        x = torch.full((16, 64), 2, device="cuda", dtype=getattr(torch, dtype))
        with tc.scratch_allocator():
            compiled = generated.kernel(source)[(2,)](x, width, value)
        assert x.tolist() == [[result] * width + [2] * (64 - width)] * 16
        assert ("async.bulk.tensor" in compiled.asm["ptx"]) == (since(3, 3) and tc.supports("tma.device"))


@triton.jit
def fill_late(X, nanoseconds):
    start_dependents_and_spin(nanoseconds)
    tl.store(X + tl.program_id(0) * 4096 + tl.arange(0, 4096), 1.0)


@pytest.mark.parametrize("place", ["loop", "helper"])
def test_a_wait_in_a_pipelined_loop_comes_before_its_loads(place):
    if not is_dependent():
        pytest.skip("needs dependent launch")
    for _ in range(2):  # the first round compiles and loads, which takes longer than the writer
        x, out = torch.zeros(4, 4096, device="cuda", dtype=torch.float16), torch.zeros(64, 64, device="cuda")
        torch.cuda.synchronize()
        fill_late[(4,)](x, 200_000_000)
        sum_of_products[(1,)](x, out, 256, place, num_stages=2, launch_pdl=True)
    assert out.unique().tolist() == [256]


@needs_inductor
@pytest.mark.parametrize("way", ["tc.autotune", "install", "install with a pruner"])
def test_an_update_under_torch_compile(way, monkeypatch):
    monkeypatch.setattr(torch._inductor.config, "force_disable_caches", True)
    torch._dynamo.reset()
    configs = [triton.Config({"B": 16}, num_warps=warps) for warps in (1, 2)]
    pruning = {"early_config_prune": lambda configs, named, **_: configs} if "pruner" in way else None
    with tc.install(), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        if way == "tc.autotune":
            tc.uninstall()
        tuned = (tc.autotune if way == "tc.autotune" else triton.autotune)(configs, [], pruning)(increment)

        def add_one(x):
            out = x * 2
            tuned[(1,)](out)
            return out

        assert torch.compile(add_one, fullgraph=True)(torch.ones(16, device="cuda")).unique().tolist() == [3]
