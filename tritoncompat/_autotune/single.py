"""A tuner's only config. It is never timed, but it is made ready, and lowered where it does not fit."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from tritoncompat._autotune.benchmarker import Benchmarker
from tritoncompat._autotune.verify.verifier import Verifier
from tritoncompat._host import driver
from tritoncompat._model.launches import LaunchArgs
from tritoncompat._model.protocols import Arguments, ConfigLike
from tritoncompat._select.selector import ConfigSelector
from tritoncompat._triton.compile.binding import Binder
from tritoncompat._triton.tuner import stock


class Choice(NamedTuple):
    """A config to launch, with its `all_kwargs`."""

    config: ConfigLike
    options: Arguments


class OnlyConfig:
    """What to launch in place of one config, as that is now.

    Once it has been lowered or replaced for some launch, each of Triton's specialisations gets its own choice.
    """

    def __init__(self, given: ConfigLike, ready: ConfigLike) -> None:
        self._given, self._options, self._pre_hook = given, given.all_kwargs(), given.pre_hook
        self._fields = stock.fields_of(given)
        self.ready = Choice(ready, ready.all_kwargs())
        self._driver = driver.running_driver()
        self._binder: Binder | None = None
        self._by_specialisation: dict[object, Choice] = {}

    def is_for(self, config: ConfigLike) -> bool:
        if config is not self._given:
            return False
        if self._fields is not None and vars(config) == self._fields:  # quicker than `all_kwargs`
            return True
        return config.pre_hook is self._pre_hook and config.all_kwargs() == self._options

    @property
    def is_always_ready(self) -> bool:
        return self._binder is None

    def serves(self, config: ConfigLike) -> bool:
        """Which options are foreign depends on the driver's vendor."""
        return self._driver is driver.running_driver() and self.is_for(config)

    def known(self, args: Sequence[object], kwargs: Arguments) -> Choice | None:
        if self._binder is None:
            return self.ready
        call = LaunchArgs.of_run(args, kwargs).adding(self.ready.options)
        return self._by_specialisation.get(self._binder.specialisation(call))

    @staticmethod
    def choose(
        given: ConfigLike, sieve: ConfigSelector, stopwatch: Benchmarker, only: OnlyConfig | None
    ) -> tuple[OnlyConfig, Choice]:
        """The record to keep in place of `only`, and the choice for this launch."""
        ready = sieve.adapt(given)
        if only is None or only.ready.options != ready.all_kwargs():
            only = OnlyConfig(given, ready)
        (trial,) = sieve.compiled([only.ready.config])
        if trial.is_beyond_us:
            sieve.note_if_unmeasured([trial])
        # Triton runs none of the tuner's hooks around an only config.
        launch = functools.partial(stopwatch.launch, resets=False)
        with Verifier(
            sieve, [trial.config], launch, wanted=stopwatch.launches and sieve.options.verifies()
        ) as verifier:
            config = verifier.choose([trial.config]).config
        choice = Choice(config, config.all_kwargs())
        if only._binder is None and config is not only.ready.config and sieve.judge is not None:
            only._binder = sieve.judge.compiler.binder
        if only._binder is not None and trial.launch is not None:
            only._by_specialisation[only._binder.specialisation(sieve.call.adding(only.ready.options))] = choice
        return only, choice
