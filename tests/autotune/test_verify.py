"""Verifying, with planted results. The stand-in GPU computes what each test tells it to."""

import contextlib
import itertools
import math

import pytest
import torch
import triton
import triton.language as tl

import tritoncompat as tc
from tests.support import stand_in
from tests.support.processes import script
from tests.support.tuning import by_cost, compiled_kernels, timed

pytestmark = pytest.mark.once


@triton.jit
def scale(X, Out, B: tl.constexpr):
    tl.store(Out + tl.arange(0, B), 2 * tl.load(X + tl.arange(0, B)))


@triton.jit
def gather_up(X, Out, B: tl.constexpr):
    tl.atomic_add(Out + tl.arange(0, B), tl.load(X + tl.arange(0, B)))


def configs(*stages, warps=4, size=8):
    return [triton.Config({"B": size}, num_warps=warps, num_stages=count) for count in stages]


@pytest.fixture
def run(warm_gpu):
    """Tune with `effect(launch, x, out)` as the kernel. More stages are faster."""

    def run(offered, effect, *tensors, kernel=scale, **options):
        tensors = tensors or (torch.arange(1.0, 65), torch.zeros(64))
        warm_gpu.cost = lambda launch: 1 / launch.num_stages / launch.B
        warm_gpu.effect = lambda launch, tensors: effect(launch, *tensors)
        tuned = tc.autotune(offered, [], do_bench=by_cost(warm_gpu), **{"verify": True, **options})(kernel)
        tuned[(1,)](*tensors)
        return tuned, tensors

    return run


def off_if(is_wrong, factor=1.06):
    return lambda launch, x, out: out.copy_(2 * x * (factor if is_wrong(launch) else 1))


def test_a_wrong_majority_loses_to_the_plain_build(run):
    with pytest.warns(RuntimeWarning) as caught:
        tuned, (x, out) = run(configs(1, 2, 3), off_if(lambda launch: launch.num_stages > 1))
    assert (tuned.best_config is tuned.configs[0], timed(tuned)) == (True, tuned.configs[:1])
    assert torch.equal(out, 2 * x)
    first, second = (str(each.message) for each in caught)
    assert "scale on sm_80: left out B=8 num_warps=4 num_stages=3: Out differs by 0.057" in first
    assert f"Triton {triton.__version__} " in first
    assert ", ptxas 1" in first
    assert "left out B=8 num_warps=4 num_stages=2" in second


def test_the_next_fastest_may_be_of_another_family(run):
    with pytest.warns(RuntimeWarning, match="left out B=16"):
        tuned, _ = run([*configs(3), *configs(3, size=16)], off_if(lambda it: it.B == 16 and it.num_stages > 1))
    assert tuned.best_config is tuned.configs[0]


@pytest.mark.parametrize("offered", [configs(3), configs(1), configs(2, 3)], ids=["only", "one stage", "two"])
def test_a_fault_of_one_count_of_warps_is_caught_and_another_is_used(run, offered):
    with pytest.warns(RuntimeWarning, match="left out B=8 num_warps=4"):
        tuned, (x, out) = run(offered, off_if(lambda launch: launch.num_warps == 4, 20))
    assert (tuned.best_config.num_warps, torch.equal(out, 2 * x)) == (8, True)


@pytest.mark.parametrize(
    "refuses", [lambda it: it.num_stages == 1, lambda it: it.num_warps == 8], ids=["stages", "warps"]
)
def test_what_the_users_pruner_refuses_is_never_launched(run, warm_gpu, refuses):
    """flash-linear-attention prunes one-stage builds of a kernel, which fault on Hopper."""
    pruner = {"early_config_prune": lambda given, named, **_: [config for config in given if not refuses(config)]}
    offered = [*configs(1, 2, 3), *configs(2, warps=8)]
    with pytest.warns(RuntimeWarning, match="left out B=8 num_warps=4 num_stages=3"):
        run(offered, off_if(lambda launch: launch.num_stages == 3), prune_configs_by=pruner)
    assert not any(map(refuses, warm_gpu.launched))


def test_a_build_that_disagrees_with_itself_is_left_out(run):
    turns = itertools.count()
    with pytest.warns(RuntimeWarning, match="num_stages=3: Out differs by .* between two runs"):
        tuned, _ = run(configs(1, 3), off_if(lambda launch: launch.num_stages == 3 and next(turns) % 2))
    assert tuned.best_config.num_stages == 1


