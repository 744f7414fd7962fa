"""Each seam between the tuner and this build's Autotuner and compiler. The other files here have the logic."""

import functools
import json
import math
import os
import threading
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner

import tritoncompat as tc
from tests.support import faults, stand_in
from tests.support.build import since
from tests.support.processes import ROOT
from tests.support.tuning import by_cost, compiled_kernels, fill, sized, staged, timed, vector
from tests.support.workloads import gemm, gemm_args, tile


def more_stages_are_faster(gpu):
    def do_bench(call, quantiles):
        call()
        return [1 / gpu.launched[-1].num_stages] * 3

    return do_bench


def test_only_configs_that_fit_are_compiled_and_the_best_wins(gpu):
    tuned = tc.autotune(staged(2, 5, 3, 4), ["M"], do_bench=more_stages_are_faster(gpu))(gemm)
    assert isinstance(tuned, Autotuner)
    tuned[(1,)](*gemm_args())
    assert [metadata.num_stages for metadata in gpu.launched] == [2, 3, 3, 2, 3]  # timed, compared, launched
    assert compiled_kernels() == 2


@triton.heuristics({"WIDTH": lambda args: 2 * args["HALF"]})
@triton.jit
def total(X, configs, HALF: tl.constexpr, WIDTH: tl.constexpr):
    tl.static_assert(WIDTH > 2)
    tl.store(X, tl.sum(tl.load(X + tl.arange(0, WIDTH))))


def test_heuristics_hooks_and_static_asserts_behave_as_in_the_newest_triton(gpu):
    seen = []
    tuned = tc.autotune(
        [tc.Config({"HALF": half}) for half in (1, 2, 4)],
        key=[],
        pre_hook=lambda named, reset_only=False: seen.append((named["configs"], named["HALF"])),
        do_bench=more_stages_are_faster(gpu),
        cache_results=True,
    )(total)
    tuned[(1,)](torch.zeros(8), configs=7)
    assert seen[:3] == [(7, 1), (7, 2), (7, 4)]
    assert tuned.best_config.kwargs == {"HALF": 2}


def test_a_winner_from_the_disk_is_the_only_config_compiled(gpu):
    def launch(stride):
        bench = more_stages_are_faster(gpu)
        tuned = tc.autotune(staged(1, 2, 3), ["M"], do_bench=bench, cache_results=True, workers=2)(gemm)
        tuned[(1,)](*gemm_args()[:-1], stride)
        return list(tuned.configs_timings.values())

    timings = launch(4096)
    assert (len(gpu.launched), compiled_kernels()) == (7, 3)
    assert launch(4097) == timings  # the same key, but another specialisation
    assert (len(gpu.launched), compiled_kernels()) == (8, 4)


@pytest.mark.once
@pytest.mark.parametrize("cache_results", [False, True])
def test_every_survivor_is_compiled_before_the_first_is_timed(gpu, cache_results):
    ready = []

    def do_bench(call, quantiles):
        ready.append(compiled_kernels())
        return [1] * 3

    tuned = tc.autotune(staged(1, 2, 3, 5), ["M"], do_bench=do_bench, cache_results=cache_results, workers=2)(gemm)
    tuned[(1,)](*gemm_args())
    assert ready == [3, 3, 3]


@triton.jit
def accumulate(Sum, State, Bias, Gate, SIZES: tl.constexpr, B: tl.constexpr):
    tl.store(Sum + tl.arange(0, B), tl.load(State + tl.arange(0, B)))


def test_tensors_to_reset_and_restore_may_be_none_or_passed_by_name(gpu):
    total, state, before = torch.ones(4), torch.full((4,), 7.0), []

    def launcher(source, metadata):
        def launch(*args):
            before.append((total[0].item(), state[0].item()))
            total.add_(1), state.add_(1)

        return launch

    gpu.launcher_cls = launcher
    tuned = tc.autotune(
        [tc.Config({"B": size}) for size in (2, 4)],
        key=[],
        reset_to_zero=["Sum", "Bias"],
        restore_value=["State", "Gate"],
        do_bench=lambda call, quantiles: [call(), call()] and [1] * 3,
    )(accumulate)
    tuned[(1,)](total, State=state, Bias=None, Gate=None, SIZES=0)
    assert before == [(0, 7)] * 7


