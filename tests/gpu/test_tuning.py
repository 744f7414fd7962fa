"""The race, verifying, and the commands for unmodified programs, on real hardware."""

import contextlib
import json
import warnings

import pytest
import torch
import triton
import triton.language as tl

import tritoncompat as tc
from tests.gpu.test_pruning import multiply
from tests.support import processes, programs
from tests.support.build import BUILD
from tests.support.descriptor_cases import assert_near
from tests.support.workloads import gemm, tile
from tritoncompat._tools.doctor.in_child.miscompiles import sum_and_dot

pytestmark = pytest.mark.gpu


@triton.jit
def spin(Out, ROUNDS: tl.constexpr):
    for _ in range(ROUNDS):
        tl.atomic_add(Out, 1)


def test_the_race_tells_short_kernels_apart():
    count = torch.zeros(1, dtype=torch.int32, device="cuda")
    tuned = tc.autotune([tc.Config({"ROUNDS": rounds}) for rounds in (400, 4, 40)], [], restore_value=["Out"])(spin)
    tuned[(1,)](count)
    assert (tuned.best_config.kwargs, count.item()) == ({"ROUNDS": 4}, 4)


@pytest.mark.parametrize("stages", [(1, 2, 3), (3,)], ids=str)
def test_verifying_gives_the_exact_result_of_a_kernel_that_is_miscompiled(stages):
    a, b = (torch.randint(-1, 2, (5000, 128), device="cuda").half() for _ in range(2))
    sums, out = torch.empty(128, device="cuda"), torch.empty(128, 128, device="cuda")
    tuned = tc.autotune([tc.Config({}, num_stages=count) for count in stages], [], verify=True)(sum_and_dot)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        tuned[(1,)](a, b, sums, out, 5000)
    assert torch.equal(out.double(), a.double().T @ b.double())
    if BUILD == "3.6" and torch.cuda.get_device_capability()[0] == 9:
        assert "left out num_warps=4 num_stages=" in str(caught[0].message)


@triton.jit
def scatter_add(X, Index, Out, Slots, Counter, B: tl.constexpr):
    offsets = tl.program_id(0) * B + tl.arange(0, B)
    tl.atomic_add(Out + tl.load(Index + offsets), tl.load(X + offsets))
    tl.store(Slots + tl.atomic_add(Counter, 1), tl.program_id(0))


def test_atomics_raise_no_alarm_and_the_tensors_end_as_after_one_launch():
    x, index = torch.randn(2**18, device="cuda", dtype=torch.float16), torch.randint(0, 64, (2**18,), device="cuda")
    out, slots, counter = x.new_zeros(64), index.new_zeros(1024), index.new_zeros(1)
    tuned = tc.autotune([tc.Config({"B": 256})], [], verify=True)(scatter_add)
    tuned[(1024,)](x, index, out, slots, counter)
    assert (counter.item(), slots.sort().values.tolist()) == (1024, list(range(1024)))


