"""Under `install` a program keeps its signals, pipes, children and subclasses, as on stock."""

import ast
import contextlib
import errno
import fcntl
import os
import signal
import subprocess
import threading
import time

import pytest

from tests.support import build, programs
from tests.support.processes import ROOT, command

if not build.BUILD:
    pytest.skip("needs Triton", allow_module_level=True)

import triton
from triton.runtime.autotuner import Autotuner

import tritoncompat as tc
from tests.support import faults
from tests.support.tuning import by_cost, fill, sized, vector
from tritoncompat._triton import cache

pytestmark = pytest.mark.once

_after_fork = []
os.register_at_fork(after_in_parent=lambda: [action() for action in _after_fork])


@contextlib.contextmanager
def handling(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


def leave(number, frame):
    raise SystemExit(3)


@pytest.mark.parametrize(
    ("number", "handler", "raised"),
    [(signal.SIGINT, signal.default_int_handler, KeyboardInterrupt), (signal.SIGTERM, leave, SystemExit)],
)
def test_a_signal_that_another_thread_takes_during_a_fork_is_not_lost(gpu, monkeypatch, number, handler, raised):
    def signal_the_other_thread():
        signal.pthread_kill(other.ident, number)
        time.sleep(0.05)

    done = threading.Event()
    other = threading.Thread(target=done.wait)
    other.start()
    monkeypatch.setattr(f"{__name__}._after_fork", [signal_the_other_thread])
    try:
        with handling(number, handler), tc.install():
            with pytest.raises(raised):
                fill[(1,)](vector(), 5, B=8)
            assert signal.getsignal(number) is handler
    finally:
        done.set()


def test_a_pipe_and_a_lock_end_when_the_program_closes_them(gpu, monkeypatch, tmp_path):
    started, seen = faults.Log(tmp_path), tmp_path / "seen"

    def compile_until_seen(options):
        started.add()
        deadline = time.monotonic() + 20
        while not seen.exists() and time.monotonic() < deadline:
            time.sleep(0.01)

    def close_them():
        while not started.pids:
            time.sleep(0.01)
        held.close()
        with open(tmp_path / "log") as again:
            fcntl.flock(again, fcntl.LOCK_EX | fcntl.LOCK_NB)
        reader.communicate(timeout=10)
        seen.touch()

    faults.in_ptx_stage(monkeypatch, compile_until_seen)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as reader, open(tmp_path / "log") as held, tc.install():
        fcntl.flock(held, fcntl.LOCK_EX)
        thread = threading.Thread(target=close_them)
        thread.start()
        fill[(1,)](vector(), 5, B=8)
        thread.join()
    assert seen.exists()


@pytest.mark.filterwarnings("ignore:.*left out:RuntimeWarning")
@pytest.mark.parametrize("trouble", [None, os.abort, lambda: time.sleep(60)], ids=["none", "crash", "given up"])
def test_a_handler_that_reaps_children_meets_none_that_failed(gpu, monkeypatch, trouble):
    statuses = []
    real_waitpid = os.waitpid

    def waitpid(pid, options):
        """Whoever reaps a child first, the handler could have."""
        reaped = real_waitpid(pid, options)
        statuses.extend([reaped[1]] if reaped[0] else [])
        return reaped

    def reap(number, frame):
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass

    monkeypatch.setattr(os, "waitpid", waitpid)
    faults.for_warps(monkeypatch, [1] if trouble else [], trouble)
    configs = [triton.Config({"B": 256}, num_warps=warps) for warps in (1, 2)]
    with handling(signal.SIGCHLD, reap):
        tc.autotune(configs, [], budget=2, workers=2)(fill)[(1,)](vector(), 5)
    assert set(statuses) == {0}


def test_a_subclass_stays_what_it_was(warm_gpu):
    made = []

    class Base(Autotuner):
        def __init_subclass__(cls, *, name, **options):
            made.append(name)

    class Own(Base, name="own"):
        tuning_options = "the library's"

        def __eq__(self, other):
            return isinstance(other, Own)

        def run(self, *args, **kwargs):
            return super(self.__class__, self).run(*args, **kwargs)

        def prune_configs(self, kwargs):
            return super(type(self), self).prune_configs(kwargs)[1:]

    warm_gpu.cost = lambda launch: launch.B
    earlier = Own(fill, fill.arg_names, sized(2, 3, 8, 16), [], None, None)
    with tc.install():
        for tuner in (earlier, Own(fill, fill.arg_names, earlier.configs, [], None, None)):
            with pytest.warns(RuntimeWarning, match="left out 1 config"):  # which only our tuner does
                tuner[(1,)](vector(), 5)
            assert (type(tuner), tuner.best_config.kwargs, tuner.tuning_options) == (Own, {"B": 8}, "the library's")
    assert (made, Base.__bases__, vars(Base).get("prune_configs")) == (["own"], (Autotuner,), None)


@pytest.mark.skipif(not build.since(3, 4), reason="no listener")
@pytest.mark.parametrize("is_tuned", [False, True])
def test_the_compile_listener_hears_each_compile_once_as_a_miss(gpu, monkeypatch, is_tuned):
    heard = []
    monkeypatch.setattr(triton.knobs.compilation, "listener", lambda **event: heard.append(event))
    with tc.install():
        for _ in range(2):
            kernel = triton.jit(fill.fn)
            if is_tuned:
                triton.autotune(sized(8, 16), [])(kernel)[(1,)](vector(), 5)
            else:
                kernel[(1,)](vector(), 5, B=8)
    count = 1 + is_tuned
    assert [event["cache_hit"] for event in heard] == [False] * count + [True] * count
    assert "ptx" in dict(heard[0]["times"].lowering_stages)


@pytest.mark.skipif(not build.since(3, 4), reason="no cache_results")
def test_a_winner_that_stock_has_saved_is_launched_untimed(gpu):
    def launch():
        gpu.launched.clear()
        triton.autotune(sized(8, 16), ["N"], do_bench=by_cost(gpu), cache_results=True)(fill)[(1,)](vector(), 5)
        return [each.B for each in gpu.launched]

    gpu.cost = lambda launch: 1 / launch.B
    assert launch() == [8, 16, 16]
    with tc.install():
        assert launch() == [16]


@pytest.mark.parametrize("bad", [{"winners": ""}, {"winners": __file__}, {"launches": __file__}, {"budget": -1}])
def test_a_second_install_with_a_bad_argument_leaves_the_first(bad):
    with tc.install():
        with pytest.raises(ValueError, match=r"empty|not JSON|0 or more"):
            tc.install(**bad)
        assert type(triton.autotune(sized(8), [])(fill)) is not Autotuner


def test_winners_are_saved_where_files_cannot_be_locked(warm_gpu, monkeypatch, tmp_path):
    def refuse(*args):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "lockf", refuse)
    with tc.install(winners=tmp_path / "winners.json"):
        triton.autotune(sized(4, 32), [])(fill)[(1,)](vector(), 5)
    assert '"kernel": "fill"' in (tmp_path / "winners.json").read_text()
    assert not list(tmp_path.glob(".*busy"))


