"""The processes that compile: where they can run, and what becomes of them."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
import warnings
from pathlib import Path
from unittest import mock

import pytest
import triton
import triton.language as tl

import tritoncompat as tc
from tests.support import faults
from tests.support.processes import ROOT, free_port, is_alive, run, script, wait_until
from tests.support.tuning import compiled_kernels, fill, timed, vector
from tritoncompat._base import settings
from tritoncompat._base.messages import Warnings
from tritoncompat._base.processes import pool

pytestmark = [pytest.mark.once, pytest.mark.slow]

CONFIGS = [triton.Config({"B": 8}, num_warps=warps) for warps in (1, 2)]
PRELUDE = """
    import os, sys, time, warnings, triton, tritoncompat as tc
    from tests.support import stand_in
    from tests.support.tuning import fill, sized, vector
    warnings.simplefilter("error", RuntimeWarning)
    context = stand_in.gpu("sm_80")
    gpu = context.__enter__()
    gpu.cost = lambda launch: 1 / launch.B
    tuned = tc.autotune(sized(8, 16), ["N"])(fill)

    def launch(size=5):
        tuned[(1,)](vector(), size)
        return tuned.best_config.kwargs["B"]
"""


@pytest.fixture(autouse=True)
def _unwarned(monkeypatch):
    monkeypatch.setattr(pool, "_warnings", Warnings())


def test_a_config_that_hangs_is_left_out_and_not_waited_for_again(gpu, monkeypatch, tmp_path):
    hangs = faults.Log(tmp_path)
    monkeypatch.setenv("TRITONCOMPAT_COMPILE_TIMEOUT", "3")
    faults.for_warps(monkeypatch, [1], lambda: hangs.add() or time.sleep(600))
    tuned = tc.autotune(CONFIGS, ["N"])(fill)
    with pytest.warns(RuntimeWarning, match="timed out after 3 s.*TRITONCOMPAT_COMPILE_TIMEOUT"):
        tuned[(1,)](vector(), 5)
    tuned[(1,)](vector(), 7)
    (worker,) = hangs.pids
    assert (timed(tuned), Path(f"/proc/{worker}").exists()) == (CONFIGS[1:], False)


def test_the_default_deadline_does_not_cost_the_last_config(gpu, monkeypatch):
    monkeypatch.setattr(settings, "DEFAULT_COMPILE_TIMEOUT", 0.01)
    faults.in_ptx_stage(monkeypatch, lambda options: time.sleep(0.5))
    with pytest.warns(RuntimeWarning, match="compiled again with no deadline"):
        tc.autotune([triton.Config({"B": 32}, num_warps=1)], [])(fill)[(1,)](vector(), 5)
    assert len(gpu.launched) == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda: tc.compile(fill, (vector(), 5), {"B": 1024}),
        lambda: tc.resources(fill, (vector(), 5), {"B": 1024}),
        lambda: tc.prune(fill, [tc.Config({"B": 1024})], (vector(), 5)),
        lambda: tc.fit(fill, tc.Config({"B": 1024}), (vector(), 5)),
        lambda: tc.autotune(CONFIGS, [])(fill)[(1,)](vector(), 5),
        lambda: tc.autotune(CONFIGS[:1], [])(fill)[(1,)](vector(), 5),
    ],
    ids=["compile", "resources", "prune", "fit", "tune", "only config"],
)
def test_a_crash_becomes_an_error(gpu, monkeypatch, call):
    def crash(*args, **kwargs):
        os.write(2, b"LLVM ERROR: planted\n")
        os.kill(os.getpid(), signal.SIGSEGV)

    monkeypatch.setattr(triton.compiler.ASTSource, "make_ir", crash)
    with pytest.raises(tc.CompilerCrashError, match=r"crashed on fill for sm_80 \(Segmentation fault\).\n.*planted"):
        call()


def test_a_worker_that_is_killed_from_outside_is_tried_again(gpu, monkeypatch, tmp_path):
    tries = faults.Log(tmp_path)
    faults.for_warps(monkeypatch, [1], lambda: tries.add() or tries.pids[1:] or os.kill(os.getpid(), signal.SIGKILL))
    tuned = tc.autotune(CONFIGS, [])(fill)
    tuned[(1,)](vector(), 5)
    assert timed(tuned) == CONFIGS


@pytest.mark.skipif(not Path("/proc/self/wchan").exists(), reason="the system does not say what a process waits for")
def test_a_lock_that_the_fork_inherited_costs_no_config(gpu, monkeypatch):
    monkeypatch.setattr(pool, "_STALL_SECONDS", 0.4)
    lock = threading.Lock()
    lock.acquire()
    threading.Timer(0.5, lock.release).start()
    faults.for_warps(monkeypatch, [1], lambda: lock.acquire() and lock.release())
    tuned = tc.autotune(CONFIGS, [])(fill)
    tuned[(1,)](vector(), 5)
    assert timed(tuned) == CONFIGS


def no_memory():
    raise OSError(12, "Cannot allocate memory")


@pytest.mark.parametrize("obstacle", ["error", "absent"])
def test_threads_compile_where_there_can_be_no_fork(gpu, monkeypatch, obstacle):
    threads = set()
    monkeypatch.setattr(os, "fork", no_memory) if obstacle == "error" else monkeypatch.delattr(os, "fork")
    faults.in_ptx_stage(monkeypatch, lambda options: threads.add(threading.current_thread()))
    with pytest.warns(RuntimeWarning, match="so it uses threads"):
        tc.autotune(CONFIGS, [], workers=2)(fill)[(1,)](vector(), 5)
    assert (len(threads - {threading.current_thread()}), compiled_kernels()) == (2, 2)


def test_python_of_the_users_that_fails_only_in_a_fork_runs_in_the_caller(gpu, monkeypatch):
    def needs_cuda(*args, real=triton.compiler.ASTSource.make_ir, parent=os.getpid(), **kwargs):  # noqa: B008
        if os.getpid() != parent:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
        return real(*args, **kwargs)

    monkeypatch.setattr(triton.compiler.ASTSource, "make_ir", needs_cuda)
    tuned = tc.autotune(CONFIGS, [])(fill)
    tuned[(1,)](vector(), 5)
    assert timed(tuned) == CONFIGS


@triton.jit
def talkative(X, B: tl.constexpr):
    tl.static_print("compiling")


def test_what_a_worker_prints_and_warns_reaches_the_caller(gpu, monkeypatch, capsys):
    faults.in_ptx_stage(monkeypatch, lambda options: warnings.warn("planted", FutureWarning, stacklevel=1))
    with pytest.warns(FutureWarning, match="planted"):
        tc.autotune(CONFIGS, [])(talkative)[(1,)](vector())
    assert capsys.readouterr().out.split() == ["compiling"] * 2


def test_in_a_daemonic_worker_in_a_fork_of_a_tuning_process_and_after_the_main_thread(tmp_path, cold):
    source = """
    import multiprocessing, threading
    warnings.simplefilter("ignore", DeprecationWarning)
    tuning, forked = threading.Event(), threading.Event()

    def pause(launch, tensors, parent=os.getpid()):
        if os.getpid() == parent:
            tuning.set(), forked.wait()

    def later():
        print(launch(), flush=True)
        threading.main_thread().join()
        print(launch(16), flush=True)

    gpu.effect = pause
    threading.Thread(target=later).start()
    tuning.wait()
    with multiprocessing.get_context("fork").Pool(1) as daemons:
        print(daemons.apply(launch, [1]), flush=True)
    forked.set()
    """
    assert script(tmp_path, PRELUDE + source, env=cold) == ["16"] * 3


def test_under_torchrun(tmp_path, cold):
    (tmp_path / "rank.py").write_text(textwrap.dedent(PRELUDE + "    os.write(1, b'%d ' % launch())"))
    ranks = ("--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free_port())
    done = run("-m", "torch.distributed.run", *ranks, tmp_path / "rank.py", env=cold)
    assert done.stdout.split() == ["16", "16"], done.stderr


def test_in_a_notebook(tmp_path, cold):
    source = """
    from IPython.core.interactiveshell import InteractiveShell
    cell = '''
    import triton, triton.language as tl
    @tc.autotune(sized(8, 16), [])
    @triton.jit
    def kernel(X, B: tl.constexpr):
        tl.store(X + tl.arange(0, B), 1.0)
    kernel[(1,)](vector())
    print(kernel.best_config.kwargs["B"])
    '''
    InteractiveShell.instance(user_ns=dict(tc=tc, sized=sized, vector=vector)).run_cell(cell).raise_error()
    """
    assert script(tmp_path, PRELUDE + source, env={**cold, "IPYTHONDIR": tmp_path}) == ["16"]


def test_workers_die_with_their_parent(tmp_path, cold):
    source = f"""
    import pathlib
    from tests.support import faults
    log = faults.Log(pathlib.Path({str(tmp_path)!r}))
    triton.compiler.ASTSource.make_ir = lambda *args: log.add() or time.sleep(600)
    launch()
    """
    (tmp_path / "parent.py").write_text(textwrap.dedent(PRELUDE + source))
    log = faults.Log(tmp_path)
    variables = {**os.environ, **cold, "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])}
    with subprocess.Popen([sys.executable, tmp_path / "parent.py"], env=variables) as parent:
        wait_until(lambda: log.pids)
        parent.kill()
    assert parent.pid not in log.pids
    wait_until(lambda: not any(map(is_alive, log.pids)))


def test_a_worker_never_collects_the_parents_garbage(gpu, tmp_path):
    class OwnsTheGpu:
        def __del__(self, log=faults.Log(tmp_path)):  # noqa: B008
            log.add()

    def forked(real=os.fork):
        garbage = OwnsTheGpu()
        garbage.cycle = garbage
        del garbage
        pid = real()
        _ = [[] for _ in range(10_000)]  # as a library's at-fork handler may allocate
        return pid

    with mock.patch("os.fork", forked):
        tc.autotune(CONFIGS, [])(fill)[(1,)](vector(), 5)
    gc.collect()
    assert set(faults.Log(tmp_path).pids) == {os.getpid()}
