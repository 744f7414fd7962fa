"""Copies of the installed Triton, edited as a later release might be. Each must give the same answers."""

import json
import re

import pytest

from tests.support import programs
from tests.support.build import IS_SNAPSHOT, since
from tests.support.environments import Environment

HAS_THESE_NAMES = since(3, 6) and not IS_SNAPSHOT
pytestmark = [
    pytest.mark.once,
    pytest.mark.slow,
    pytest.mark.skipif(not HAS_THESE_NAMES, reason="needs a release from 3.6"),
]

PROGRAM = """
import json, warnings, torch, triton, tritoncompat as tc
from tests.support import stand_in
from tests.support.tuning import LIMIT, fill, staged, vector
from tests.support.workloads import gemm, gemm_args

def wrong_with_stages(launch, tensors):
    tensors[0].fill_(5 if launch.num_stages == 1 else 7)

found = {}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", RuntimeWarning)
    found["dot"] = tc.probe("dot.fp16", "H100").status
    found["bytes"] = tc.resources(gemm, gemm_args(), staged(3)[0].all_kwargs(), target="sm_80").shared_memory
    with stand_in.gpu("sm_80", LIMIT) as gpu, tc.install(verify=True):
        gpu.cost = lambda launch: 1 / launch.num_stages
        tc.autotune(staged(5, 2, 3), [], verify=False)(gemm)[(1,)](*gemm_args())
        found["tuned"] = gpu.launched[-1].num_stages
        gemm[(1,)](*gemm_args(), **staged(6)[0].all_kwargs())
        found["rescued"] = gpu.launched[-1].num_stages
        gpu.effect = wrong_with_stages
        triton.autotune([triton.Config({"B": 8}, num_stages=count) for count in (1, 2)], [])(fill)[(1,)](vector(), 5)
        found["verified"] = gpu.launched[-1].num_stages
found["warnings"] = sum("This Triton differs" in str(each.message) for each in caught)
print(json.dumps(found, separators=(",", ":")))
"""
ANSWERS = {"dot": "native", "bytes": 8192, "tuned": 3, "rescued": 3, "verified": 1}


def renamed(*names):
    def edit(package):
        for name in names:
            pattern = re.compile(rf"\b{name}\b")
            files = [file for file in package.rglob("*.py") if name in file.read_text()]
            assert files, name
            for file in files:
                file.write_text(pattern.sub(f"{name}_2", file.read_text()))

    return edit


def appended(path, text):
    def edit(package):
        (package / path).write_text(f"{(package / path).read_text()}\n\n{text}\n")

    return edit


SPLIT = """
_whole = compile
def compile(src, target=None, options=None, **more):
    return _whole(src, target, options, **more)
"""
MOVED = """
_steps = {"all": compile}
def compile(src, target=None, options=None, **more):
    return _steps["all"](src, target, options, **more)
"""
HIDDEN_RUN = """
_paths = {"run": JITFunction.run}
JITFunction.run = lambda self, *args, **kwargs: _paths["run"](self, *args, **kwargs)
"""


@pytest.mark.parametrize(
    ("edit", "warnings"),
    [
        (appended("compiler/compiler.py", SPLIT), 0),
        (renamed("_do_compile", "_pack_args", "create_binder", "device_caches", "create_function_from_signature"), 0),
        (renamed("_bench", "_init_handles", "triton_key", "get_cache_key", "make_llir"), 0),
        (appended("compiler/compiler.py", MOVED), 1),
        (appended("runtime/jit.py", HIDDEN_RUN), 1),
        (renamed("make_ir", "add_stages", "_call_hook"), 1),
    ],
    ids=["compile split", "binding renamed", "tuning renamed", "compile moved", "launch moved", "stages renamed"],
)
def test_only_speed_is_lost_and_with_one_warning(tmp_path, cold, edit, warnings):
    environment = Environment(tmp_path).with_triton().with_torch()
    edit(environment.site / "triton")
    (printed,) = environment.script(PROGRAM, env=cold)
    assert json.loads(printed) == ANSWERS | {"warnings": warnings}


def test_check_finds_the_same_through_public_calls(tmp_path, cold):
    environment = Environment(tmp_path).with_triton().with_torch()
    appended("compiler/compiler.py", MOVED)(environment.site / "triton")
    appended("runtime/jit.py", HIDDEN_RUN)(environment.site / "triton")
    path = programs.write(tmp_path, programs.HEAD, programs.CUDA, programs.OVERFLOWS)
    done = environment.command("check", "--json", "--target", "sm_86", "--", path, env=cold)
    (launch,) = programs.launches(json.loads(done.stdout))["gemm"]
    assert (done.returncode, launch["need"], launch["stages"]) == (1, 4 * 32_768, 4)


def test_where_even_an_empty_kernel_fails_the_answer_is_unknown(tmp_path, cold):
    environment = Environment(tmp_path).with_triton()
    needs_more = "_steps = [compile]\ndef compile(src, *, session, **more):\n    return _steps[0](src, **more)"
    appended("compiler/compiler.py", needs_more)(environment.site / "triton")
    source = 'import tritoncompat as tc; answer = tc.probe("dot.fp16", "H100"); print(answer.status, answer.reason)'
    status, *reason = environment.script(source, env=cold)
    assert (status, "session" in " ".join(reason)) == ("unknown", True), reason