def test_a_single_config_takes_a_key_that_cannot_be_hashed(gpu):
    tuned = tc.autotune([tc.Config({"B": 4})], ["SIZES"])(triton.heuristics({"SIZES": lambda _: 0})(accumulate))
    tuned[(1,)](torch.ones(4), torch.ones(4), None, None, SIZES=[1, 2])
    assert len(gpu.launched) == 1


def test_decoration_needs_no_gpu():
    assert isinstance(tc.autotune(staged(2, 3), key=["M"], cache_results=True)(gemm), Autotuner)


def test_a_race_finds_the_fastest_in_few_launches_with_hooks_around_each(gpu):
    calls = []
    gpu.cost = lambda launch: {8: 0.3, 16: 0.1, 32: 0.2}[launch.B]
    gpu.effect = lambda launch, tensors: calls.append("launch")
    hooks = {
        "pre_hook": lambda named, reset_only=False: calls.append("reset" if reset_only else "pre"),
        "post_hook": lambda named, exception: calls.append("post"),
    }
    tuned = tc.autotune(sized(8, 16, 32), ["N"], **hooks)(fill)
    tuned[(1,)](vector(), 5)
    assert tuned.best_config is tuned.configs[1]
    assert [timing[0] for timing in tuned.configs_timings.values()] == pytest.approx([0.3, 0.1, 0.2])
    assert calls == ["pre", "launch", "post"] * (12 + 3) + ["reset", "launch"]


def test_workers_leave_the_binary_that_a_launch_would_compile(gpu, monkeypatch, tmp_path):
    ours = tc.autotune(staged(3, 5), [], do_bench=by_cost(gpu))(gemm)[(1,)](*gemm_args())
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "stock"))
    stock = stand_in.compile_as_a_launch(gemm, gemm_args(), staged(3)[0].all_kwargs(), "sm_80")
    assert (ours.hash, ours.asm["ptx"], ours.metadata) == (stock.hash, stock.asm["ptx"], stock.metadata)


def test_the_front_end_runs_once_a_config_and_only_in_workers(gpu, monkeypatch, tmp_path):
    front_ends, lowerings = faults.Log(tmp_path), []
    real = triton.compiler.ASTSource.make_ir
    monkeypatch.setattr(triton.compiler.ASTSource, "make_ir", lambda *a, **k: front_ends.add() or real(*a, **k))
    faults.in_ptx_stage(monkeypatch, lowerings.append)
    configs = [tile(16, 16, 64, stages, warps=1) for stages in (2, 9)]
    tuned = tc.autotune(configs, ["M"], do_bench=by_cost(gpu))(gemm)
    a, b, c, _, *rest = gemm_args()
    for rows in (4096, 2048):
        tuned[(1,)](a, b, c, rows, *rest)
    assert (len(front_ends.pids), os.getpid() in front_ends.pids, lowerings) == (2, False, [])
    assert timed(tuned) == configs[:1]
    assert len(list(Path(os.environ["TRITON_CACHE_DIR"]).glob("*/*.llir"))) == 1


def test_configs_with_the_same_code_are_compiled_and_timed_once(gpu):
    gpu.cost = lambda launch: 1 / launch.B
    configs = [triton.Config({"B": size}, num_stages=stages) for size in (4, 8) for stages in (1, 2, 3)]
    tuned = tc.autotune(configs, ["N"])(fill)
    for size in (5, 7):
        tuned[(1,)](vector(), size)
    assert (compiled_kernels(), len({id(launch) for launch in gpu.launched})) == (2, 2)
    assert (tuned.best_config.kwargs, timed(tuned)) == ({"B": 8}, configs)