def test_where_no_two_agree_the_build_with_one_stage_is_taken(run):
    with pytest.warns(RuntimeWarning, match="unclear which is right. It runs with .*=4 num_stages=1"):
        tuned, _ = run(configs(2, 3), lambda launch, x, out: out.copy_(x * launch.num_warps))
    assert (tuned.best_config.num_warps, tuned.best_config.num_stages) == (4, 1)


def test_a_fault_is_seen_beside_huge_garbage_that_is_left_unwritten(run):
    def effect(launch, x, out):
        out[:8] = x[:8] * (1.06 if launch.num_stages > 1 else 1)

    with pytest.warns(RuntimeWarning, match="left out"):
        run(configs(1, 2), effect, torch.ones(64), torch.full((64,), 1e30))


def test_one_stray_nan_is_seen(run):
    def effect(launch, x, out):
        out.copy_(x)
        out[3] = math.nan if launch.num_stages > 1 else 1

    with pytest.warns(RuntimeWarning, match="left out"):
        run(configs(1, 2), effect, torch.ones(64), torch.zeros(64))


def rounded(launch, x, out):
    out.copy_(x * (1 + launch.num_warps % 3 * torch.finfo(out.dtype).eps))


def cancelling(launch, x, out):
    out.fill_(1e-7 * launch.num_warps)


def with_nan(launch, x, out):
    out.copy_(x).index_fill_(0, torch.tensor([1, 5]), math.nan).index_fill_(0, torch.tensor([2]), math.inf)


def in_some_order(launch, x, out):
    out.copy_(x.roll(launch.num_warps + launch.num_stages))


def noisy(launch, x, out):
    out.copy_(x * (1 + 0.05 * torch.randn(64)))


def by_blocks(launch, x, out):
    out[: launch.B] = 64 / launch.B


def with_a_tie(launch, x, out):
    out.copy_(x)[0] = 1000 * launch.num_warps


@pytest.mark.parametrize(
    ("effect", "dtype", "kernel"),
    [
        *((rounded, dtype, scale) for dtype in (torch.float16, torch.bfloat16, torch.float32)),
        *((effect, torch.float32, scale) for effect in (cancelling, with_nan, by_blocks)),
        *((effect, torch.float32, gather_up) for effect in (in_some_order, noisy)),
        (with_a_tie, torch.int32, scale),
    ],
)
@pytest.mark.parametrize("verify", [None, True])
def test_no_false_alarm(run, effect, dtype, kernel, verify):
    tensors = torch.arange(1.0, 65), torch.empty(64, dtype=dtype)
    tuned, _ = run([*configs(2, 3), *configs(3, size=16)], effect, *tensors, kernel=kernel, verify=verify)
    assert tuned.best_config is tuned.configs[2]


@pytest.mark.parametrize("offered", [configs(3), configs(2, 3)], ids=["only", "two"])
@pytest.mark.parametrize("layout", ["in place", "overlapping", "past the view"])
def test_the_tensors_end_as_after_one_launch(run, offered, layout):
    memory = torch.ones(65, requires_grad=True)
    data = memory.data
    x, out = {"in place": (memory, memory), "overlapping": (data[:64], data[1:]), "past the view": (data[:1],) * 2}[
        layout
    ]
    run(offered, lambda launch, x, out: data.mul_(2), x, out)
    assert (memory.unique().tolist(), memory._version) == ([2], 0)


def test_reset_to_zero_applies_to_each_run_and_restore_value_hides_no_fault(run):
    def effect(launch, x, out):
        out.add_(x.mul_(3 if launch.num_stages > 1 else 2))

    with pytest.warns(RuntimeWarning, match="left out"):
        _, (x, out) = run(
            configs(1, 2), effect, torch.ones(4), torch.ones(4), reset_to_zero=["Out"], restore_value=["X"]
        )
    assert (x.unique().tolist(), out.unique().tolist()) == ([2], [2])


def test_the_variable_and_the_argument_choose_how_much_is_checked(run, monkeypatch):
    wrong = off_if(lambda launch: launch.num_stages > 1)
    assert run(configs(2, 3), wrong, verify=None)[0].best_config.num_stages == 3  # they agree
    monkeypatch.setenv("TRITONCOMPAT_VERIFY", "0")
    assert run(configs(1, 2), wrong, verify=None)[0].best_config.num_stages == 2
    monkeypatch.setenv("TRITONCOMPAT_VERIFY", "1")
    assert run(configs(1, 2), wrong, verify=False)[0].best_config.num_stages == 2
    with pytest.warns(RuntimeWarning, match="left out"):
        assert run(configs(2, 3), wrong, verify=None)[0].best_config.num_stages == 1


