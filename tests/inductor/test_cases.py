"""`compare` writes Inductor's kernels as plain launches, which must compile to the code that Inductor's own do."""

import json
import re
from dataclasses import replace

import pytest

from tests.inductor.test_check import HEAD
from tests.support import processes, programs
from tritoncompat._compare import script_text
from tritoncompat._model import cases

# The program loads the kernels as Inductor does on a GPU, and launches each as far as the driver. The last config wins.
# A plain launch would specialize on each of its numbers, and Inductor does so on few.
PROGRAM = """
import inspect
from unittest import mock
from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from tests.support.inductor import as_on_a_gpu
from tritoncompat import TensorSpec
from tritoncompat._capture.cases import CaseWriter
from tritoncompat._compare.launches import InductorLaunch
from tritoncompat._torch.compiled import launches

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
    return TensorSpec((1,), kind[1:]) if kind[0] == "*" else 0.5 if kind.startswith("fp") else 1024 * position

def record(loaded, arguments, make):
    launch = InductorLaunch(loaded, arguments)
    writer = CaseWriter(launch.function)
    launch.before(writer)
    launch.after(writer, make())
    found[launch.name] = {"calls": [vars(call) for call in writer.calls]}

with as_on_a_gpu(), mock.patch.object(
    CachingAutotuner, "precompile", autospec=True, side_effect=CachingAutotuner.precompile
) as precompile:
    torch.compile(region, dynamic=True)(rand(8, 24))
found = {}
launches.watch(record)
for tuner in (call.args[0] for call in precompile.call_args_list):
    kinds, winner = tuner.triton_meta["signature"], tuner.launchers[-1]
    runner = winner.__globals__["runner"] = mock.Mock()
    tuner.autotune_to_one_config = lambda *args: setattr(tuner, "launchers", [winner])
    names = list(inspect.signature(winner).parameters)[:-1]
    tuner.run(*(value(kinds.get(name, "i32"), position) for position, name in enumerate(names)), stream=0)
    found[tuner.fn.__name__] |= {"grid": runner.call_args.args[:3], "ptx": tuner.compile_results[-1].kernel.asm["ptx"]}
json.dump(found, open("inductor.json", "w"))
torch.compile(region, dynamic=True)(rand(8, 24))
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """The check's cases and what the program has found, each by the kernel's name."""
    folder = tmp_path_factory.mktemp("cases")
    (left := folder / "left").mkdir()
    programs.check(programs.write(folder, HEAD, PROGRAM), cwd=folder, env={cases.FOLDER: left}, reruns=False)
    by_name = {case.name: case for case in cases.in_folder(str(left)).values()}
    return by_name, json.loads((folder / "inductor.json").read_text())


def instructions(ptx):
    lines = (re.sub(r"//.*", "", line).strip() for line in ptx.partition(".file")[0].splitlines())
    return [line for line in lines if line and not line.startswith((".loc", ".version", "$L__tmp", "$L__func"))]


def test_the_script_of_a_kernel_compiles_what_inductor_does(found, tmp_path):
    by_name, inductors = found
    assert sorted(name.partition("_")[0] for name in by_name) == ["scale", "triton"]
    for name, case in by_name.items():
        # The source is the check's, and the call is the recorder's.
        text = script_text.of_compile(
            replace(case, calls=[cases.Call(**inductors[name]["calls"][0])]),
            "open('out.ptx', 'w').write(compiled.asm['ptx'])\n",
        )
        done = processes.run("-I", programs.write(tmp_path, text), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert instructions((tmp_path / "out.ptx").read_text()) == instructions(inductors[name]["ptx"])
        assert "tritoncompat" not in script_text.of_compile(case, "")


def test_the_winner_is_the_first_call_and_each_has_its_own_grid(found):
    assert all(each["calls"][0]["grid"] == each["grid"] for each in found[1].values())
    winner, other = found[1]["scale"]["calls"]
    assert (winner["kwargs"]["B"], other["kwargs"]["B"], other["grid"][0]) == ("1024", "512", 2 * winner["grid"][0])
