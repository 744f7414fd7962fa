"""A tuner's only config. It is never timed, but it is made ready, and gets fewer stages where it does not fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tritoncompat._autotune import unoptimized
from tritoncompat._autotune.benchmarker import Benchmarker
from tritoncompat._autotune.verify.verifier import Verifier
from tritoncompat._base import settings
from tritoncompat._base.settings import options_of
from tritoncompat._triton import driver, kernels
from tritoncompat._triton.compile.binding import Binder
from tritoncompat._triton.launches import LaunchArgs, is_optimized
from tritoncompat._triton.protocols import Arguments, ConfigLike, Kernel
from tritoncompat._triton.tuner import stock


class Choice(NamedTuple):
    """A config to launch, with its `all_kwargs`. Only one with optimisation off has a `kernel` of its own."""

    config: ConfigLike
    options: Arguments
    kernel: Kernel | None = None

    @staticmethod
    def of(config: ConfigLike, kernel: Kernel) -> Choice:
        return Choice(config, config.all_kwargs(), None if is_optimized(config) else unoptimized.copy_of(kernel))


class SingleConfig:
    """Remembers what to launch in place of one config, as that is now.

    One choice serves all launches until the config has to be replaced for some. From then on, each of Triton's
    specializations has its own. While verifying, so has each set of types and of constexprs in the key.
    """

    def __init__(self, tuner: Any, given: ConfigLike) -> None:
        self._given, self._fields = given, stock.fields_of(given)
        self._options, self._pre_hook = given.all_kwargs(), given.pre_hook
        self._driver = driver.running_driver()
        self._tuning = options_of(tuner)
        self._kernel = tuner.fn
        self._parameters = tuner.arg_names
        self._constexpr_keys = [name for name in kernels.constexpr_names(tuner.fn) if name in stock.key_names(tuner)]
        self._has_verified = False
        self._ready: Choice | None = None
        self._binder: Binder | None = None
        self._choices: dict[object, Choice] = {}

    def is_for(self, config: ConfigLike) -> bool:
        """Say whether neither the config has changed, nor the driver, whose vendor decides its options."""
        if config is not self._given or self._driver is not driver.running_driver():
            return False
        if self._fields is not None and vars(config) == self._fields:  # quicker than `all_kwargs`
            return True
        return config.pre_hook is self._pre_hook and config.all_kwargs() == self._options

    def known(self, args: Sequence[object], kwargs: Arguments) -> Choice | None:
        return None if self._ready is None else self._choices.get(self._key(self._ready, args, kwargs))

    def choose(self, benchmarker: Benchmarker) -> Choice:
        selector = benchmarker.selector
        (ready,) = selector.launch.configs
        (candidate,) = selector.compiled([ready])
        if candidate.could_not_be_measured:
            selector.note_if_unmeasured([candidate])
        # Triton runs none of the tuner's hooks around an only config.
        with benchmarker.trials():
            config = Verifier(benchmarker, [candidate.config], runs_hooks=False).choose([candidate.config]).config
        self._has_verified = self._has_verified or self._tuning.verifies()
        self._ready, self._driver = Choice(ready, ready.all_kwargs()), driver.running_driver()
        if config is not ready:
            self._binder = self._binder or selector.binder
        choice = Choice.of(config, self._kernel)
        arguments = selector.launch.arguments
        if self._binder is None or candidate.request is not None:  # else the launch is about to fail
            self._choices[self._key(self._ready, arguments.args, arguments.kwargs)] = choice
        return choice

    def _key(self, ready: Choice, args: Sequence[object], kwargs: Arguments) -> object:
        if self._binder is not None:
            return stock.current_kind(), self._binder.specialization(
                LaunchArgs.of_run(args, kwargs).adding(ready.options)
            )
        if (self._has_verified or settings.is_verify_overridden()) and self._tuning.verifies():
            # As text, since Triton does not hash the key of a single config, which may hold a list.
            kind = "" if self._driver is None else stock.current_kind()
            return kind, repr(stock.key_of(self._constexpr_keys, self._parameters, args, kwargs))
        return None
