"""What the samples of the host's polyfills do not show: what stays as on stock, and what reaches the launcher."""

import inspect
import itertools

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import KernelInterface

import tritoncompat as tc
from tests.support import generated, stand_in
from tests.support.build import BUILD, since
from tritoncompat._install.polyfills.entries import _perf_model

SCALE = """
@triton.jit
def kernel(x_ptr, SCALE: tl.constexpr, shift):
    tl.store(x_ptr, SCALE * tl.load(x_ptr) + shift)
"""
_fresh = itertools.count()


def user_code(source):
    """Define `kernel` in a new module outside this package, whose tests would count as its fallbacks."""
    return generated.kernel(f"{inspect.cleandoc(source)}\n# {next(_fresh)}\n")


def launcher_arguments(gpu):
    """Return a list that gets the kernel's own arguments of each launch."""
    calls = []
    gpu.launcher_cls = lambda source, metadata: lambda *args: calls.append(args[9:])
    return calls


FEATURE_TESTS = """
import importlib.util, inspect

def kernel():
    from triton.runtime import Autotuner, cache

    answers = [importlib.util.find_spec("triton.ops") is None, dir(tl), dir(triton), sorted(dir(triton.Config({})))]
    for name in ("set_allocator", "constexpr_function", "knobs", "ops"):
        answers.append(hasattr(triton, name))
    for name in ("make_tensor_descriptor", "_experimental_make_tensor_descriptor", "nv_tma_desc_type"):
        answers.append(hasattr(tl, name))
    answers += [hasattr(cache, "triton_key"), hasattr(triton.compiler.compiler, "AttrsDescriptor")]
    answers += [hasattr(triton.compiler.CompiledKernel, "launch_enter_hook"), hasattr(triton.runtime.driver, "utils")]
    answers.append(getattr(triton.Config({}), "num_consumer_groups", "none"))
    for function in (triton.Config.__init__, triton.autotune, Autotuner.__init__, triton.jit, triton.testing.do_bench):
        answers.append(inspect.signature(function))
    answers.append(inspect.getfullargspec(triton.Config.__init__))
    try:
        from triton.tools.experimental_descriptor import create_1d_tma_descriptor
    except ImportError:
        answers.append("no experimental descriptors")
    try:
        from triton.tools.tensor_descriptor import TensorDescriptor
    except ImportError:
        answers.append("no stable descriptors")
    try:
        triton.Config({}, enable_warp_specialization=True)
    except TypeError:
        answers.append("no such keyword")
    return [
        [name for name in answer if not name.startswith("__")] if isinstance(answer, list) else answer
        for answer in answers
    ]
"""
IMPORTS = """
def kernel():
    from triton.tools.experimental_descriptor import create_1d_tma_descriptor
    from triton.tools.tensor_descriptor import TensorDescriptor
"""


def test_no_feature_test_flips_even_after_the_program_has_imported_the_modules():
    ask = user_code(FEATURE_TESTS)
    ask()  # its imports add submodules to `dir`
    stock = ask()
    with tc.install():
        assert ask() == stock
        user_code(IMPORTS)()
        assert ask() == stock


def test_uninstall_leaves_tritons_classes_and_modules_as_they_were(warm_gpu):
    from triton.compiler import ASTSource, CompiledKernel

    owners = [triton.Config, Autotuner, KernelInterface, CompiledKernel, ASTSource, *triton.JITFunction.__mro__[:2]]
    owners += [backend.compiler for backend in triton.backends.backends.values()]
    owners += [triton.testing, triton.runtime.autotuner, triton.runtime.cache, tl, type(triton.runtime.driver)]
    before = [dict(vars(owner)) for owner in owners]
    kernel = user_code(SCALE)
    with tc.install():
        compiled = kernel[(1,)](torch.ones(1), 2, 5)
        assert compiled.metadata["num_warps"] == 4
    assert [dict(vars(owner)) for owner in owners] == before
    with pytest.raises(TypeError):
        compiled.metadata["num_warps"]


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_a_foreign_option_gives_the_kernel_of_a_launch_without_it(target):
    kernel = user_code(SCALE)
    foreign = {"waves_per_eu": 2} if target == "sm_80" else {"maxnreg": 64, "launch_pdl": True}
    with stand_in.gpu(target), tc.install():
        plain = kernel[(1,)](torch.ones(1), 2, 5)
        for _ in range(2):
            assert kernel[(1,)](torch.ones(1), 2, 5, **foreign).hash == plain.hash


@pytest.mark.parametrize("option", [{"wave_per_eu": 2}, {"allow_flush_denorm": True}])
def test_a_typo_and_an_option_that_changes_results_still_raise(warm_gpu, option):
    launch = user_code(SCALE + "\njitted = kernel\ndef kernel(*args, **options):\n    jitted[(1,)](*args, **options)")
    with tc.install(), pytest.raises(KeyError, match=next(iter(option))):
        launch(torch.ones(1), 2, 5, waves_per_eu=2, **option)


