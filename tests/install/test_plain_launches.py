"""Launches that have no tuner, under `install`."""

import os
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import triton

import tritoncompat as tc
from tests.support import faults, stand_in
from tests.support.build import BUILD, since
from tests.support.tuning import fill, sized, staged, vector
from tests.support.workloads import gemm, gemm_args, host_gemm, matrix

TOO_BIG = staged(5)[0].all_kwargs()


def test_a_kernel_that_is_warmed_up_and_loaded_by_hand_is_rescued(warm_gpu):
    with tc.install():
        compiled = gemm.warmup(*gemm_args(), grid=(1,), **TOO_BIG)
        assert compiled.metadata.shared == 16_384
        with pytest.warns(RuntimeWarning, match="num_stages=3 in place of 5"):
            compiled._init_handles()
    assert compiled.metadata.shared == 8192


@pytest.mark.skipif(not hasattr(triton, "AsyncCompileMode"), reason="this Triton compiles nothing in a pool")
def test_a_kernel_that_was_compiled_in_the_users_pool_is_rescued(warm_gpu):
    with tc.install():
        with ThreadPoolExecutor(2) as pool, triton.AsyncCompileMode(pool):
            gemm.warmup(*gemm_args(), grid=(1,), **TOO_BIG)
        with pytest.warns(RuntimeWarning, match="num_stages=3 in place of 5"):
            gemm[(1,)](*gemm_args(), **TOO_BIG)
    assert warm_gpu.launched[-1].num_stages == 3


@pytest.mark.skipif(not since(3, 6) or BUILD == "fb", reason="upstream specializes warps for Blackwell from 3.6")
def test_a_kernel_with_specialized_warps_is_rescued():
    from triton.tools.tensor_descriptor import TensorDescriptor

    blocks = [TensorDescriptor.from_tensor(matrix(), block) for block in ([128, 64], [64, 128], [128, 128])]
    with stand_in.gpu("sm_100", 110_000) as gpu, tc.install(), pytest.warns(RuntimeWarning, match="in place of 4"):
        host_gemm[(1,)](*blocks, 4096, 128, 128, 64, True, num_warps=4, num_stages=4)
    assert (gpu.launched[-1].num_warps > 4, gpu.launched[-1].shared < 110_000) == (True, True)


def abort():
    os.write(2, b"LLVM ERROR: planted\n")
    os.kill(os.getpid(), signal.SIGABRT)


def fail():
    raise RuntimeError("PassManager::run failed")


@pytest.mark.once
@pytest.mark.parametrize(("fault", "message"), [(abort, "crashed.*planted"), (fail, "PassManager::run failed")])
def test_a_launch_whose_stages_break_the_compiler_gets_fewer(gpu, monkeypatch, fault, message):
    faults.in_ptx_stage(monkeypatch, lambda options: options.num_stages > 1 and fault())
    with tc.install(), pytest.warns(RuntimeWarning, match=f"{message}.*num_stages=1 in place of 2"):
        gemm[(1,)](*gemm_args(), **staged(2)[0].all_kwargs())
    assert gpu.launched[-1].num_stages == 1


@pytest.mark.once
def test_an_abort_that_no_count_of_stages_avoids_becomes_an_error_that_names_the_kernel(gpu, monkeypatch):
    faults.in_ptx_stage(monkeypatch, lambda options: abort())
    with tc.install(), pytest.raises(tc.CompilerCrashError, match=r"crashed on fill for sm_80 \(Aborted\)"):
        fill[(1,)](vector(), 5, B=8)


def test_a_launch_with_more_warps_than_the_gpu_takes_gets_fewer():
    with stand_in.gpu("gfx942") as gpu, tc.install():
        with pytest.warns(RuntimeWarning, match="2,048 threads, and the limit is 1,024.*num_warps=16 in place of 32"):
            fill[(1,)](vector(), 5, B=8, num_warps=32)
        fill[(1,)](vector(), 5, B=8, num_warps=32)
        fill[(1,)](vector(), 5, B=8, num_warps=8)
    assert [launch.num_warps for launch in gpu.launched] == [16, 16, 8]


def test_a_kernel_that_crashes_llvm_is_the_only_one_to_lose_its_optimiser(gpu, monkeypatch):
    def abort_if_optimized(options):
        if options.num_warps == 2 and "DISABLE_LLVM_OPT" not in os.environ:
            abort()

    faults.in_ptx_stage(monkeypatch, abort_if_optimized)
    with tc.install():
        with pytest.warns(RuntimeWarning, match="fill does not compile.*planted.*runs with LLVM's optimiser off"):
            fill[(1,)](vector(), 5, B=8, num_warps=2, num_stages=2)
        fill[(1,)](vector(), 5, B=8, num_warps=1, num_stages=2)
    launched = [(hasattr(launch, "DISABLE_LLVM_OPT"), launch.num_stages) for launch in gpu.launched]
    assert launched == [(True, 2), (False, 2)]
    assert "DISABLE_LLVM_OPT" not in os.environ


@pytest.mark.once
@pytest.mark.parametrize("sizes", [(8,), (8, 16)])
def test_a_tuner_whose_configs_all_crash_llvm_loses_its_optimiser(gpu, monkeypatch, tmp_path, sizes):
    faults.in_ptx_stage(monkeypatch, lambda options: "DISABLE_LLVM_OPT" in os.environ or abort())
    with tc.install(winners=tmp_path / "winners.json"):
        tuner = triton.autotune(sized(*sizes), ["N"])(fill)
        with pytest.warns(RuntimeWarning, match="crashes the compiler. It runs with LLVM's optimiser off"):
            tuner[(1,)](vector(), 5)
        tuner[(1,)](vector(), 5)
    if len(sizes) > 1:  # another tuner takes the saved winner, and so does not meet the crash
        with tc.install(winners=tmp_path / "winners.json"), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            triton.autotune(sized(*sizes), ["N"])(fill)[(1,)](vector(), 5)
        assert not caught
    assert len(gpu.launched) >= 2
    assert all(hasattr(launch, "DISABLE_LLVM_OPT") for launch in gpu.launched)
