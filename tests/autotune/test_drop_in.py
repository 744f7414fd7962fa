"""The same seeded program runs against `triton.autotune` and `tc.autotune`, and must see the same."""

import copy
import functools
import random

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner

import tritoncompat as tc
from tests.support import stand_in
from tests.support.build import seeds, since
from tests.support.locked_run import LOCK, locking
from tests.support.tuning import by_cost

SIZES = (2, 4, 8, 16)
WITHOUT_COMPARING = functools.partial(tc.autotune, verify=False)  # which would add launches


@triton.jit(do_not_specialize=["N", "M"])
def step(X, Y, N, M, B: tl.constexpr):
    tl.static_assert(B != 16)
    tl.store(X + tl.arange(0, B), tl.load(X + tl.arange(0, B)) + N)
    tl.store(Y + tl.arange(0, B), tl.load(Y + tl.arange(0, B)) + M)


def keep_all(configs, named, **_):
    return configs


def drop_first(configs, named, **_):
    return configs[1:] or configs


def by_argument(configs, named, **keywords):
    return [config for config in configs if config.kwargs["B"] <= {**named, **keywords}["N"]] or configs[:1]


def rebuild(configs, named, **_):
    return [triton.Config(dict(config.kwargs), num_stages=2) for config in configs]


def reverse_in_place(configs, named, **_):
    configs.reverse()
    return configs


PRUNERS = (None, keep_all, drop_first, by_argument, rebuild, reverse_in_place)


class Program:
    """Each method without an underscore is one thing that programs do to a tuner."""

    def __init__(self, autotune, seed, gpu, monkeypatch):
        self._random, self._gpu, self._monkeypatch = random.Random(seed), gpu, monkeypatch
        self._events = []
        self._weights = dict.fromkeys(SIZES, 1)
        gpu.cost = lambda launch: self._weights[launch.B]
        gpu.effect = lambda launch, tensors: [tensor.add_(1) for tensor in tensors]
        pick = self._random.choice
        options = pick([{}, {"reset_to_zero": ["X"]}, {"restore_value": ["Y"]}, {"pre_hook": self._hook}])
        self._protected = [*options.get("reset_to_zero", ()), *options.get("restore_value", ())]
        self._given = self._configs()
        tuner = autotune(self._given, pick([["N"], ["M", "N"], []]), {"early_config_prune": pick(PRUNERS)}, **options)
        self._tuners = [tuner(step)]
        self._time_by_cost(self._tuners[0])

    def _time_by_cost(self, tuner):
        timer = by_cost(self._gpu)
        if hasattr(tuner, "keys"):
            tuner.do_bench = timer
        else:
            module = triton.runtime.autotuner
            self._monkeypatch.setattr(module, "do_bench", lambda call, quantiles, **_: timer(call, quantiles))

    def _hook(self, named, reset_only=False):
        self._events.append(("hook", reset_only))

    def _config(self, size):
        hook = self._random.choice([None, None, lambda named: self._events.append((sorted(named), LOCK._is_owned()))])
        return triton.Config({"B": size}, num_stages=2, pre_hook=hook)

    def _configs(self):
        """16 fails its static_assert, and so never stands alone or first."""
        sizes = self._random.sample(SIZES[:3], self._random.choice([1, 2, 3]))
        sizes[1:1] = [16] if len(sizes) == 3 and self._random.random() < 0.5 else []
        return [self._config(size) for size in sizes]

    def _observe(self, action):
        self._events.clear()
        self._gpu.launched.clear()
        result = getattr(self, action)(self._random.choice(self._tuners))
        states = [
            (
                getattr(tuner, "best_config", None) and tuner.best_config.kwargs["B"],
                {key: config.kwargs["B"] for key, config in tuner.cache.items()},
                [(config.kwargs["B"], timing) for config, timing in getattr(tuner, "configs_timings", {}).items()],
                [config.kwargs["B"] for config in tuner.configs],
                tuner.early_config_prune,
            )
            for tuner in self._tuners
        ]
        return action, result, [launch.B for launch in self._gpu.launched], list(self._events), states

    def launch(self, tuner):
        pick = self._random.choice
        self._weights = dict(zip(SIZES, self._random.sample(range(1, 9), 4), strict=True))
        x, y = torch.ones(16, dtype=pick([torch.float32, torch.int32])), torch.ones(16)
        named = {"X": x, "Y": y, "N": pick([3, 5, 9]), "M": pick([2, 6])}
        # Up to 3.1, Triton resets and restores only what is passed by position.
        count = pick([2, 3, 4] if not hasattr(tuner, "keys") else [0, 2, 4])
        keywords = list(named.items())[count:]
        self._random.shuffle(keywords)
        compiled = tuner[lambda meta: (meta["B"],)](*list(named.values())[:count], **dict(keywords))
        # Triton leaves the sum of its trials in any other tensor.
        protected = self._protected if tuner.pre_hook != self._hook else []
        return compiled.hash, [named[name].tolist() for name in protected]

    def assign_configs(self, tuner):
        tuner.configs = self._configs()

    def edit_the_given_list(self, tuner):
        self._given[:] = self._configs()

    def edit_a_config(self, tuner):
        unused = set(SIZES[:3]) - {config.kwargs["B"] for config in tuner.configs}
        if unused:
            tuner.configs[0].kwargs["B"] = min(unused)

    def give_a_config_a_hook(self, tuner):
        tuner.configs[0].pre_hook = lambda named: self._events.append("late hook")

    def assign_pruner(self, tuner):
        tuner.early_config_prune = self._random.choice(PRUNERS)

    def assign_keys(self, tuner):
        if hasattr(tuner, "keys"):
            tuner.keys = self._random.choice([["N"], ["M"], []])

    def assign_hook(self, tuner):
        if not (getattr(tuner, "restore_value", None) or getattr(tuner, "restore_idx", None)):
            tuner.pre_hook = self._hook

    def clear_cache(self, tuner):
        tuner.cache.clear()

    def assign_cache(self, tuner):
        tuner.cache = {}

    def plant_a_winner(self, tuner):
        for key in list(tuner.cache)[:1]:
            tuner.cache[key] = self._config(2)

    def copy_it(self, tuner):
        self._tuners.append(copy.copy(tuner))
        if self._random.random() < 0.7:
            self._tuners[-1].cache = {}

    def replace_run(self, tuner):
        def run(this, *args, real=Autotuner.run, **kwargs):
            self._events.append(("run", self._tuners.index(this)))
            return real(this, *args, **kwargs)

        self._monkeypatch.setattr(Autotuner, "run", run)

    def lock_run(self, tuner):
        self._monkeypatch.setattr(Autotuner, "run", locking(Autotuner.run))


CHANGES = [name for name in vars(Program) if not name.startswith(("_", "launch"))]


def history(autotune, seed):
    actions = random.Random(seed).choices(["launch"] * len(CHANGES) + CHANGES, k=40)
    with stand_in.gpu("sm_80") as gpu, pytest.MonkeyPatch.context() as monkeypatch:
        program = Program(autotune, seed, gpu, monkeypatch)
        return [program._observe(action) for action in actions]


@pytest.mark.parametrize("seed", seeds(30 if since(3, 9) else 12))
def test_a_program_sees_what_it_would_with_triton(seed):
    for ours, stock in zip(history(WITHOUT_COMPARING, seed), history(triton.autotune, seed), strict=True):
        assert ours == stock