def test_a_launch_with_a_fallback_for_an_option_keeps_it(warm_gpu):
    kernel = user_code(SCALE)
    with tc.install():
        try:
            kernel[(1,)](torch.ones(1), 2, 5, waves_per_eu=2)
        except KeyError:
            kernel[(1,)](torch.ones(1), 2, 5, num_warps=8)
    assert [launch.num_warps for launch in warm_gpu.launched] == [8]


@pytest.mark.skipif(BUILD == "fb", reason="its `kernel[grid]` has steps of its own")
def test_a_tuned_launch_takes_a_stream_and_a_foreign_option(warm_gpu):
    with tc.install():
        tuned = triton.autotune([triton.Config({"SCALE": 2}), triton.Config({"SCALE": 3})], [])(user_code(SCALE))
        warm_gpu.cost = lambda launch: 10.0 * launch.SCALE
        for _ in range(2):
            tuned[(1,)](torch.ones(1), shift=5, stream=0, device=warm_gpu.device, device_type="cuda", kpack=2)
    assert warm_gpu.launched[-1].SCALE == 2


def test_a_compiled_kernels_launcher_gets_what_a_plain_launch_gives_it(warm_gpu):
    calls = launcher_arguments(warm_gpu)
    x = torch.ones(1)
    with tc.install():
        compiled = user_code(SCALE)[(1,)](x, 2, 5)
        native, other = ((x, 2, 5), (x, 5)) if since(3, 3) else ((x, 5), (x, 2, 5))
        for arguments in (other, other, native, native):
            compiled[1, 1, 1](*arguments)
    assert calls == [native] * 5


def test_the_timer_of_a_subclass_decides_its_winner(warm_gpu):
    class Subclass(Autotuner):
        def __init__(self, kernel, configs, timer):
            super().__init__(kernel, kernel.arg_names, configs, [], None, None, warmup=None, rep=None, do_bench=timer)

    def slowest_wins(call, quantiles):
        call()
        return [1 / warm_gpu.launched[-1].SCALE] * 3

    with tc.install():
        configs = [triton.Config({"SCALE": scale}) for scale in (2, 3)]
        tuned = Subclass(user_code(SCALE), configs, slowest_wins)
        tuned[(1,)](torch.ones(1), shift=5)
    assert tuned.best_config.kwargs == {"SCALE": 3}


@pytest.mark.skipif(BUILD == "3.2", reason="its autotune takes the timer and forgets it")
def test_autotune_hands_its_timer_to_the_tuner():
    def timer(call, quantiles):
        return [1.0] * 3

    with tc.install():
        assert triton.autotune([triton.Config({})], [], do_bench=timer)(user_code(SCALE)).do_bench is timer


@pytest.mark.skipif(not since(3, 2), reason="Triton's own hooks get a tuple")
def test_a_hook_counts_positions_among_the_positional_arguments(warm_gpu):
    seen = []
    x = torch.ones(1)
    configs = [triton.Config({}, num_warps=warps) for warps in (1, 2)]
    with tc.install():
        hook = lambda args, reset_only=False: seen.append((args[0], args[-1], args[1:], args["shift"]))  # noqa: E731
        triton.autotune(configs, [], pre_hook=hook)(user_code(SCALE))[(1,)](x, 2, shift=5)
    assert set(seen) == {(x, 2, (2,), 5)}


def test_a_new_source_reaches_a_caller_that_was_hashed_before(warm_gpu):
    kernel = user_code(
        """
        @triton.jit
        def step(x):
            return x + 1

        @triton.jit
        def kernel(x_ptr):
            tl.store(x_ptr, step(tl.load(x_ptr)))
        """
    )
    step = kernel.fn.__globals__["step"]
    with tc.install():
        before = kernel.cache_key
        step.src = step.src.replace("+ 1", "+ 41")
        # Up to 3.2 the assignment is Triton's own, which leaves the callers.
        assert (kernel.cache_key != before) == since(3, 3)
        assert "4.100000e+01" in kernel[(1,)](torch.ones(1)).asm["ttir"]


@pytest.mark.skipif(since(3, 5), reason="the decorator is Triton's own")
def test_a_constexpr_functions_code_and_globals_are_in_its_callers_key():
    source = """
        FACTOR = {factor}

        @triton.constexpr_function
        def scaled(count):
            return count {operator} FACTOR

        @triton.jit
        def kernel(x_ptr):
            tl.store(x_ptr, scaled(3))
        """
    with tc.install():
        kernels = [
            user_code(source.format(factor=factor, operator=operator))
            for factor, operator in ((2, "*"), (2, "*"), (5, "*"), (2, "+"))
        ]
        first, same, *others = [kernel.cache_key for kernel in kernels]
        assert kernels[0].fn.__globals__["scaled"](3) == 6
    assert first == same
    assert first not in others