@pytest.mark.skipif(not since(3, 2), reason="the driver has no timer")
def test_under_install_a_timer_that_wraps_the_default_is_called_for_each_config_and_gets_the_race(warm_gpu):
    returned = []

    def penalising(call, quantiles):
        timing = triton.runtime.driver.active.get_benchmarker()(call, quantiles=quantiles)
        returned.append(timing[0])
        return [value + (warm_gpu.launched[-1].B == 16) for value in timing]

    warm_gpu.cost = lambda launch: {8: 0.3, 16: 0.1, 32: 0.2}[launch.B]
    tuned = tc.autotune(sized(8, 16, 32), [], do_bench=penalising)(fill)
    with tc.install():
        tuned[(1,)](vector(), 5)
    assert (returned, tuned.best_config.kwargs) == (pytest.approx([0.3, 0.1, 0.2]), {"B": 32})
    assert len(warm_gpu.launched) < 20


@pytest.mark.filterwarnings("ignore:warmup, rep, and use_cuda_graph")
def test_warmup_and_rep_are_obeyed(warm_gpu):
    counts = []
    for autotune in (triton.autotune, functools.partial(tc.autotune, verify=False)):
        warm_gpu.launched.clear()
        autotune(sized(8, 16), [], warmup=40, rep=200)(fill)[(1,)](vector(), 5)
        counts.append(len(warm_gpu.launched))
    assert counts == [2 * (1 + 5 + 2 + 10) + 1] * 2


def test_one_survivor_is_timed_zeroed_and_reported_like_several(warm_gpu, monkeypatch):
    heard = []
    if since(3, 8):
        monkeypatch.setattr(triton.knobs.autotuning, "listener", lambda **news: heard.append(news["best_config"]))
    a, b, _, *sizes = gemm_args()
    output = torch.ones(4, dtype=torch.float16)
    tuned = tc.autotune(staged(5, 2), [], reset_to_zero=["C"])(gemm)
    tuned[(1,)](a, b, output, *sizes)
    assert [timing[0] for timing in tuned.configs_timings.values()] == [math.inf, 20]
    assert (output.any(), heard) == (False, tuned.configs[1:] if since(3, 8) else [])


def test_a_config_that_does_not_compile_is_left_out_with_one_warning(warm_gpu):
    tuned = tc.autotune(sized(3, 8, 5), ["N"])(fill)
    with pytest.warns(RuntimeWarning, match=r"(?s)left out 2 config.*B=3.*power of 2.*B=5") as caught:
        tuned[(1,)](vector(), 5)
    tuned[(1,)](vector(), 7)  # warnings are errors here
    assert (len(caught), tuned.best_config.kwargs) == (1, {"B": 8})


def test_a_config_that_crashes_the_compiler_is_left_out(gpu, monkeypatch):
    faults.for_warps(monkeypatch, [1], os.abort)
    tuned = tc.autotune([triton.Config({"B": 8}, num_warps=warps) for warps in (1, 2)], [])(fill)
    with pytest.warns(RuntimeWarning, match=r"num_warps=1.*crashed.*Aborted"):
        tuned[(1,)](vector(), 5)
    assert tuned.best_config.num_warps == 2


def test_a_winner_that_no_longer_fits_is_chosen_again(warm_gpu):
    tuned = tc.autotune(staged(2, 5), ["M"], do_bench=more_stages_are_faster(warm_gpu), cache_results=True)(gemm)
    unaligned = (*gemm_args()[:5], *[1001] * 4)  # such loads are not pipelined
    tuned[(1,)](*unaligned)
    assert tuned.best_config.num_stages == 5
    tuned[(1,)](*gemm_args())
    launches = len(warm_gpu.launched)
    tuned[(1,)](*gemm_args())
    assert (tuned.best_config.num_stages, len(warm_gpu.launched)) == (2, launches + 1)


def test_an_only_config_gets_its_own_stages_back(warm_gpu):
    tuned = tc.autotune([tc.Config({"BM": 32, "BN": 32}, 2, 3)], [])(gemm)
    with pytest.warns(RuntimeWarning, match="runs with fewer stages"):
        tuned[(1,)](*gemm_args(), BK=64)
    for width in (32, 64, 32):
        tuned[(1,)](*gemm_args(), BK=width)
    assert [launch.num_stages for launch in warm_gpu.launched] == [2, 3, 2, 3]


