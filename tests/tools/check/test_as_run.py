"""`check --as-run` judges a program as `run` runs it, and a plain `check` says which failures `run` cures."""

import pytest

from tests.support import build, programs

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.skipif(not build.since(3, 5), reason="needs Triton 3.5")]

# It needs no torch. On MI300X a block has at most 1,024 threads, which is 16 warps, and 65,536 bytes of shared memory.
PROGRAM = """
    import triton, triton.language as tl
    from tritoncompat import TensorSpec

    x = TensorSpec((256, 256), "float16")

    @triton.jit
    def wide(X):
        tl.store(X, 1.0)

    @triton.autotune([triton.Config({"B": 3}), triton.Config({"B": 8})], [])
    @triton.jit
    def tuned(X, B: tl.constexpr):
        tl.store(X + tl.arange(0, B), 1.0)

    @triton.jit
    def broken(X):
        tl.store(X + tl.arange(0, 3), 1.0)

    wide[(1,)](x, num_warps=32)
    tuned[(1,)](x)
    broken[(1,)](x)
"""


def checked(folder, *options):
    path = programs.write(folder, PROGRAM)
    _, data = programs.check(path, targets=["gfx942"], options=options, reruns=False)
    return data, {name: launch for name, (launch,) in programs.launches(data, "gfx942").items()}


def test_a_failure_that_run_cures_says_so(tmp_path):
    data, found = checked(tmp_path)
    assert (data["as_run"], data["failures"]) == (False, 3)
    assert found["wide"]["under_run"] == "Under `tritoncompat run` it runs with num_warps=16."
    assert "our tuner leaves out the configs that fail" in found["tuned"]["under_run"]
    assert found["broken"]["under_run"] == ""


def test_as_run_only_what_run_cannot_cure_fails(tmp_path):
    data, found = checked(tmp_path, "--as-run")
    assert (data["as_run"], data["failures"], found["broken"]["status"]) == (True, 1, "error")
    assert (found["wide"]["status"], found["wide"]["runs_with"]) == ("ok", "num_warps=16")
    assert (found["tuned"]["status"], found["tuned"]["fit"]) == ("ok", 1)
