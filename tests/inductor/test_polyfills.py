"""A kernel for another Triton release under torch.compile, which copies its source for its workers."""

import json

import torch

from tests.inductor.test_check import HEAD
from tests.support import programs

PROGRAM = """
import functools, math
from torch._inductor import async_compile, config
from tests.support.inductor import outcome
from tritoncompat._install.polyfills import compiling, usage

SCALE = 2.5
SHAPE = (16,)

class Limits:
    LOW = 3

@triton.jit
def shifted(x):
    return x + Limits.LOW + math.pi

@triton.jit
def old(x, y):
    offsets = tl.arange(0, SHAPE[0])
    tl.store(y + offsets, tl.math.tanh(shifted(tl.load(x + offsets)) * SCALE))

def region(x):
    y = torch.empty_like(x)
    old[(1,)](x, y)
    return y

def step():
    torch.compile(region, fullgraph=True)(rand(16, dtype=torch.float32))

@triton.autotune([triton.Config({"IS_SCALED": value}) for value in (False, True)], key=[])
@triton.jit
def old_in_last_config(x, IS_SCALED: tl.constexpr):
    if IS_SCALED:
        tl.store(x, tl.load(x) * SCALE)
    else:
        tl.store(x, tl.load(x) + 1)

def tuned_region(x):
    y = x + 1
    old_in_last_config[(1,)](y)
    return y

def refuse_work(*args, **kwargs):
    raise AssertionError("a worker has no polyfills")

def step_with_workers():
    pool = async_compile.AsyncCompile
    pool.use_process_pool = classmethod(lambda kind: config.compile_threads > 1)
    pool.process_pool = pool.get_worker_pool = staticmethod(functools.cache(refuse_work))
    with config.patch(compile_threads=2, fx_graph_cache=False):
        step()
    with config.patch(fx_graph_cache=False):
        torch.compile(tuned_region, fullgraph=True)(rand(16, dtype=torch.float32))
    assert compiling.uses_of(old_in_last_config.fn)

outcomes = [outcome(step)[0], outcome(step, installed=True)[0], outcome(step)[0]]
outcomes.append(outcome(step_with_workers, installed=True)[0])
json.dump([*outcomes, sorted(usage.uses()["plain-globals"])], open("outcomes.json", "w"))
"""


def test_it_compiles_under_install_and_a_later_stock_compile_still_fails(tmp_path):
    path = programs.write(tmp_path, HEAD, PROGRAM)
    _, data = programs.check(path, cwd=tmp_path, options=["--writable", "."], reruns=False)
    assert data["targets"]["sm_86"]["stopped"] == [], data["targets"]["sm_86"]["output"]
    stock, installed, stock_again, with_workers, packages = json.loads((tmp_path / "outcomes.json").read_text())
    assert (installed, with_workers, packages) == ("", "", ["__main__", "torch.compile"])
    # On the simulated GPU, torch 2.9 drops a kernel that it cannot analyse from the graph, and so raises nothing.
    assert ("SHAPE" in stock_again) == ("SHAPE" in stock)
    assert "SHAPE" in stock or torch.__version__ < "2.16"
