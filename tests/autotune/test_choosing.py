"""Which configs launch, with which stages, and what the user is told."""

import functools
import gc
import math
import time
import weakref
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner

import tritoncompat as tc
from tests.autotune.test_seams import more_stages_are_faster
from tests.support import faults, stand_in
from tests.support.build import BUILD, since
from tests.support.tuning import by_cost, compiled_kernels, fill, looped, sized, staged, timed, vector
from tests.support.workloads import gemm, gemm_args, matrix, tile

pytestmark = pytest.mark.once


def test_the_users_pruner_sees_ready_configs_first_and_their_model_last(gpu):
    seen = []

    def users(configs, named_args, **kwargs):
        seen.append(([config.num_stages for config in configs], named_args["M"], kwargs["c_stride"]))
        return configs[:-1]

    configs = [*staged(5, 2), tc.Config({"BM": 32, "BN": 32, "BK": 32}, 2, waves_per_eu=2), *staged(1)]
    by = {"early_config_prune": users, "perf_model": lambda num_stages, **_: -num_stages, "top_k": 1}
    tuned = tc.autotune(configs, ["M"], by, do_bench=more_stages_are_faster(gpu))(gemm)
    tuned[(1,)](*gemm_args()[:-1], c_stride=4096)
    assert seen == [([5, 2, 3, 1], 4096, 4096)]
    assert {metadata.num_stages for metadata in gpu.launched} == {3}


def test_a_single_config_is_lowered_with_one_warning_and_is_never_timed(gpu):
    tuned = tc.autotune(staged(5), ["M"])(gemm)
    with pytest.warns(RuntimeWarning, match="runs with fewer stages.*num_stages=3"):
        tuned[(1,)](*gemm_args())
    a, b, c, _, *rest = gemm_args()
    tuned[(1,)](a, b, c, 2048, *rest)  # warnings are errors here
    assert [metadata.num_stages for metadata in gpu.launched] == [3, 3]
    assert (tuned.best_config.num_stages, compiled_kernels()) == (3, 1)


def test_a_single_config_is_fitted_again_when_something_outside_the_key_grows(gpu):
    tuned = tc.autotune([tc.Config({"BM": 32, "BN": 32}, 2, 3)], [])(gemm)
    tuned[(1,)](*gemm_args(), BK=32)
    with pytest.warns(RuntimeWarning):
        tuned[(1,)](*gemm_args(), BK=64)
    assert [metadata.num_stages for metadata in gpu.launched] == [3, 2]


def test_when_nothing_fits_the_error_lists_each_need(gpu):
    tuned = tc.autotune([tile(128, 128, 64, 2), tile(128, 64, 64, 2)], [])(gemm)
    with pytest.raises(tc.NothingFitsError, match=r"(?s)BN=128.*32,768.*BN=64.*24,576"):
        tuned[(1,)](*gemm_args())
    assert compiled_kernels() == 0


@pytest.mark.parametrize(("second", "rows", "keys"), [("launch", 4096, 2), ("launch", 1024, 3), ("warmup", 4096, 2)])
def test_another_thread_does_not_disturb_tuning(gpu, second, rows, keys):
    a, b, c, _, *rest = gemm_args()
    others = []

    def do_bench(call, quantiles):
        call()
        if tuned.cache and not others:  # while the second size is tuned
            again = tuned[(1,)] if second == "launch" else functools.partial(tuned.warmup, grid=(1,))
            others.append(pool.submit(again, a, b, c, rows, *rest))
            wait(others, timeout=0.5)
        return [1] * 3

    tuned = tc.autotune(staged(2, 3), ["M"], do_bench=do_bench)(gemm)
    with ThreadPoolExecutor(1) as pool:
        for size in (4096, 2048):
            tuned[(1,)](a, b, c, size, *rest)
    assert (len(tuned.cache), others[0].exception()) == (keys, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"key": ["M", "a_strid"]}, "key names 'a_strid'.*Did you mean a_stride"),
        ({"key": "MN"}, "must be a list"),
        ({"key": [], "restore_value": ["D"]}, "restore_value names 'D'"),
    ],
)
def test_a_name_that_is_no_argument_is_rejected(arguments, message):
    with pytest.raises(tc.ConfigError, match=message):
        tc.autotune(staged(2, 3), **arguments)(gemm)


