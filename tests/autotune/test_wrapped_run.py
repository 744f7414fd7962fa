"""A library has put a lock around `Autotuner.run`, as flash-linear-attention does."""

import contextlib
import threading
import traceback
from pathlib import Path

import pytest
from triton.runtime.autotuner import Autotuner

import tritoncompat as tc
from tests.support import locked_run
from tests.support.tuning import by_cost, fill, sized, vector

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def _locked(monkeypatch):
    monkeypatch.setattr(locked_run, "LOCK", threading.RLock())
    monkeypatch.setattr(Autotuner, "run", locked_run.locking(Autotuner.run))


@pytest.mark.parametrize("sizes", [(8,), (8, 16)], ids=str)
def test_a_known_winner_is_launched_under_the_lock_of_the_moment(warm_gpu, sizes):
    tuned = tc.autotune(sized(*sizes), [], do_bench=by_cost(warm_gpu))(fill)
    tuned[(1,)](vector(), 5)
    locked_run.LOCK = threading.RLock()
    seen = []
    warm_gpu.effect = lambda *_: seen.append(locked_run.LOCK._is_owned())
    tuned[(1,)](vector(), 5)
    assert seen == [True]


def test_without_a_lock_another_threads_launch_does_not_disturb_a_tune(warm_gpu, monkeypatch):
    monkeypatch.setattr(locked_run, "LOCK", contextlib.nullcontext())

    def do_bench(call, quantiles):
        if tuned.cache:
            known = threading.Thread(target=tuned[(1,)], args=(vector(), 5))
            known.start(), known.join()
        return by_cost(warm_gpu)(call, quantiles)

    tuned = tc.autotune(sized(8, 16), ["N"], do_bench=do_bench)(fill)
    tuned[(1,)](vector(), 5), tuned[(1,)](vector(), 7)
    assert len(tuned.cache) == 2


def test_a_hook_may_launch_a_kernel_that_another_thread_waits_to_tune(warm_gpu):
    inner = tc.autotune(sized(8, 16), [], do_bench=by_cost(warm_gpu))(fill)
    other = threading.Thread(target=inner[(1,)], args=(vector(), 5), daemon=True)

    def hook(named):
        other.start()
        other.join(0.5)  # it waits for the lock, which this thread holds
        inner[(1,)](vector(), 5)

    outer = tc.autotune(sized(4, pre_hook=hook), [])(fill)
    first = threading.Thread(target=outer[(1,)], args=(vector(), 5), daemon=True)
    first.start()
    first.join(30)
    assert not first.is_alive()
    other.join(30)
    assert (other.is_alive(), len(inner.cache)) == (False, 1)


def wrap_run(monkeypatch, before):
    """Put another wrapper around the lock. `before` gets the tuner and its positional arguments, and returns those."""
    run = Autotuner.run
    monkeypatch.setattr(Autotuner, "run", lambda tuner, *args, **kwargs: run(tuner, *before(tuner, args), **kwargs))


def test_each_wrapper_runs_on_each_launch_and_tritons_own_run_does_not(warm_gpu, monkeypatch):
    tuned = tc.autotune(sized(8, 16), ["N"], do_bench=by_cost(warm_gpu))(fill)
    tuned[(1,)](vector(), 5)
    wrap_run(monkeypatch, lambda tuner, args: args)
    callers = []
    warm_gpu.effect = lambda *_: callers.append([(Path(at.filename).name, at.name) for at in traceback.extract_stack()])
    for _ in range(3):
        tuned[(1,)](vector(), 5)
    assert len(callers) == 3
    for stack in callers:
        assert {("test_wrapped_run.py", "<lambda>"), ("locked_run.py", "locked")} <= set(stack)
        assert ("autotuner.py", "run") not in stack


def test_the_winner_is_that_of_the_arguments_that_a_wrapper_passes_on(warm_gpu, monkeypatch):
    tuned = tc.autotune(sized(8, 16), ["N"], do_bench=by_cost(warm_gpu))(fill)
    for length, fastest in ((5, 8), (7, 16)):
        warm_gpu.cost = lambda launch, fastest=fastest: 1 + (fastest != launch.B)
        tuned[(1,)](vector(), length)
    wrap_run(monkeypatch, lambda tuner, args: (args[0], 7))
    tuned[(1,)](vector(), 5)
    assert warm_gpu.launched[-1].B == 16


@pytest.mark.parametrize(
    "forget", [lambda tuner: tuner.cache.clear(), lambda tuner: setattr(tuner, "cache", {})], ids=["clear", "assign"]
)
def test_a_wrapper_may_have_each_launch_tuned_again(warm_gpu, monkeypatch, forget):
    tuned = tc.autotune(sized(8, 16), ["N"], do_bench=by_cost(warm_gpu))(fill)
    wrap_run(monkeypatch, lambda tuner, args: forget(tuner) or args)
    for fastest in (8, 16, 8):
        warm_gpu.cost = lambda launch, fastest=fastest: 1 + (fastest != launch.B)
        tuned[(1,)](vector(), 5)
        assert fastest == warm_gpu.launched[-1].B


def test_a_wrapper_may_edit_an_only_config(warm_gpu, monkeypatch):
    tuned = tc.autotune(sized(8), [])(fill)
    tuned[(1,)](vector(), 5)
    wrap_run(monkeypatch, lambda tuner, args: tuner.configs[0].kwargs.update(B=16) or args)
    tuned[(1,)](vector(), 5)
    assert warm_gpu.launched[-1].B == 16