@pytest.mark.parametrize(
    ("offered", "is_wrong", "right"),
    [
        (configs(1, 2, 3), lambda it: it.num_stages > 1, 0),
        ([*configs(2, warps=8), *configs(3, 4)], lambda it: it.num_warps == 4, 0),
        ([*configs(3), *configs(2, 3, size=16)], lambda it: it.B == 16 and it.num_stages > 1, 0),
        (configs(2, 3), lambda it: it.num_stages == 2, 1),
    ],
    ids=["stages", "warps", "another family", "a loser"],
)
def test_by_default_a_wrong_config_does_not_win(run, offered, is_wrong, right):
    with pytest.warns(RuntimeWarning, match="left out") if right == 0 else contextlib.nullcontext():
        tuned, (x, out) = run(offered, off_if(is_wrong), verify=None)
    assert (tuned.best_config is offered[right], torch.equal(out, 2 * x)) == (True, True)


def test_by_default_configs_that_agree_cost_no_compile_and_few_launches(gpu):
    offered = [*configs(1, 2, 3), *configs(1, 2, 3, warps=8)]
    gpu.effect = lambda launch, tensors: rounded(launch, *tensors)
    tc.autotune(offered, [], do_bench=by_cost(gpu))(scale)[(1,)](torch.ones(64), torch.zeros(64))
    assert (compiled_kernels(), len(gpu.launched)) == (6, 6 + 3 + 1)


@triton.jit
def with_scratch(X, Out, Scratch, B: tl.constexpr):
    scale(X, Out, B)
    if B == 8:
        tl.store(Scratch, 1.0)


def test_by_default_a_buffer_that_only_some_configs_write_costs_no_vote(gpu):
    gpu.effect = lambda launch, tensors: tensors[2].add_(launch.B == 8)
    tuned = tc.autotune([*configs(2), *configs(2, size=16)], [])(with_scratch)
    tuned[(1,)](torch.ones(64), torch.zeros(64), torch.zeros(1))
    assert compiled_kernels() == 2


def test_a_winner_with_optimisation_off_is_launched_again_and_saved(run, warm_gpu, tmp_path):
    wrong = off_if(lambda launch: not stand_in.is_unoptimized(launch))
    offered = configs(2, 3, size=32)
    with pytest.warns(RuntimeWarning, match="optimisation off"):
        tuned, (x, out) = run(offered, wrong)
    assert torch.equal(out, 2 * x)
    tc.save_winners(tmp_path / "winners.json")
    warm_gpu.launched.clear()
    tuned[(1,)](x, out)
    tc.load_winners(tmp_path / "winners.json")
    run(offered, wrong, verify=None)
    assert list(map(stand_in.is_unoptimized, warm_gpu.launched)) == [True, True]


@pytest.mark.parametrize("copies", [0, 2])
def test_without_memory_for_copies_it_is_skipped_and_says_so(run, monkeypatch, copies):
    count = itertools.count()

    def clone(tensor, real=torch.Tensor.clone):
        if next(count) >= copies:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return real(tensor)

    monkeypatch.setattr(torch.Tensor, "clone", clone)
    with pytest.warns(RuntimeWarning, match="not verified: there is no memory"):
        _, (_, out) = run(configs(3), lambda launch, x, out: out.add_(1))
    assert out.unique().tolist() == [1]


def test_during_a_capture_it_is_skipped_and_says_so(run, warm_gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with pytest.warns(RuntimeWarning, match="not verified: a CUDA graph is being captured"):
        run(configs(3), lambda launch, x, out: None)
    assert len(warm_gpu.launched) == 1


@pytest.mark.slow
def test_a_config_that_faults_the_gpu_is_named_and_the_next_process_leaves_it_out(tmp_path, cold):
    source = """
        import warnings, tritoncompat as tc
        from tests.support import stand_in
        from tests.support.tuning import fill, sized, vector

        def synchronize():
            if any(launch.B == 16 for launch in gpu.launched):
                raise RuntimeError("CUDA error: an illegal memory access was encountered")

        with stand_in.gpu("sm_80") as gpu, warnings.catch_warnings(record=True) as caught:
            interface = gpu.get_device_interface()
            interface.synchronize, gpu.get_device_interface = synchronize, lambda: interface
            try:
                tc.autotune(sized(8, 16, 32), [])(fill)[(1,)](vector(), 5)
            except RuntimeError as error:
                print(error)
        print(*(each.message for each in caught if each.category is RuntimeWarning))
    """
    first, second = (" ".join(script(tmp_path, source, env=cold)) for _ in range(2))
    assert "illegal memory access was encountered fill faulted the GPU with the config B=16" in first
    assert second.startswith("fill: left out B=16")