@pytest.mark.parametrize(("stages", "key", "winners"), [((2, 3), "M", 2), ((2,), None, 0)])
def test_a_loosely_written_key_that_triton_takes_is_taken(gpu, stages, key, winners):
    tuned = tc.autotune(staged(*stages), key)(gemm)
    a, b, c, _, *rest = gemm_args()
    for size in (4096, 2048):
        tuned[(1,)](a, b, c, size, *rest)
    assert len(tuned.cache) == winners


def test_fit_each_lowers_every_config_that_is_too_big(warm_gpu):
    configs = [tile(32, 32, 64, 4, warps=2), *staged(2, 5, 4)]
    tuned = tc.autotune(configs, [], do_bench=by_cost(warm_gpu), fit_each=True)(gemm)
    tuned[(1,)](*gemm_args())
    assert [(config.kwargs["BK"], config.num_stages) for config in timed(tuned)] == [(32, 2), (64, 2), (32, 3)]


def test_stages_may_be_an_argument(warm_gpu):
    config, args = tc.Config({"S": 5}, num_warps=2), (matrix(), 4096)
    assert tc.fit(looped, config, args, stages="S").kwargs == {"S": 3}
    with pytest.warns(RuntimeWarning, match="runs with fewer stages: S=3"):
        tc.autotune([config], [], stages="S")(looped)[(1,)](*args)
    assert (warm_gpu.launched[-1].S, config.kwargs) == (3, {"S": 5})
    with pytest.raises(tc.ConfigError, match="stages names 'STAGES'"):
        tc.fit(looped, config, args, stages="STAGES")


@pytest.mark.parametrize(
    ("kernel", "config", "args", "keywords", "message"),
    [
        (looped, {"S": 5}, (matrix(), 4096), {}, 'made no difference.*stages="NAME"'),
        (gemm, staged(5)[0].kwargs, gemm_args(), {"num_stages": 5}, "the launch sets num_stages"),
        (
            triton.heuristics({"num_stages": lambda _: 5})(gemm),
            staged(5)[0].kwargs,
            gemm_args(),
            {},
            "a heuristic sets",
        ),
    ],
    ids=["tl.range", "keyword", "heuristic"],
)
def test_the_error_says_why_stages_were_not_lowered(warm_gpu, kernel, config, args, keywords, message):
    with pytest.raises(tc.NothingFitsError, match=message) as caught:
        tc.autotune([tc.Config(config, num_warps=2)], [])(kernel)[(1,)](*args, **keywords)
    assert "even with fewer" not in str(caught.value)


@triton.jit
def picky(A, K, S: tl.constexpr):
    tl.static_assert(S > 1)
    looped(A, K, S)


@pytest.mark.parametrize("budget", [None, 0])
def test_the_others_are_lowered_when_the_config_that_fits_fails_a_static_assert(warm_gpu, budget):
    tuned = tc.autotune([tc.Config({"S": count}, 2) for count in (1, 4)], [], stages="S", budget=budget)(picky)
    with pytest.warns(RuntimeWarning, match="runs with fewer stages"):
        tuned[(1,)](matrix(), 4096)
    assert tuned.best_config.kwargs == {"S": 3}


def test_stages_are_lowered_past_a_count_that_fails_after_allocation(gpu, monkeypatch):
    def fail_if_pipelined(options):
        if options.num_stages > 1:
            raise RuntimeError("PassManager::run failed")

    faults.in_ptx_stage(monkeypatch, fail_if_pipelined)
    with pytest.warns(RuntimeWarning, match="left out.*\n.*num_stages=2.*PassManager"):
        tc.autotune(staged(2), [])(gemm)[(1,)](*gemm_args())
    assert [launch.num_stages for launch in gpu.launched] == [1]


@pytest.mark.parametrize("sizes", [(3,), (3, 5)])
def test_if_no_config_compiles_the_error_is_tritons(warm_gpu, sizes):
    with pytest.raises(CompilationError) as stock:
        triton.autotune(sized(*sizes), [])(fill)[(1,)](vector(), 5)
    tuned = tc.autotune(sized(*sizes), [])(fill)
    with pytest.raises(CompilationError) as ours:
        tuned[(1,)](vector(), 5)
    assert (str(ours.value), tuned.cache) == (str(stock.value), {})


