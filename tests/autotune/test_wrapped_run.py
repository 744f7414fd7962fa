"""A library has put a lock around `Autotuner.run`, as flash-linear-attention does."""

import contextlib
import threading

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
