"""Tunes that meet trouble of the machine's or the program's, which must neither stop them nor spoil a winner."""

import errno
import gc
import json
import warnings
from pathlib import Path
from unittest import mock

import pytest
import torch
import triton
import triton.language as tl

import tritoncompat as tc
from tests.support.tuning import fill, sized, vector
from tritoncompat._autotune.winners import store

pytestmark = pytest.mark.once


@pytest.fixture
def winners(warm_gpu, tmp_path, monkeypatch):
    """Under `install`, where the larger block is the faster. It returns the block sizes that have been saved."""
    path = tmp_path / "winners.json"
    monkeypatch.setattr(store, "_store", store._Store())
    warm_gpu.cost = lambda launch: 1 / launch.B
    with tc.install(winners=path):
        yield lambda: [each["config"]["B"] for each in json.loads(path.read_text())["winners"]] if path.exists() else []


def test_a_new_key_during_a_capture_is_launched_once_and_tuned_later(warm_gpu, winners):
    tuned = triton.autotune(sized(8, 16), ["N"])(fill)
    capture = mock.patch("torch.cuda.is_current_stream_capturing", return_value=True)
    with capture, pytest.warns(RuntimeWarning, match="CUDA graph.*not timed: B=8"):
        tuned[(1,)](vector(), 5)
    assert (len(warm_gpu.launched), tuned.cache, winners()) == (1, {}, [])
    tuned[(1,)](vector(), 5)
    assert winners() == [16]


def no_room(*args, **kwargs):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 256.00 MiB.")


def test_without_room_for_the_timers_buffer_a_smaller_one_serves(warm_gpu, winners):
    warm_gpu.get_empty_cache_for_benchmark = no_room
    warm_gpu.get_active_torch_device = lambda: "cpu"
    triton.autotune(sized(8, 16), ["N"])(fill)[(1,)](vector(), 5)
    assert winners() == [16]


def test_without_room_for_any_buffer_the_launch_is_untimed_and_unsaved(warm_gpu, winners):
    warm_gpu.get_empty_cache_for_benchmark = warm_gpu.get_active_torch_device = no_room
    with pytest.warns(RuntimeWarning, match="no memory to time fill"):
        triton.autotune(sized(8, 16), ["N"])(fill)[(1,)](vector(), 5)
    assert (warm_gpu.launched[-1].B, winners()) == (8, [])


@pytest.mark.parametrize("suffix", [".cubin", ".json"])
def test_a_passing_io_error_is_retried_and_the_tune_saves_nothing(gpu, winners, monkeypatch, tmp_path, suffix):
    once = tmp_path / "has failed"

    def stale(real):
        def read(path, *args, **kwargs):
            if path.name == f"fill{suffix}" and not once.exists():
                once.touch()
                raise OSError(errno.ESTALE, "Stale file handle")
            return real(path, *args, **kwargs)

        return read

    for name in ("read_bytes", "read_text"):
        monkeypatch.setattr(Path, name, stale(getattr(Path, name)))
    tuned = triton.autotune(sized(16, 8), ["N"])(triton.jit(fill.fn))
    tuned[(1,)](vector(), 5)
    assert (once.exists(), tuned.best_config.kwargs["B"], winners()) == (True, 16, [])


@triton.jit
def ignores_length(X, NB: tl.constexpr, B: tl.constexpr):
    tl.store(X + tl.arange(0, B), 1.0)


def test_a_key_that_the_kernel_never_reads_is_named_once(warm_gpu):
    tuned = tc.autotune(sized(8, 16), ["NB"])(ignores_length)
    with pytest.warns(RuntimeWarning, match=r"each value of NB.*bucket=\['NB'\]") as caught:
        _ = [tuned[(1,)](vector(), length) for length in range(5)]
    assert len(caught) == 1
    read = tc.autotune(sized(8, 16), ["N"])(fill)
    for length in range(2, 7):
        read[(1,)](vector(), length)  # warnings are errors


def test_a_filter_that_makes_warnings_errors_does_not_stop_a_program(warm_gpu):
    with tc.install(), warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("error")
        triton.autotune(sized(8, 16), ["GONE"])(fill)[(1,)](vector(), 5)
    assert (bool(warm_gpu.launched), len(shown)) == (True, 1)


@pytest.mark.parametrize("owner", ["class", "tuner"])
def test_a_pruner_that_is_assigned_later_decides(warm_gpu, winners, monkeypatch, owner):
    tuned = triton.autotune(sized(8, 16, 32), ["N"])(fill)
    if owner == "class":
        monkeypatch.setattr(triton.runtime.Autotuner, "prune_configs", lambda self, kwargs: self.configs[:2])
    else:
        tuned.prune_configs = lambda kwargs: tuned.configs[:2]
    tuned[(1,)](vector(), 5)
    assert ({launch.B for launch in warm_gpu.launched}, tuned.best_config.kwargs["B"]) == ({8, 16}, 16)


def test_install_finds_a_tuner_that_is_hidden_from_the_collector(warm_gpu):
    tuned = triton.autotune(sized(8, 16), ["N"])(fill)
    gc.freeze()
    try:
        with tc.install(budget=0):
            tuned[(1,)](vector(), 5)
    finally:
        gc.unfreeze()
    assert len(warm_gpu.launched) == 1