def test_if_every_config_fails_a_static_assert_that_is_the_error(warm_gpu):
    with pytest.raises(CompileTimeAssertionFailure):
        tc.autotune([tc.Config({"S": count}) for count in (0, 1)], [])(picky)[(1,)](matrix(), 4096)


def test_an_option_that_the_backend_refuses_leaves_one_config_out(warm_gpu):
    tuned = tc.autotune([*sized(8, num_ctas=2), *sized(8)], [])(fill)
    with pytest.warns(RuntimeWarning, match="num_ctas"):
        tuned[(1,)](vector(), 5)
    assert tuned.best_config is tuned.configs[1]


def test_an_error_that_is_no_configs_fault_reaches_the_user(warm_gpu):
    tuned = tc.autotune(sized(8, 16), [])(fill)
    for _ in ("while tuning", "with a winner"):
        with pytest.raises(ZeroDivisionError):
            tuned[lambda meta: 1 / 0](vector(), 5)
        tuned[(1,)](vector(), 5)


@pytest.mark.skipif(not since(3, 4), reason="Triton checks registers from 3.4")
@pytest.mark.parametrize("budget", [None, 0])
def test_a_config_whose_registers_do_not_fit_is_left_out(warm_gpu, budget):
    warm_gpu.most_threads = lambda name: 128
    tuned = tc.autotune([*sized(8, num_warps=8), *sized(8, num_warps=4)], [], budget=budget)(fill)
    tuned[(1,)](vector(), 5)
    assert tuned.best_config.num_warps == 4


def test_a_config_that_was_left_out_never_wins_a_tie_at_infinity(warm_gpu):
    tuned = tc.autotune(staged(5, 2), [], do_bench=lambda call, quantiles: math.inf)(gemm)
    tuned[(1,)](*gemm_args())
    assert tuned.best_config.num_stages == 2


def test_a_budget_of_0_compiles_and_launches_the_first_config_that_fits(gpu, monkeypatch):
    monkeypatch.setenv("TRITONCOMPAT_BUDGET", "0")
    tc.autotune(staged(5, 2, 3), [])(gemm)[(1,)](*gemm_args())
    assert ([launch.num_stages for launch in gpu.launched], compiled_kernels()) == ([2], 1)


def test_a_budget_takes_the_best_so_far_and_waits_for_at_least_one(gpu, monkeypatch):
    faults.for_warps(monkeypatch, [8], lambda: time.sleep(600))
    gpu.cost = lambda launch: 1 / launch.num_warps
    configs = [triton.Config({"B": 8}, num_warps=warps) for warps in (8, 2)]
    tuned = tc.autotune(configs, [], budget=1e-6, workers=2)(fill)
    tuned[(1,)](vector(), 5)
    assert timed(tuned) == configs[1:]


@pytest.mark.parametrize("budget", [-1, "soon", math.nan])
def test_a_bad_budget_is_named(budget):
    with pytest.raises(ValueError, match=r"budget is .*0 or more seconds"):
        tc.autotune(sized(8), [], budget=budget)


def test_winners_belong_to_a_kind_of_gpu():
    tuned = tc.autotune(sized(8, 16), ["N"])(fill)
    seen = []
    for target, fastest in (("sm_80", 8), ("sm_90", 16), ("sm_80", 16)):
        with stand_in.gpu(target) as gpu:
            gpu.cost = lambda launch, fastest=fastest: 1 if fastest == launch.B else 2
            tuned[(1,)](vector(), 5)
            seen.append((tuned.best_config.kwargs["B"], len(gpu.launched) > 1, len(tuned.cache)))
    assert seen == [(8, True, 1), (16, True, 1), (8, False, 1)]


def test_an_only_config_that_computes_its_arguments_is_asked_at_each_launch(warm_gpu):
    class Computed(triton.Config):
        def all_kwargs(self):
            return {**super().all_kwargs(), "B": size}

    tuned = tc.autotune([Computed({})], [])(fill)
    for size in (8, 8, 16):
        tuned[(1,)](vector(), 5)
        assert size == warm_gpu.launched[-1].B


@pytest.mark.parametrize(("sizes", "key"), [((8,), "X"), ((8, 16), "N")])
def test_a_tensor_is_freed_after_a_tune_with_no_collection_of_garbage(gpu, request, sizes, key):
    tuned = tc.autotune(sized(*sizes), [key])(fill)
    tensor = vector()
    alive = weakref.ref(tensor)
    gc.disable()
    request.addfinalizer(gc.enable)
    tuned[(1,)](tensor, 5)
    del tensor
    assert alive() is None


