"""A torch that lacks the hooks for Inductor's kernels."""

import pytest
import torch

from tests.support import processes, programs

pytestmark = [pytest.mark.once, pytest.mark.skipif(torch.__version__ >= (2, 6), reason="it has the hooks")]


def test_check_runs_a_region_eagerly_and_is_incomplete(tmp_path):
    source = "assert torch.compile(torch.cos)(a).sum() > 0\nfill[(1,)](a, 5, B=8)\n"
    status, data = programs.check(programs.write(tmp_path, programs.HEAD, programs.CUDA, source))
    (unseen,) = data["targets"]["sm_86"]["not_seen"]
    assert (status, list(programs.launches(data)), unseen["kind"]) == (1, ["fill"], "region")
    assert "this torch has no torch._dynamo" in unseen["what"]


def test_run_leaves_inductor_alone_with_one_warning(tmp_path):
    source = "import triton, torch._inductor.compile_fx as it\nprint(it.compile_fx_inner.__module__)\n"
    done = processes.command("run", "--", programs.write(tmp_path, source))
    assert (done.stdout, done.stderr.count("RuntimeWarning")) == ("torch._inductor.compile_fx\n", 1)
    assert "The rescue of Inductor's templates is off" in done.stderr
