import random
from dataclasses import astuple

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError

import tritoncompat as tc
from tests.support import stand_in, workloads
from tests.support.build import BUILD, IS_SNAPSHOT, RELEASE, TARGETS, since
from tests.support.expected import yes
from tests.support.workloads import KINDS, gemm, gemm_args, tile
from tritoncompat._shim.probes import kernels as probe_kernels
from tritoncompat._triton.compile import inspection

SMALL = tile(32, 32, 32, 2, warps=4).all_kwargs()


def assert_exact(kernel, args, kwargs, target):
    measured = tc.resources(kernel, args, kwargs, target=target)
    assert astuple(measured) == stand_in.figures(stand_in.compile_as_a_launch(kernel, args, kwargs, target))
    return measured


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("draw", [0, 1] if since(3, 9) else [RELEASE[1] % 2])
def test_resources_equal_a_full_compile_through_the_launch_path(monkeypatch, target, draw):
    if target.startswith("gfx"):
        monkeypatch.setenv("TRITON_HIP_USE_ASYNC_COPY", str(draw if target == "gfx950" else 0))
    kind = KINDS[(TARGETS.index(target) + 3 * draw) % len(KINDS)]
    point = workloads.point(random.Random(f"{BUILD} {target} {draw}"), kind, target, sizes=(32, 64))
    assert_exact(point.kernel, point.args, point.kwargs, target)


def test_clusters():
    assert_exact(gemm, gemm_args(), tile(128, 64, 32, 3, warps=4).all_kwargs() | {"num_ctas": 2}, "sm_90")


@pytest.mark.skipif(not since(3, 3), reason="no Blackwell")
def test_tensor_memory():
    assert assert_exact(gemm, gemm_args(), tile(128, 64, 32, 2, warps=4).all_kwargs(), "sm_100").tensor_memory >= 64


@pytest.mark.skipif(not since(3, 4) or BUILD == "fb", reason="no warp specialisation")
def test_warp_specialisation_adds_threads():
    args = gemm_args(torch.float32)[:3]
    assert assert_exact(probe_kernels.load("warp_specialized_dot"), args, {"num_stages": 2}, "sm_90").threads > 128


@pytest.mark.skipif(not since(3, 9) or IS_SNAPSHOT, reason="no such option")
def test_an_option_that_raises_the_figure_after_allocation():
    assert assert_exact(gemm, gemm_args(), SMALL | {"min_shared_mem": 99_000}, "sm_90").shared_memory == 99_000


def test_measuring_generates_no_code(monkeypatch):
    from triton._C.libtriton import llvm

    monkeypatch.delattr(llvm, "to_module")
    for target in ("sm_90", "gfx942"):
        assert tc.resources(gemm, gemm_args(), tile(64, 16, 32, 2).all_kwargs(), target=target).shared_memory > 0


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_compile_gives_the_assembly_of_a_real_launch(target):
    compiled = tc.compile(gemm, gemm_args(), SMALL, target=target)
    real = stand_in.compile_as_a_launch(gemm, gemm_args(), SMALL, target)
    assembly = "ptx" if target == "sm_90" else "amdgcn"
    assert {stage: real.asm[stage] for stage in ("ttir", "ttgir", assembly)}.items() <= compiled.asm.items()
    assert astuple(compiled.resources) == stand_in.figures(real)
    assert ("tt.pointer_range" in compiled.asm["ttir"]) == (target == "gfx942" and yes("..Y...YYYYY"))


@pytest.mark.parametrize("offset", [0, 1])
def test_cpu_tensors_meta_tensors_and_specs_are_alike(offset):
    tensors = [workloads.matrix(offset=offset, device=device, size=64) for device in ("cpu", "meta")]
    tensors.append(tc.TensorSpec((64, 64), torch.float16, offset=offset))
    found = {tc.resources(gemm, (x, x, x, *[64] * 6), SMALL, target="sm_80") for x in tensors}
    assert found == {assert_exact(gemm, (*[tensors[0]] * 3, *[64] * 6), SMALL, "sm_80")}


@triton.jit
def named_like_ours(target, kernel, args: tl.constexpr, workers: tl.constexpr = 1):
    tl.store(target, tl.sum(tl.load(kernel + tl.arange(0, args))))


def test_a_kernel_may_use_our_parameter_names():
    x = tc.TensorSpec([256], "float32")
    assert (
        tc.resources(named_like_ours, (), {"target": x, "kernel": x, "args": 256}, target="sm_90").shared_memory == 16
    )


def test_a_compile_error_arrives_as_triton_wrote_it():
    x = tc.TensorSpec([256], "float32")
    with pytest.raises(CompilationError) as tritons:
        stand_in.compile_as_a_launch(named_like_ours, (x, x, 100), {}, "sm_90")
    with pytest.raises(CompilationError) as ours:
        tc.resources(named_like_ours, (x, x, 100), target="sm_90")
    assert str(ours.value) == str(tritons.value)


def test_a_target_that_would_abort_the_compiler_is_an_error():
    with pytest.raises(tc.UnsupportedError, match=r"cannot compile for sm_130.*Install a Triton that knows"):
        tc.resources(gemm, gemm_args(), SMALL, target="sm_130")


@pytest.mark.parametrize(
    ("kernel", "args", "kwargs", "message"),
    [
        (gemm.fn, gemm_args(), SMALL, "Expected a @triton.jit function"),
        (gemm, gemm_args()[0], SMALL, "args must be a tuple"),
        (gemm, gemm_args(), tile(32, 32, 32, 2), "all_kwargs"),
        (gemm, gemm_args(), {}, r"gemm\(\) missing 3 required"),
    ],
)
def test_bad_arguments(kernel, args, kwargs, message):
    with pytest.raises(TypeError, match=message):
        tc.resources(kernel, args, kwargs, target="sm_90")


@triton.jit
def asks_the_driver(X):
    if tl.target_info.is_cuda():
        tl.store(X, tl.sum(tl.load(X + tl.arange(0, 256))))


@pytest.mark.skipif(not since(3, 5), reason="no tl.target_info")
def test_a_kernel_that_asks_the_driver_is_told_of_the_target(monkeypatch):
    args = (tc.TensorSpec([256], "float32"),)
    with stand_in.gpu("sm_80"):
        assert tc.resources(asks_the_driver, args).shared_memory == 16
        assert tc.resources(asks_the_driver, args, target="gfx942").shared_memory == 0
        monkeypatch.setenv("TRITONCOMPAT_FORK", "0")
        with pytest.raises(tc.UnsupportedError, match="target_info"):
            tc.resources(asks_the_driver, args, {"num_warps": 2}, target="gfx942")


@triton.jit
def copies_a_block(X, OFFSET: tl.constexpr):
    tensor = tl.make_tensor_descriptor(X, [64, 64], [64, 1], [16, 32])
    tensor.store([16, 0], tensor.load([0, OFFSET]))


@pytest.mark.skipif(not hasattr(tl, "make_tensor_descriptor"), reason="needs Triton's own descriptors")
@pytest.mark.parametrize(("offset", "misaligned_bytes"), [(8, 0), (3, 6)])
def test_the_code_shows_its_need_of_an_allocator_and_a_misaligned_offset(offset, misaligned_bytes):
    compiled = tc.compile(copies_a_block, (tc.TensorSpec((64, 64), "float16"), offset), target="sm_90")
    assert inspection.launch_needs(compiled.asm["ttgir"]) == (True, misaligned_bytes)
