import doctest
import os
import re
import subprocess
import sys

import pytest

import tritoncompat as tc
from tests.support import build, surface
from tests.support.processes import ROOT, run, script


def test_the_suite_runs_on_the_build_that_tox_named():
    if (named := os.environ.get("TEST_TRITON")) is None:
        pytest.skip("no build was named")
    assert named == (f"{build.DISTRIBUTION}=={build.VERSION}" if build.BUILD else "none")
    if build.BUILD:
        import torch  # noqa: F401  # or the tests that need it would be left out
        import triton

        assert triton.__file__.startswith(sys.prefix)


def test_the_public_surface():
    """The API promise: the file may gain names, attributes and optional arguments, and nothing in it may change."""
    assert surface.spelt(tc) == (ROOT / "tests/data/surface.txt").read_text().splitlines()
    assert tc.optional.__all__ == ["HAS_TRITON", "tl", "triton"]


@pytest.mark.skipif(not build.BUILD, reason="needs Triton")
def test_the_public_surface_of_kernels():
    assert surface.spelt(tc.kernels) == ["attention(q, k, v, causal=False)", "matmul(a, b)"]
    functions = [name for name in tc.language.__all__ if name != "libdevice"]
    assert [re.sub(r"(, )?\*, _.*", "", surface.describe(name, getattr(tc.language, name))) for name in functions] == [
        "advance(base, offsets",
        "gather(src, index, axis",
        "gdc_launch_dependents(",
        "gdc_wait(",
        "load(pointer, mask=None, other=None, boundary_check=(), padding_option='', cache_modifier='', "
        "eviction_policy='', volatile=False",
        "load_tensor_descriptor(desc, offsets",
        "make_block_ptr(base, shape, strides, offsets, block_shape, order",
        "make_tensor_descriptor(base, shape, strides, block_shape, padding_option='zero'",
        "range(arg1, arg2=None, step=None, num_stages=None, loop_unroll_factor=None, "
        "disallow_acc_multi_buffer=False, flatten=False, warp_specialize=False, disable_licm=False",
        "store(pointer, value, mask=None, boundary_check=(), cache_modifier='', eviction_policy=''",
        "store_tensor_descriptor(desc, offsets, value",
    ]


def test_importing_and_using_names_loads_neither_triton_nor_torch(tmp_path):
    source = """
        import os, sys
        before = dict(os.environ)
        import tritoncompat as tc
        for name in set(tc.__all__) - {"NothingFitsError"}:
            getattr(tc, name)
        tc.limits("H100"), tc.supports("gather", "sm_90"), tc.triton_version()
        print("triton" in sys.modules, "torch" in sys.modules, before == os.environ)
    """
    assert script(tmp_path, source) == ["False", "False", "True"]


@pytest.mark.once
@pytest.mark.skipif(not build.BUILD, reason="needs Triton")
def test_the_shim_loads_neither_the_tuner_nor_the_commands(tmp_path, cold):
    source = """
        import sys
        import tritoncompat as tc
        import tritoncompat.language

        tc.supports("gather", "sm_90"), tc.launch_options(target="sm_90", waves_per_eu=2), tc.max_num_warps("sm_90")
        print(*{name.split(".")[name.startswith("tritoncompat.")] for name in sys.modules})
    """
    loaded = set(script(tmp_path, source, env=cold))
    assert "_shim" in loaded
    assert not loaded & {"rich", "_prune", "_autotune", "_ranks", "_install", "_tools"}


@pytest.mark.parametrize("module", ["_triton.targets", "_triton.launches"])
def test_docstring_examples(module):
    results = doctest.testmod(__import__(f"tritoncompat.{module}", fromlist=["_"]))
    assert (results.failed, results.attempted > 0) == (0, True)


@pytest.mark.once
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_runs_the_report(tmp_path, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    wanted = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        assert run("-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT).returncode == 0
        (wanted,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    assert run("-m", "pip", "install", "--no-deps", "--target", site, wanted).returncode == 0
    assert (site / "tritoncompat/py.typed").exists()
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])}
    command = [site / "bin/tritoncompat", "--target", "sm_90", "--explain", "dot.bf16"]
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert ("native" if build.BUILD else "unsupported") in output
