"""Each seam between `check`, `install` and bundles, and this build. tests/tools has the logic."""

import re
import shutil
import warnings

import pytest
import triton
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

import tritoncompat as tc
from tests.support import processes, programs
from tests.support.build import LACKS_BLOCK_POINTERS, since
from tests.support.programs import CUDA, HEAD, OVERFLOWS, STAND_IN
from tests.support.tuning import compiled_kernels, fill, sized, staged, timed, vector
from tests.support.workloads import gemm, gemm_args

BROKEN = """
    @triton.jit
    def broken(X):
        tl.store(X + tl.arange(0, 3), 1.0)
"""
SHARED_HELPER = """
    SCALE = tl.constexpr(3)

    @triton.jit
    def helper(x):
        return x * SCALE

    @triton.jit
    def first(X):
        tl.store(X, helper(tl.load(X)))

    @triton.jit
    def second(X):
        tl.store(X + 1, helper(tl.load(X)))
"""
BOTH, REVERSED = "first[(1,)](a), second[(1,)](a)\n", "second[(1,)](a), first[(1,)](a)\n"
TUNED = "tuned = triton.autotune([tile(32, 32, 256, 5, 4), tile(32, 32, 32, 2, 4)], [])(gemm)\ntuned[(1,)](*args)\n"


def test_check_finds_what_a_launch_would(tmp_path):
    path = programs.write(tmp_path, HEAD, CUDA, BROKEN, "broken[(1,)](a)\n", OVERFLOWS, TUNED)
    status, data = programs.check(path, reruns=False)
    found = programs.launches(data)
    plain, tuned = sorted(found["gemm"], key=lambda launch: launch["configs"])
    assert (status, plain["status"], plain["need"], plain["stages"]) == (1, "too big", 4 * 32_768, 4)
    assert (tuned["status"], tuned["fit"], tuned["spills"], tuned["registers"] > 16) == ("ok", 1, 0, True)
    assert (found["broken"][0]["error_at"], "power of 2" in found["broken"][0]["error"]) == (f"{path}:9", True)


@pytest.mark.slow
def test_a_moved_bundle_leaves_nothing_to_compile(tmp_path, cold):
    path = programs.write(tmp_path, HEAD, SHARED_HELPER, CUDA, OVERFLOWS, TUNED, BOTH)
    done = processes.command("warm", "--target", "RTX 3090", "--output", tmp_path / "made", "--", path, env=cold)
    assert (done.returncode, "runs with num_stages=4" in done.stdout) == (0, True), done.stdout + done.stderr
    modules = "1 C module" if since(3, 7) else "3 C modules"
    assert f"has 5 compiled kernels and {modules}" in " ".join(done.stdout.split())
    assert "will build" not in done.stdout + done.stderr
    bundle = shutil.move(tmp_path / "made", tmp_path / "moved")
    no_compiler = "del triton.compiler.ASTSource.make_ir\n"
    stages = "print(gpu.launched[0].num_stages)"
    programs.write(tmp_path, HEAD, SHARED_HELPER, STAND_IN, no_compiler, OVERFLOWS, TUNED, REVERSED, stages)
    done = processes.command("run", "--bundle", bundle, "--", path, env=cold)
    assert (done.stdout, done.stderr.count("RuntimeWarning")) == ("4\n", 1), done.stderr


def test_install_lowers_a_plain_launch_with_one_warning_until_it_is_undone(warm_gpu):
    def launch(stages):
        gemm[(1,)](*gemm_args(), **staged(stages)[0].all_kwargs())

    with tc.install():
        with pytest.warns(RuntimeWarning, match="gemm needs 16,384 bytes.*num_stages=3 in place of 5"):
            launch(5)
        launch(5), launch(6), launch(2)
    assert [(each.num_stages, each.shared) for each in warm_gpu.launched] == [(3, 8192)] * 3 + [(2, 4096)]
    with pytest.raises(OutOfResources):
        launch(4)


def test_install_takes_over_old_and_new_tuners_and_subclasses(gpu):
    calls = []

    class Library(Autotuner):
        def run(self, *args, **kwargs):
            calls.append("run")
            return super().run(*args, **kwargs)

    def make():
        return Library(gemm, gemm.arg_names, staged(5, 2), ["M"], None, None), triton.autotune(staged(4, 2), [])(gemm)

    before = make()
    with tc.install():
        tuners = [*before, *make()]
        for tuner in tuners:
            tuner[(1,)](*gemm_args())
    assert (compiled_kernels(), calls, len(gpu.launched) < 40) == (1, ["run"] * 2, True)
    assert [(type(tuner), len(timed(tuner))) for tuner in tuners] == [(Library, 1), (Autotuner, 1)] * 2


def test_under_install_a_stale_key_warns(warm_gpu):
    with tc.install(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        triton.autotune(sized(8, 16), ["N", "GONE"])(fill)[(1,)](vector(), 5)
    (warning,) = caught
    assert ("names 'GONE'" in str(warning.message), warning.filename) == (True, __file__)


def test_an_only_config_needs_a_key_only_where_it_does_without_us(warm_gpu):
    def launches(autotune):
        try:
            return autotune(sized(8), key=None)(fill)[(1,)](vector(), 5) is not None
        except TypeError:
            return False

    stock = launches(triton.autotune)
    with tc.install():
        assert launches(triton.autotune) == stock
    assert launches(tc.autotune) or not stock
    assert stock == (since(3, 2) and not since(3, 9))


def test_registers_and_spills():
    keywords = {"BM": 64, "BN": 32, "BK": 16, "num_warps": 1, "num_stages": 1}
    capped = tc.compile(gemm, gemm_args(), keywords | {"maxnreg": 40}, target="sm_80")
    assert (capped.registers, capped.spills > 0) == (40, True)
    amd = tc.compile(gemm, gemm_args(), keywords, target="gfx942")
    highest = max(map(int, re.findall(r"\bv(\d+)\b", amd.asm["amdgcn"])))
    assert (highest < amd.registers <= 512, amd.spills) == (True, 0)


@pytest.mark.skipif(not LACKS_BLOCK_POINTERS, reason="Triton has its own")
def test_run_supplies_block_pointers_and_check_still_reports_them(tmp_path):
    source = """
        @triton.jit
        def old(X):
            pointer = tl.advance(tl.make_block_ptr(X, (64,), (1,), (0,), (16,), (0,)), (16,))
            tl.store(pointer, tl.load(pointer, boundary_check=(0,)) + tl.load(X), boundary_check=(0,))

        old[(1,)](a)
        triton.autotune([triton.Config({}, warps) for warps in (1, 2)], [])(old)[(1,)](a)
    """
    done = processes.command("run", "--", programs.write(tmp_path, HEAD, programs.STAND_IN, source))
    assert done.returncode == 0, done.stderr
    status, data = programs.check(programs.write(tmp_path, HEAD, CUDA, source), reruns=False)
    assert (status, [launch["status"] for launch in programs.launches(data)["old"]]) == (1, ["error"] * 2)


def test_uninstall_leaves_the_language_as_it_was():
    before = dict(vars(triton.language)), triton.JITFunction.cache_key
    with tc.install():
        assert hasattr(triton.language, "advance") == ("advance" in before[0])
    assert (dict(vars(triton.language)), triton.JITFunction.cache_key) == before
