"""`compare` writes Inductor's kernels as plain launches, which must compile to the code that Inductor's own do."""

import importlib.util
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from tests.inductor.test_check import HEAD
from tests.support import processes, programs
from tritoncompat._tools.cases import cases
from tritoncompat._tools.compare import script_text

# The program loads the kernels as Inductor does on a GPU, and launches each as far as the driver. The last config wins.
# A plain launch would specialize on each of its numbers, and Inductor does so on few.
PROGRAM = """
import gc, inspect, weakref
from unittest import mock
from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from tests.support.inductor import as_on_a_gpu
from tritoncompat._tools.cases.cases import Recording
from tritoncompat._tools.compare.recorder import CaseRecorder

@triton.autotune([triton.Config({"B": 512}), triton.Config({"B": 1024})], [])
@triton.jit
def scale(x, count, one, nothing, factor, B: tl.constexpr):
    at = tl.arange(0, B)
    tl.store(x + at * one, tl.load(x + at, at < count) * factor)

def region(x):
    y = x.cumsum(1).erf()
    scale[lambda meta: (triton.cdiv(y.shape[0], meta["B"]),)](y, y.shape[0], 1, None, 2.5)
    return y

def value(kind, position):
    return torch.ones(8, dtype=torch.bfloat16) if kind[0] == "*" else 0.5 if kind.startswith("fp") else 1024 * position

with as_on_a_gpu(), mock.patch.object(
    CachingAutotuner, "precompile", autospec=True, side_effect=CachingAutotuner.precompile
) as precompile:
    torch.compile(region, dynamic=True)(rand(8, 24))
found = {}
torch.compile(region, dynamic=True)(rand(8, 24))
os.environ.pop("TRITON_PTXAS_PATH", None)  # as where only Inductor's workers have compiled
CaseRecorder(Recording("recorded", 2**20, [])).start()
for tuner in (call.args[0] for call in precompile.call_args_list):
    kinds, winner = tuner.triton_meta["signature"], tuner.launchers[-1]
    own = found[tuner.fn.__name__] = {"ptx": tuner.compile_results[-1].kernel.asm["ptx"]}
    winner.__globals__["runner"] = lambda *args: own.update(grid=args[:3])
    tuner.autotune_to_one_config = lambda *args: setattr(tuner, "launchers", [winner])
    names = list(inspect.signature(winner).parameters)[:-1]
    values = [value(kinds.get(name, "i32"), position) for position, name in enumerate(names)]
    tensor = weakref.ref(values[0])
    gc.disable()
    tuner.run(*values, stream=0)
    del values
    own["is_freed"] = tensor() is None
json.dump(found, open("inductor.json", "w"))
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """For each kernel, the check's case, the recorder's, and what Inductor has compiled and launched."""
    folder = tmp_path_factory.mktemp("cases")
    for name in ("checked", "recorded"):
        (folder / name).mkdir()
    variables = {cases.FOLDER: folder / "checked"}
    programs.check(
        programs.write(folder, HEAD, PROGRAM), cwd=folder, options=["--writable", "."], env=variables, reruns=False
    )
    checked, recorded = (
        {case.name: case for case in cases.in_folder(str(folder / name)).values()} for name in ("checked", "recorded")
    )
    inductors = json.loads((folder / "inductor.json").read_text())
    assert sorted(name.partition("_")[0] for name in inductors) == ["scale", "triton"]
    assert [case.problem for case in recorded.values()] == ["", ""]
    return {name: (checked[name], recorded[name], inductors[name]) for name in inductors}


def instructions(ptx):
    lines = (re.sub(r"//.*", "", line).strip() for line in ptx.partition(".file")[0].splitlines())
    return [line for line in lines if line and not line.startswith((".loc", ".version", "$L__tmp", "$L__func"))]


def test_the_script_of_a_kernel_compiles_what_inductor_does(found, tmp_path):
    for checked, recorded, inductors in found.values():
        assert checked.source == recorded.source
        winner = replace(checked, calls=recorded.calls[:1], variables=recorded.variables)
        text = script_text.of_compile(winner, "open('out.ptx', 'w').write(compiled.asm['ptx'])\n")
        done = processes.run("-I", programs.write(tmp_path, text), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert instructions((tmp_path / "out.ptx").read_text()) == instructions(inductors["ptx"])
        assert "tritoncompat" not in text


def test_the_winner_is_the_first_call_and_each_has_its_own_grid(found):
    assert all(recorded.calls[0].grid == inductors["grid"] for _, recorded, inductors in found.values())
    winner, other = found["scale"][1].calls
    assert (winner.kwargs["B"], other.kwargs["B"], other.grid[0]) == ("1024", "512", 2 * winner.grid[0])


def test_the_recorder_keeps_no_tensor_alive(found):
    """The program may need the memory at once, and CUDA graphs count what is alive in their pool."""
    assert [inductors["is_freed"] for *_, inductors in found.values()] == [True, True]


def test_a_case_has_the_ptxas_that_torch_brings(found):
    ptxas = Path(importlib.util.find_spec("torch").origin).parent / "bin" / "ptxas"
    assert found["scale"][1].variables.get("TRITON_PTXAS_PATH") == (str(ptxas) if ptxas.exists() else None)
