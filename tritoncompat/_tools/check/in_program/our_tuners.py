"""Judge a `tc.autotune`, and with `--as-run` every tuner.

A tune is not run, since it would compile every config to time it. Its configs come from the tuner's own `offers`, and
go through the tuner's own policy.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace

from tritoncompat._autotune import offers
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._tools.check.fake_gpu import in_torch
from tritoncompat._tools.check.fake_gpu.timer import TunerCall
from tritoncompat._tools.check.fake_gpu.triton_driver import Unbuilt
from tritoncompat._tools.check.in_program import verdicts
from tritoncompat._tools.check.in_program.calls import Call
from tritoncompat._tools.check.in_program.memory.reports import MemoryReports
from tritoncompat._tools.check.in_program.verdicts import Verdicts
from tritoncompat._triton import kernels
from tritoncompat._triton.launches import Launch
from tritoncompat._triton.protocols import ConfigLike, Timing
from tritoncompat._triton.tuner import stock


class OurTuners:
    """Stands in for our tuner's `run` and `_bench`. `on_call` is told of each call of a tuner that is judged."""

    def __init__(self, judge: Verdicts, memory: MemoryReports, on_call: Callable[[Launch], None]) -> None:
        self._verdicts = judge
        self._memory = memory
        self._settings = judge.settings
        self._on_call = on_call

    def run(self, call: TunerCall, real: Callable[[], object]) -> object:
        tuner = call.tuner
        selector = self._selector(call)
        written = call.of_kernel
        launch = replace(selector.launch, grid=written.grid, is_warmup=written.is_warmup)
        if not kernels.is_compilable(tuner.fn):  # what lies below it is reported, with the first config
            tuner.best_config = launch.configs[0]
            return tuner.fn.run(*call.args, **call.kwargs, **launch.configs[0].all_kwargs())
        self._on_call(call.of_tuner)
        rules = Call(launch, self._settings)
        if rules.loads:
            in_torch.before_launch(launch.arguments)
        describe = functools.partial(verdicts.describe, launch, launch.configs, is_tuned=True)
        self._verdicts.consider(selector, "ours", rules, describe)
        self._memory.consider(rules, describe)
        winner = _first_that_fits(selector)
        tuner.best_config = winner
        return Unbuilt(tuner.fn, lambda: launch.arguments.adding(winner.all_kwargs()))

    def bench(self, call: TunerCall, config: ConfigLike, real: Callable[[], Timing]) -> Timing:
        """Answer a tuner with a `run` of its own, which then launches the first config that fits."""
        selector = ConfigSelector(call.of_kernel.with_configs([config], self._settings.target))
        with self._verdicts.in_bundles_cache():
            (candidate,) = selector.assess([config], "resources" if self._settings.cache is None else "cache")
        milliseconds = 1.0 if candidate.verdict.fits or selector.binder is None else math.inf
        return [milliseconds] * 3  # the median and two quantiles

    def _selector(self, call: TunerCall) -> ConfigSelector:
        tuner = call.tuner
        tuner.nargs = dict(zip(tuner.arg_names, call.args, strict=False))  # which the user's pruner gets
        try:
            return offers.selector_for(tuner, call.args, call.kwargs, self._settings.target)
        finally:
            tuner.nargs = None


def _first_that_fits(selector: ConfigSelector) -> ConfigLike:
    """Return the simulated winner. It is worked out only if the program reads it."""
    configs = selector.launch.configs

    def choose() -> ConfigLike:
        return next((each for each in configs if selector.assess([each], "resources")[0].verdict.fits), configs[0])

    return configs[0] if len(configs) == 1 else stock.lazy_config(choose)