def test_old_claims_and_jobs_are_removed(gpu, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITONCOMPAT_CACHE_MB", "1")
    for name in ("claims", "jobs"):
        folder = tmp_path / "kernels/tritoncompat" / name
        for hours in range(1, 101):
            (folder / str(hours)).mkdir(parents=True)
            os.utime(folder / str(hours), (time.time() - 3600 * hours,) * 2)
    tc.autotune(sized(16, 32), [])(fill)[(1,)](vector(), 5)
    for folder in (tmp_path / "kernels/tritoncompat/claims", cache.shared_folder("jobs")):
        assert max(int(name) for name in os.listdir(folder) if name.isdecimal()) == 16


def test_any_python_can_read_the_start_up_file():
    tree = ast.parse((ROOT / "tritoncompat/_tools/program/boot/sitecustomize.py").read_text(), feature_version=(3, 4))
    assert not any(isinstance(node, ast.FunctionDef | ast.AnnAssign | ast.JoinedStr) for node in ast.walk(tree))


@pytest.mark.slow
def test_a_relative_variable_and_a_child_with_another_triton(tmp_path):
    (tmp_path / "other/triton").mkdir(parents=True)
    (tmp_path / "other/triton/__init__.py").write_text("NAME = 'a client of the inference server'")
    (tmp_path / "w.json").write_text((ROOT / "tests/data/winners-v1.json").read_text())
    source = """
        import os, subprocess, sys
        os.chdir("other")
        subprocess.run([sys.executable, "-c", "import triton; print(triton.NAME)"], check=True)
    """
    tune = "triton.autotune(sized(8, 16), [])(fill)[(1,)](a, 5)"
    path = programs.write(tmp_path, source, programs.HEAD, programs.STAND_IN, tune)
    done = command("run", "--", path, cwd=tmp_path, env={"TRITONCOMPAT_WINNERS": "w.json"})
    assert (programs.is_clean(done), done.stdout) == (True, "a client of the inference server\n"), done.stderr
