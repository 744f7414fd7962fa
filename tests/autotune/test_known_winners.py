"""The quick way to a known winner gives what Triton's own `run` would, whatever has changed since the last launch."""

import copy
import enum
import itertools

import numpy as np
import pytest
import torch
import triton
from triton.runtime.autotuner import Autotuner

import tritoncompat as tc
from tests.support.build import since


def body(X, Bias, N, SCALE, B):
    pass


class Spy:
    """Stands under a tuner in place of a jitted function, and returns the keywords that it is launched with."""

    fn = staticmethod(body)
    arg_names = ("X", "Bias", "N", "SCALE", "B")

    def run(self, *args, **kwargs):
        return kwargs


class AnyKey(dict):
    """A table that has one winner for every key, and notes the keys that it is asked for."""

    def __init__(self, winner):
        super().__init__(placeholder=winner)
        self.asked = []

    def __contains__(self, key):
        return True

    def __getitem__(self, key):
        self.asked.append(key)
        return self.setdefault("placeholder")

    get = __getitem__


class Mode(enum.Enum):
    FAST = 1


def tuner_with_winner(autotune, winner, key=("N",)):
    tuner = autotune([winner, triton.Config({"B": 1})], list(key))(Spy())
    tuner.cache = AnyKey(winner)
    return tuner


def launch(tuner):
    return tuner[(1,)](torch.ones(1), None, 5, 1.0)


@pytest.fixture(autouse=True)
def _on_a_gpu(warm_gpu):
    pass


@pytest.mark.parametrize("key", [[], ["N"], ["SCALE", "N"]], ids=str)
def test_the_key_is_tritons_for_calls_of_many_shapes(key):
    tensors = [torch.ones(1), torch.ones(1, dtype=torch.int8), triton.reinterpret(torch.ones(1), triton.language.int32)]
    others = [None, 3, Mode.FAST, np.float32(2), torch.ones(1).half()]
    calls = []
    for x, bias, length, count in itertools.product(tensors, others, (5, np.int64(7)), (4, 1, 0)):
        named = list({"X": x, "Bias": bias, "N": length, "SCALE": 0.5}.items())
        for keywords in (named[count:], named[count:][::-1]):
            calls.append(([value for _, value in named[:count]], dict(keywords)))
    # A tuner learns only its first few shapes, so each of several tuners starts at another call.
    for start in range(0, len(calls), 7):
        ours, stock = (tuner_with_winner(each, triton.Config({"B": 8}), key) for each in (tc.autotune, triton.autotune))
        for args, kwargs in [calls[start], *calls[start:], *calls[:start]]:
            ours[(1,)](*args, **kwargs)
            stock[(1,)](*args, **kwargs)
        assert ours.cache.asked == stock.cache.asked


@pytest.mark.skipif(not since(3, 2), reason="the key is kept as positions")
def test_an_edit_of_the_key_counts_at_once():
    tuner = tuner_with_winner(tc.autotune, triton.Config({"B": 8}))
    launch(tuner), launch(tuner)
    tuner.keys.append("SCALE")
    launch(tuner)
    assert tuner.cache.asked[-2:] == [(5, "torch.float32"), (5, 1.0, "torch.float32")]


@pytest.mark.parametrize(
    "edit",
    [
        lambda config, patch: config.kwargs.update(B=16),
        lambda config, patch: config.kwargs.update(B=True),  # which equals the 1 before it
        lambda config, patch: config.kwargs.update(num_warps=2),
        lambda config, patch: setattr(config, "num_warps", 8),
        lambda config, patch: setattr(config, "all_kwargs", lambda: {"B": 4}),
        lambda config, patch: patch.setattr(triton.Config, "all_kwargs", lambda self: {"B": 4}),
        lambda config, patch: setattr(config, "pre_hook", lambda named: config.kwargs.update(B=2)),
    ],
    ids=["argument", "equal argument", "option as argument", "option", "method", "class", "hook"],
)
def test_an_edit_of_the_winner_counts_at_once(monkeypatch, edit):
    winner = triton.Config({"B": 1})
    tuner = tuner_with_winner(tc.autotune, winner)
    before = [launch(tuner) for _ in range(3)][-1]
    edit(winner, monkeypatch)
    after = [repr(launch(tuner)) for _ in range(3)]
    assert after == [repr(Autotuner.run(tuner, torch.ones(1), None, 5, 1.0, grid=(1,), warmup=False))] * 3
    assert after[0] != repr(before) or "num_warps" in winner.kwargs


def test_an_argument_that_the_winner_sets_too_is_refused():
    tuner = tuner_with_winner(tc.autotune, triton.Config({"B": 8}))
    launch(tuner), launch(tuner)
    with pytest.raises(TypeError, match="multiple values for keyword argument 'B'"):
        tuner[(1,)](torch.ones(1), None, 5, 1.0, B=4)


def test_a_copy_follows_its_own_key_and_table():
    tuner = tuner_with_winner(tc.autotune, triton.Config({"B": 8}))
    launch(tuner), launch(tuner)
    other = copy.copy(tuner)
    other.cache = AnyKey(triton.Config({"B": 16}))
    assert [launch(each)["B"] for each in (other, tuner, other)] == [16, 8, 16]


@pytest.mark.parametrize("owner", ["instance", "class"])
def test_a_launcher_that_is_kept_follows_a_later_change_of_run(monkeypatch, owner):
    tuner = tuner_with_winner(tc.autotune, triton.Config({"B": 8}))
    launcher = tuner[(3,)]
    assert launcher(torch.ones(1), None, 5, 1.0)["grid"] == (3,)
    with pytest.raises(TypeError, match="multiple values for keyword argument 'grid'"):
        launcher(torch.ones(1), None, 5, 1.0, grid=(1,))
    monkeypatch.setattr(tuner if owner == "instance" else type(tuner), "run", lambda *args, **kwargs: kwargs)
    assert launcher() == {"grid": (3,), "warmup": False}