@pytest.mark.skipif(since(3, 2), reason="the reference is Triton's own module")
@pytest.mark.parametrize("capability", [(7, 5), (8, 0)])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int8])
def test_the_perf_model_agrees_with_tritons(warm_gpu, monkeypatch, capability, dtype):
    from triton.ops import matmul_perf_model as reference

    warm_gpu.utils.get_device_properties(0).update(
        multiprocessor_count=108, mem_clock_rate=1_215_000, mem_bus_width=5120, max_shared_mem=166_912
    )
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device=None: capability)
    a = torch.empty(1, dtype=dtype)
    results = []
    for model in (reference, _perf_model):
        monkeypatch.setattr(model, "get_clock_rate_in_khz", lambda: 1_410_000.0)
        choices = itertools.product((16, 256), (32, 128), (32, 128), (1, 4), (2, 8), (2, 3, 4, 6))
        configs = [
            triton.Config({"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k, "SPLIT_K": split}, warps, stages)
            for m, n, k, split, warps, stages in choices
        ]
        kept = model.early_config_prune(configs, {"A": a})
        has_estimate = capability >= (8, 0) or dtype != torch.int8
        sizes = [{"M": 8, "N": 4096, "K": 100}, {"M": 700, "N": 900, "K": 4096}] if has_estimate else []
        times = [model.estimate_matmul_time(A=a, B=a, C=a, **size, **c.all_kwargs()) for c in kept for size in sizes]
        results.append((list(map(str, kept)), times))
    assert results[1][0] == results[0][0]
    assert results[1][1] == pytest.approx(results[0][1], rel=1e-12)


HOST_COPY = """
from triton.tools.tensor_descriptor import TensorDescriptor

@triton.jit
def copy(source, target):
    target.store([0, 0], source.load([0, 0]))

def kernel(x, out):
    return copy[(1,)](TensorDescriptor.from_tensor(x, [32, 32]), TensorDescriptor.from_tensor(out, [32, 32]))
"""
EXPERIMENTAL_COPY = """
from triton.tools.experimental_descriptor import create_2d_tma_descriptor

@triton.jit
def copy(source, target):
    block = tl._experimental_descriptor_load(source, [0, 0], [32, 32], tl.float32)
    tl._experimental_descriptor_store(target, block, [0, 0])

def kernel(x, out):
    return copy[(1,)](*(create_2d_tma_descriptor(each.data_ptr(), 64, 64, 32, 32, 4) for each in (x, out)))
"""


@pytest.mark.parametrize("source", [HOST_COPY, EXPERIMENTAL_COPY], ids=["stable", "experimental"])
def test_descriptors_of_the_other_api_use_tma_where_the_build_has_it(source):
    if hasattr(tl, "make_tensor_descriptor" if source is HOST_COPY else "_experimental_descriptor_load"):
        pytest.skip("this API is Triton's own")
    with stand_in.gpu("sm_90"), tc.install():
        compiled = user_code(source)(torch.ones(64, 64), torch.ones(64, 64))
    assert ("cp.async.bulk.tensor" in compiled.asm["ptx"]) == since(3, 3)


@pytest.mark.skipif(since(3, 4), reason="the class is Triton's own")
def test_a_host_descriptor_of_a_misaligned_tensor_is_refused():
    with tc.install():
        launch = user_code(HOST_COPY)
        with pytest.raises(AssertionError, match="strides must be 16-byte aligned"):
            launch(torch.ones(64, 65), torch.ones(64, 64))


@pytest.mark.skipif(not since(3, 4) or BUILD == "fb", reason="the functions are Triton's own, and need a GPU")
@pytest.mark.parametrize("destination", [torch.Tensor.data_ptr, torch.Tensor.numpy])
def test_a_raw_descriptor_starts_with_its_tensors_address_as_a_real_one_does(destination):
    from triton.backends.nvidia.driver import CudaUtils

    x = torch.ones(12, 32)
    content = torch.full([128], 255, dtype=torch.uint8)
    with tc.install():
        object.__new__(CudaUtils).fill_2d_tma_descriptor(x.data_ptr(), 12, 32, 16, 32, 4, destination(content))
    assert content.view(torch.int64).tolist() == [x.data_ptr(), 12, 32] + [0] * 13


def test_a_launch_for_amd_takes_zero_stages():
    with stand_in.gpu("gfx942") as gpu, tc.install():
        user_code(SCALE)[(1,)](torch.ones(1), 2, 5, num_stages=0)
    assert gpu.launched[-1].num_stages == (2 if BUILD in ("3.2", "3.3", "3.4", "3.5") else 0)
