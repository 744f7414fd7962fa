"""A tuner's only config. It is never timed, but it is adapted to the GPU, and gets fewer stages if it does not fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tritoncompat._autotune import unoptimized
from tritoncompat._autotune.benchmarker import Benchmarker
from tritoncompat._autotune.verify.verifier import Verifier
from tritoncompat._base import settings
from tritoncompat._base.settings import options_of
from tritoncompat._triton import driver, kernels
from tritoncompat._triton.compile.binding import Binder
from tritoncompat._triton.launches import LaunchArgs
from tritoncompat._triton.protocols import Arguments, ConfigLike, Kernel, TunerLike
from tritoncompat._triton.tuner import stock


class Choice(NamedTuple):
    """A config to launch, with its `all_kwargs` as `options`, and the `fields` that those were made from.

    One with optimisation off has a `kernel` of its own.
    """

    config: ConfigLike
    options: Arguments
    fields: Arguments | None
    kernel: Kernel | None

    @staticmethod
    def of(config: ConfigLike, kernel: Kernel) -> Choice:
        own_kernel = unoptimized.kernel_for(config, kernel)
        return Choice(config, config.all_kwargs(), stock.fields_of(config), own_kernel)


class SingleConfig:
    """Remembers what to launch for one config, for as long as that config is not edited.

    One choice serves all launches until the config has to be replaced for some. From then on, each of Triton's
    specializations has its own choice. While verifying, so has each set of types and of constexprs in the key.
    """

    def __init__(self, tuner: TunerLike, given: ConfigLike) -> None:
        self._given = given
        self._given_fields = stock.fields_of(given)
        self._given_options = given.all_kwargs()
        self._given_pre_hook = given.pre_hook
        self._driver = driver.running_driver()
        self._tuning = options_of(tuner)
        self._kernel = tuner.fn
        constexprs_in_key = [name for name in kernels.constexpr_names(tuner.fn) if name in stock.key_names(tuner)]
        self._key_layout = stock.KeyLayout(constexprs_in_key, tuner.arg_names)
        self._has_verified = False
        self._adapted_options: Arguments = {}
        self._binder: Binder | None = None  # set once the config has been replaced
        self._choices: dict[object, Choice] = {}
        self._choice_for_all: Choice | None = None

    def is_for(self, config: ConfigLike) -> bool:
        """Say whether neither the config has changed, nor the driver, whose vendor decides its options."""
        if config is not self._given or self._driver is not driver.running_driver():
            return False
        return config.pre_hook is self._given_pre_hook and config.all_kwargs() == self._given_options

    def known(self, config: ConfigLike, args: Sequence[object], kwargs: Arguments) -> Choice | None:
        """Return the choice that was made for this config and launches like this one, if there is one."""
        # Nearly every launch ends at this first test.
        if (
            self._choice_for_all is not None
            and config is self._given
            and config.__dict__ == self._given_fields
            and self._driver is driver.running_driver()
            and not settings.is_verify_overridden()
        ):
            return self._choice_for_all
        return self._choices.get(self._key(args, kwargs)) if self._choices and self.is_for(config) else None

    def choose(self, benchmarker: Benchmarker) -> Choice:
        """Compile the config for one launch, verify it if that is asked for, and return what to launch."""
        selector = benchmarker.selector
        (adapted,) = selector.launch.configs
        (candidate,) = selector.compiled([adapted])
        if candidate.could_not_be_measured:
            selector.note_if_unmeasured([candidate])
        with benchmarker.trials():
            # Triton runs none of the tuner's hooks around an only config.
            verifier = Verifier(benchmarker, [candidate.config], runs_hooks=False)
            config = verifier.choose([candidate.config]).config
        self._has_verified = self._has_verified or self._tuning.verifies()
        self._adapted_options = adapted.all_kwargs()
        self._driver = driver.running_driver()  # the first launch has started it
        if config is not adapted:
            self._binder = self._binder or selector.binder
        choice = Choice.of(config, self._kernel)
        arguments = selector.launch.arguments
        # Arguments that cannot be bound have no specialization, and their launch is about to fail.
        if self._binder is None or candidate.request is not None:
            self._choices[self._key(arguments.args, arguments.kwargs)] = choice
        self._choice_for_all = choice if self._binder is None and not self._has_verified else None
        return choice

    def _key(self, args: Sequence[object], kwargs: Arguments) -> object:
        """Return a value that is equal for launches which one choice serves."""
        if self._binder is not None:
            arguments = LaunchArgs.of_run(args, kwargs).adding(self._adapted_options)
            return stock.current_kind(), self._binder.specialization(arguments)
        # The first test spares most launches the reading of a variable.
        if (self._has_verified or settings.is_verify_overridden()) and self._tuning.verifies():
            kind = "" if self._driver is None else stock.current_kind()
            # Triton does not hash the key of a single config, which may therefore hold a list.
            return kind, repr(self._key_layout.key_of(args, kwargs))
        return None