@pytest.mark.skipif(BUILD in ("3.2", "3.3"), reason="their configs always set options, so Triton stacks no tuners")
def test_stacked_tuners(warm_gpu):
    def outer(size):
        return triton.Config({"N": size}, num_warps=None, num_stages=None, num_ctas=None)

    warm_gpu.cost = lambda launch: 1 / launch.B
    for inner in (triton.autotune, tc.autotune):
        tuned = tc.autotune([outer(5), outer(7)], [])(inner(sized(8, 16), [])(fill))
        tuned[(1,)](vector())
        assert tuned.fn.best_config.kwargs == {"B": 16}


def test_a_users_pruner_may_read_foreign_options_and_yield_new_configs(warm_gpu):
    def rewrite(configs, named, **_):
        for config in configs:
            yield triton.Config({"B": config.kwargs["waves_per_eu"] * config.kwargs["mine"]})

    configs = [tc.Config({"mine": size}, waves_per_eu=2) for size in (4, 8)]
    tuned = tc.autotune(configs, [], {"early_config_prune": rewrite})(fill)
    tuned[(1,)](vector(), 5)
    assert [config.kwargs for config in timed(tuned)] == [{"B": 8}, {"B": 16}]


@pytest.mark.parametrize("sizes", [(8,), (8, 16)])
def test_one_warning_when_nothing_can_be_measured(warm_gpu, sizes):
    class Foreign(triton.KernelInterface):
        fn, arg_names, run = fill, fill.arg_names, staticmethod(fill.run)

    tuned = tc.autotune(sized(*sizes), ["N"])(Foreign())
    with pytest.warns(RuntimeWarning, match="No config of fill could be measured") as caught:
        tuned[(1,)](vector(), 5)
    tuned[(1,)](vector(torch.float16), 7)
    assert len(caught) == 1


def test_warmup_compiles_the_configs_that_fit_and_takes_dtypes(gpu):
    kernels = tc.autotune(staged(5, 2), [])(gemm).warmup(*[torch.float16] * 3, *[4096] * 6, grid=(1,))
    assert ([kernel.metadata.num_stages for kernel in kernels], compiled_kernels()) == ([2], 1)


def test_config_is_a_type():
    assert isinstance(tc.Config({}), tc.Config | None)
    assert isinstance(triton.Config({}), tc.Config)
    assert not isinstance({}, tc.Config)


@pytest.mark.parametrize("sizes", [(8,), (8, 16)])
def test_under_install_a_librarys_own_names_do_not_disturb_ours(gpu, sizes):
    class Library(Autotuner):
        def __init__(self, *args):
            super().__init__(*args)
            self.options, self._kind, self._table = "its own", None, None

        def _launch(self):
            return "launched"

        _key = _run = _launch

    gpu.cost = lambda launch: launch.B
    with tc.install():
        tuned = Library(fill, fill.arg_names, sized(*sizes), [], None, None)
        for _ in range(2):
            tuned[(1,)](vector(), 5)
        assert (tuned.best_config.kwargs, tuned.options, tuned._run()) == ({"B": 8}, "its own", "launched")


def test_under_install_a_librarys_own_pruning_decides_what_is_tuned(gpu):
    class Library(Autotuner):
        def prune_configs(self, kwargs):
            return super().prune_configs(kwargs)[1:]

    gpu.cost = lambda launch: launch.B
    with tc.install():
        tuned = Library(fill, fill.arg_names, sized(8, 16, 32), [], None, None)
        tuned[(1,)](vector(), 5)
    assert (tuned.best_config.kwargs, compiled_kernels()) == ({"B": 16}, 2)


def test_warps_are_halved_only_if_no_config_launches_otherwise(warm_gpu):
    too_many = sized(8, 16, num_warps=128)
    tuned = tc.autotune(too_many, [])(fill)
    with pytest.warns(RuntimeWarning, match="runs with fewer warps: B=8 num_warps=32"):
        tuned[(1,)](vector(), 5)
    assert {launch.num_warps for launch in warm_gpu.launched} == {32}  # 1,024 threads
    tuned = tc.autotune([*too_many, *sized(4, num_warps=2)], [])(fill)
    tuned[(1,)](vector(), 5)
    assert tuned.best_config.num_warps == 2