def test_a_capture_skips_verifying():
    count, graph = torch.zeros(1, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    tuned = tc.autotune([tc.Config({"ROUNDS": 3})], [], verify=True)(spin)
    with pytest.warns(RuntimeWarning, match="being captured"), torch.cuda.graph(graph):
        tuned[(1,)](count)
    graph.replay()
    assert count.item() == 3


def test_a_new_key_during_a_capture_is_launched_untimed_and_tuned_later():
    count, graph = torch.zeros(1, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    tuned = tc.autotune([tc.Config({"ROUNDS": rounds}) for rounds in (300, 5)], [], restore_value=["Out"])(spin)
    with pytest.warns(RuntimeWarning, match="being captured"), torch.cuda.graph(graph):
        tuned[(1,)](count)
    graph.replay()
    tuned[(1,)](count)
    assert count.item() == 305


@triton.jit
def through_table(Table, B: tl.constexpr):
    pointers = tl.load(Table + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + tl.arange(0, B)
    tl.store(pointers, tl.load(pointers) + 1)


def test_verifying_leaves_the_tensors_behind_a_table_of_pointers_as_after_one_launch():
    tensors = [torch.zeros(64, device="cuda") for _ in range(3)]
    table = torch.tensor([tensor.data_ptr() for tensor in tensors], device="cuda")
    tc.autotune([tc.Config({"B": 64})], [], verify=True)(through_table)[(3,)](table)
    assert torch.stack(tensors).unique().tolist() == [1]


@pytest.mark.parametrize(("room", "rounds"), [(100, 4), (4, 400)])
def test_a_tune_with_no_room_for_tritons_buffer(tmp_path, room, rounds):
    source = f"""
        import torch, tritoncompat as tc
        from tests.gpu.test_tuning import spin
        torch.cuda.set_per_process_memory_fraction({room} * 2**20 / torch.cuda.mem_get_info()[1])
        count = torch.zeros(1, dtype=torch.int32, device="cuda")
        configs = [tc.Config(dict(ROUNDS=rounds)) for rounds in (400, 4)]
        tc.autotune(configs, [], restore_value=["Out"])(spin)[(1,)](count)
        print(count.item())
    """
    assert processes.script(tmp_path, source) == [str(rounds)]


def test_a_config_that_faults_is_named_and_the_next_process_leaves_it_out(tmp_path, cold):
    source = """
        import torch, triton, triton.language as tl, tritoncompat as tc

        @tc.autotune([tc.Config({"STEP": step}) for step in (1, 2**40, 2)], [])
        @triton.jit
        def reach(X, STEP: tl.constexpr):
            tl.store(X + STEP, 1.0)

        reach[(1,)](torch.zeros(4, device="cuda"))
        torch.cuda.synchronize()
    """
    first, second = (processes.run(programs.write(tmp_path, source), env=cold) for _ in range(2))
    assert (first.returncode, f"faulted the GPU with the config STEP={2**40}" in first.stderr) == (1, True), (
        first.stderr
    )
    assert (second.returncode, f"left out STEP={2**40}" in second.stderr) == (0, True), second.stderr


@pytest.mark.parametrize("warps", [1, 8])
def test_registers_and_spills_are_the_drivers(warps):
    a = torch.zeros(128, 128, device="cuda", dtype=torch.float16)
    args, keywords = (a, a, a, *[128] * 6), tile(128, 64, 16, 1, warps).all_kwargs()
    compiled, launched = tc.compile(gemm, args, keywords), gemm[(1, 1)](*args, **keywords)
    assert (compiled.registers, compiled.spills) == (launched.n_regs, launched.n_spills)
    assert (compiled.spills > 0) == (warps == 1)


def test_install_rescues_a_launch_that_overflows():
    a, b = (torch.randn(512, 512, device="cuda", dtype=torch.float16) for _ in range(2))
    with tc.install():
        for turn in range(2):
            with contextlib.nullcontext() if turn else pytest.warns(RuntimeWarning, match="in place of 9"):
                assert_near(multiply(gemm, a, b, **tile(128, 128, 64, 9).all_kwargs()), a.double() @ b.double())


PROGRAM = """
    a = torch.ones(256, 256, device="cuda", dtype=torch.float16)
    c = torch.empty_like(a)
    tuned = triton.autotune([tile(128, 128, 64, 9), tile(128, 128, 32, 2)], ["M"])(gemm)
    tuned[(2, 2)](a, a, c, *[256] * 6)
    gemm[(2, 2)](a, a, c, *[256] * 6, 128, 128, 64, num_warps=8, num_stages=10)
    print(int(c.min()))
"""


def test_a_bundle_that_was_built_with_the_gpu_hidden_needs_no_compiler(tmp_path, cold):
    path, bundle = programs.write(tmp_path, programs.HEAD, PROGRAM), tmp_path / "bundle"
    target = ("--target", torch.cuda.get_device_name())
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    made = processes.command("warm", "--json", *target, "--output", bundle, "--", path, env=hidden)
    assert (made.returncode, json.loads(made.stdout)["bundle"]["problems"]) == (0, []), made.stdout
    programs.write(tmp_path, programs.HEAD, "del triton.compiler.ASTSource.make_ir\n", PROGRAM)
    done = processes.command(
        "run", "--bundle", bundle.rename(tmp_path / "moved"), "--", path, env={**cold, "CC": "false"}
    )
    assert done.stdout == "256\n", done.stderr


def test_a_process_that_holds_20_gb_can_tune(tmp_path, cold):
    source = """
        import psutil, torch, tritoncompat as tc
        from tests.support.tuning import fill, sized
        if psutil.virtual_memory().available > 50 * 2**30:
            held = torch.ones(20 * 2**30, dtype=torch.uint8)
            tc.autotune(sized(1, 2, 4, 8), [])(fill)[(1,)](x := torch.zeros(8, device="cuda"), 5)
            print(int(x[0]))
    """
    pytest.importorskip("psutil")
    printed = processes.script(tmp_path, source, env={**cold, "PYTHONWARNINGS": "error::RuntimeWarning"})
    if not printed:
        pytest.skip("needs 50 GB of memory")
    assert printed == ["5"]
