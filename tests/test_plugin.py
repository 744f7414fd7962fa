from importlib import metadata

import pytest

import tritoncompat as tc
from tests.support import build
from tests.support.processes import ROOT

pytestmark = [pytest.mark.once, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    installed = metadata.entry_points(group="pytest11", name="tritoncompat")

    def run(source, *args):
        pytester.makepyfile(source)
        return pytester.runpytest_subprocess("-rs", *args, *([] if installed else ["-p", "tritoncompat.pytest_plugin"]))

    return run


def test_the_marker_follows_each_target_and_skips_with_the_reason(run):
    source = """
        import pytest

        @pytest.mark.requires_triton("fp8.e5m2")
        def test_native(triton_target):
            assert str(triton_target) == "sm_90"

        @pytest.mark.requires_triton("fp8.e5m2", emulated=True)
        def test_emulated(triton_target):
            assert triton_target.backend == "cuda"

        @pytest.mark.requires_triton("fp8.e4m3", target="A100")
        def test_own_target():
            raise AssertionError
    """
    result = run(source, "--triton-target", "H100", "--triton-target=sm_80", "--triton-target", "sm_130")
    result.assert_outcomes(passed=3, skipped=4)
    result.stdout.fnmatch_lines(["*fp8.e5m2 is emulated for sm_80*"])
    result.stdout.fnmatch_lines(["*cannot compile for sm_130*"])


@pytest.mark.skipif(tc.current_target() is not None, reason="there is a GPU")
def test_with_no_gpu_and_no_target_tests_skip_but_a_typo_fails(run):
    source = """
        import pytest

        def test_fixture(triton_target):
            raise AssertionError

        @pytest.mark.requires_triton("gather")
        def test_marker():
            raise AssertionError

        @pytest.mark.requires_triton("gather", "tma.devcie")
        def test_typo():
            raise AssertionError
    """
    result = run(source)
    result.assert_outcomes(skipped=2, errors=1)
    result.stdout.fnmatch_lines(["*Did you mean tma.device*", "*needs a GPU or --triton-target"])


def test_a_run_that_does_not_use_it_gets_the_header_and_loads_nothing(run):
    source = """
        import sys

        def test_modules():
            assert not {"triton", "torch", "tritoncompat._shim.probes"} & set(sys.modules)
    """
    result = run(source)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines([f"tritoncompat: {build.DISTRIBUTION} {build.VERSION} at *"])


def test_only_a_parameter_of_exactly_its_name_replaces_the_fixture(run):
    source = """
        import pytest

        @pytest.mark.parametrize("triton_target_dtype", ["float16"])
        def test_longer_name(triton_target, triton_target_dtype):
            assert str(triton_target) == "sm_90"

        @pytest.mark.parametrize("size, triton_target", [(1, "own")])
        def test_among_others(triton_target, size):
            assert triton_target == "own"

        @pytest.mark.parametrize(argnames=["triton_target"], argvalues=[["own"]])
        def test_by_keyword(triton_target):
            assert triton_target == "own"
    """
    run(source, "--triton-target", "sm_90").assert_outcomes(passed=3)


def test_a_bad_target_is_a_usage_error(run):
    result = run("", "--triton-target", "sm90x")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*Did you mean sm_90*"])