def test_a_pruner_that_returns_nothing_is_named(warm_gpu):
    tuned = tc.autotune(sized(8, 16), [], {"early_config_prune": lambda configs, named, **_: []})(fill)
    with pytest.raises(tc.ConfigError, match="early_config_prune of fill returned no configs") as caught:
        tuned[(1,)](vector(), 5)
    assert isinstance(caught.value, getattr(triton.runtime.errors, "AutotunerError", ValueError))


@pytest.mark.parametrize("where", ["tuner", "config"])
def test_restore_value_holds_beside_a_pre_hook(warm_gpu, where):
    warm_gpu.effect = lambda launch, tensors: tensors[0].add_(1)
    configs, hooks = sized(8, 16), {}
    if where == "tuner":
        hooks["pre_hook"] = lambda named, reset_only=False: None
    else:
        configs[1].pre_hook = lambda named: named["X"].zero_()
    state = vector()
    tc.autotune(configs, [], restore_value=["X"], **hooks)(fill)[(1,)](state, 5)
    assert state.unique().tolist() == [2]


@triton.jit
def by_capability(X, B: tl.constexpr):
    tl.store(X + tl.arange(0, B), 90.0 if tl.target_info.cuda_capability_geq(9, 0) else 80.0)


@pytest.mark.skipif(not since(3, 5), reason="no tl.target_info")
@pytest.mark.parametrize("fork", ["1", "0"])
def test_workers_compile_for_the_callers_device(gpu, monkeypatch, fork):
    monkeypatch.setenv("TRITONCOMPAT_FORK", fork)
    caller = (os.getpid(), threading.get_ident())
    gpu.get_current_target = lambda: stand_in.gpu_target(
        "sm_90" if (os.getpid(), threading.get_ident()) == caller else "sm_80"
    )
    compiled = tc.autotune(sized(8, 16), [], workers=2)(by_capability)[(1,)](vector())
    assert "9.000000e+01" in compiled.asm["ttir"]


def test_a_thousand_lengths_in_buckets_tune_eleven_times(warm_gpu):
    tuned = tc.autotune(sized(8, 16), ["N"], do_bench=by_cost(warm_gpu), bucket=["N"])(fill)
    for length in range(1, 1001):
        tuned[(1,)](vector(), N=length)
    assert [key[0] for key in tuned.cache] == [2**power for power in range(11)]
    assert len(warm_gpu.launched) == 1000 + 4 * 11


def test_verifying_replaces_a_wrong_build(warm_gpu):
    warm_gpu.effect = lambda launch, tensors: tensors[0].add_(1 if launch.num_stages == 1 else 2)
    state = vector()
    with pytest.warns(RuntimeWarning, match=r"X differs.*ptxas \d"):
        tc.autotune(sized(8, 16, num_stages=2), [], verify=True)(fill)[(1,)](state, 5)
    assert state.unique().tolist() == [2]


def test_a_kernels_digest_is_the_same_on_every_build():
    from tritoncompat._triton.compile import keys

    saved = json.loads((ROOT / "tests/data/winners-v1.json").read_text())["winners"]
    assert keys.source_digest(gemm) in {entry["source"] for entry in saved}


@pytest.mark.skipif(since(3, 2), reason="Triton's own hooks get a dict")
def test_under_install_a_hook_gets_tritons_tuple_and_can_also_read_by_name(warm_gpu):
    seen = set()

    def hook(args, reset_only=False):
        _, length = args
        seen.add((isinstance(args, tuple), length, args[-1], args["N"], "B" in args, args.get("absent")))

    with tc.install():
        triton.autotune(sized(8, 16), [], pre_hook=hook)(fill)[(1,)](vector(), 5)
    assert seen == {(True, 5, 5, 5, True, None)}


@triton.jit
def key_after_a_config(X, B: tl.constexpr, N, M):
    tl.store(X + tl.arange(0, B), N + M)


@pytest.mark.parametrize("key", [["N"], ["M", "B"]], ids=str)
def test_a_key_may_follow_a_parameter_that_the_configs_supply(warm_gpu, key):
    with tc.install():
        tuned = triton.autotune(sized(8, 16), key)(key_after_a_config)
        for _ in range(2):
            tuned[(1,)](vector(), N=5, M=7)
    assert list(tuned.cache) == [({"N": 5, "M": 7}[key[0]], "torch.float32")]
