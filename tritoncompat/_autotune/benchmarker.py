"""Time compiled configs on the arguments of one launch: in a race, or one by one with the user's own timer."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from tritoncompat._autotune.race import race
from tritoncompat._autotune.verify import faults
from tritoncompat._model.protocols import Arguments, ConfigLike, Timer, Timing
from tritoncompat._select.candidates import Candidate, are_kin
from tritoncompat._select.selector import ConfigSelector
from tritoncompat._triton.tuner import hooks, stock, timing, wrapped

T = TypeVar("T")

Failures = list[tuple[ConfigLike, Exception]]


class Benchmarker:
    def __init__(
        self, tuner: stock.Autotuner, args: Sequence[object], kwargs: Arguments, sieve: ConfigSelector
    ) -> None:
        self._tuner, self._args, self._kwargs, self._sieve = tuner, args, kwargs, sieve
        self.failures: Failures = []
        """The configs that could not launch."""

    @property
    def races(self) -> bool:
        return self._sieve.target is not None and timing.can_race(self._tuner)

    @property
    def can_time(self) -> bool:
        """Timing the interpreter says nothing, and needs a GPU."""
        return self._sieve.target is not None or timing.own_timer(self._tuner) is not None

    @property
    def launches(self) -> bool:
        return not self._kwargs.get("warmup")

    def launch(self, config: ConfigLike, *, resets: bool) -> None:
        """Launch once, as Triton does right after timing. With `resets`, that includes `reset_to_zero`."""
        options = config.all_kwargs()
        named = self._sieve.call.adding({**self._kwargs, **options}).named(self._tuner.arg_names)
        if resets:
            self._tuner.pre_hook(hooks.ArgumentsByName(named), reset_only=True)
        if config.pre_hook is not None:
            config.pre_hook(named)
        self._tuner.fn.run(*self._args, **self._kwargs, **options)

    def time(self, trials: Sequence[Candidate]) -> dict[Candidate, Timing]:
        """The timing of each that launches, in their order."""
        if self._sieve.target is not None:
            faults.wait_for_gpu()  # or a config would be blamed for an earlier kernel's fault
        entrants = [trial for trial in trials if trial.build.status != "twin"]
        wrapper = timing.own_timer(self._tuner)
        if not self.races:
            timings = self._attempt(entrants, self._time_one, self.failures)
        elif wrapper is None:
            timings = self._race(entrants, self.failures)
        else:
            timings = self._race_inside(wrapper, entrants)
        for twin in (trial for trial in trials if trial not in entrants):
            for trial in entrants:
                if trial in timings and trial.build.code == twin.build.code and are_kin(trial.config, twin.config):
                    timings[twin] = nudged(timings[trial], math.inf)  # so that the one that is compiled wins
        return {trial: timings[trial] for trial in trials if trial in timings}

    def _time_one(self, trial: Candidate, timer: Timer | None = None) -> Timing:
        return timing.time_config(self._tuner, trial.config, self._args, self._kwargs, timer)

    def _race(self, entrants: Sequence[Candidate], failures: Failures) -> dict[Candidate, Timing]:
        def first_launch(trial: Candidate) -> timing.Launcher:
            return timing.first_launch(self._tuner, trial.config, self._args, self._kwargs)

        launchers = self._attempt(entrants, first_launch, failures)
        if not launchers:
            return {}
        return dict(zip(launchers, race(list(launchers.values()), timing.GpuClock()), strict=True))

    def _race_inside(self, wrapper: Timer, entrants: Sequence[Candidate]) -> dict[Candidate, Timing]:
        """The race runs inside the wrapper's first call, and each config's call gets its result."""
        results = functools.cache(lambda: self._race(entrants, []))

        def through_wrapper(trial: Candidate) -> Timing:
            def result(launch: timing.Launcher) -> Timing:
                found = results().get(trial, [math.inf] * 3)
                launch()
                return found

            return self._time_one(trial, wrapped.with_default(wrapper, result))

        return self._attempt(entrants, through_wrapper, self.failures)

    def _attempt(
        self, trials: Sequence[Candidate], launch: Callable[[Candidate], T], failures: Failures
    ) -> dict[Candidate, T]:
        """What `launch` gives for each trial. An error that lies in the config goes to `failures`."""
        results = {}
        for trial in trials:
            try:
                with faults.watching(trial, self._sieve):
                    results[trial] = launch(trial)
            except Exception as error:
                foreseen = type(error) is type(trial.build.error)
                if not (foreseen or stock.is_config_fault(error)):
                    raise
                failures.append((trial.config, error))
        return results


def nudged(milliseconds: Timing, towards: float) -> Timing:
    return each(milliseconds, lambda value: math.nextafter(value, towards))


def each(milliseconds: Timing, change: Callable[[float], float]) -> Timing:
    """A user's timer may return a list, a tuple or a number."""
    if isinstance(milliseconds, list | tuple):
        changed = [change(value) for value in milliseconds]
        return changed if isinstance(milliseconds, list) else tuple(changed)
    return change(milliseconds)
