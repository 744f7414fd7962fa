"""In a child of `check` or `warm`: note each new launch, and have a fork appraise it while the program goes on."""

from __future__ import annotations

import functools
import math
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tritoncompat._autotune.options import Options
from tritoncompat._autotune.tuner import Tuner
from tritoncompat._dry_run import records
from tritoncompat._dry_run import reports as appraisal
from tritoncompat._dry_run.records import Defined, Launched
from tritoncompat._dry_run.reports import LaunchReport, Manner
from tritoncompat._dry_run.settings import DryRunSettings, users_frames
from tritoncompat._model import settings
from tritoncompat._model.launches import LaunchArgs
from tritoncompat._model.protocols import Arguments, ConfigLike, Kernel, Timing
from tritoncompat._process.background import Background
from tritoncompat._programs import rescue
from tritoncompat._select.candidates import Judge
from tritoncompat._select.selector import ConfigSelector, Warnings
from tritoncompat._triton import simulated as pretend
from tritoncompat._triton.compile import binding
from tritoncompat._triton.compile.binding import Binder
from tritoncompat._triton.tuner import stock
from tritoncompat.errors import summary


class Observer:
    def __init__(self, orders: DryRunSettings) -> None:
        self._orders = orders
        self._functions: list[Any] = []
        self._binders: dict[int, tuple[Kernel, Binder]] = {}
        self._seen: set[object] = set()
        self._background = Background(orders.lock, settings.workers(None))

    def defined(self, function: Any) -> None:
        module = function.fn.__module__ or ""
        if module.partition(".")[0] in ("triton", "torch") or module.startswith("tritoncompat._"):
            return
        self._functions.append(function)
        reads, returns = list(function.fn.__code__.co_names), pretend.returns_a_value(function)
        records.write(self._orders.records, Defined(function.__name__, *pretend.place_of(function), reads, returns))

    def launched(self, function: Kernel, call: LaunchArgs, *, loads: bool) -> None:
        rest, config = rescue.as_config(call)
        sieve = ConfigSelector(function, rest, Options(), Warnings())
        self._consider(sieve, [sieve.adapt.with_default_stages(config)], "plain", loads=loads)

    def tuned(self, tuner: Any, args: Sequence[Any], kwargs: Arguments) -> Any:
        call = LaunchArgs.of_run(args, kwargs)
        is_ours = isinstance(tuner, Tuner) or self._orders.bundles
        options = tuner.tuning_options if isinstance(tuner, Tuner) else Options()
        sieve = ConfigSelector(tuner.fn, call, options, Warnings())
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        configs = list(tuner.configs)
        if len(configs) > 1:
            configs = tuner.offered(sieve, kwargs) if isinstance(tuner, Tuner) else list(tuner.prune_configs(kwargs))
        if not configs:
            raise stock.NoConfigsError(f"The pruner of {sieve.name} returned no configs.")
        if is_ours:
            configs = [sieve.adapt(config) for config in configs]
        tuner.nargs = None
        if not binding.is_compilable(tuner.fn):  # what lies below it is reported, with the first config
            tuner.best_config = configs[0]
            return tuner.fn.run(*args, **kwargs, **configs[0].all_kwargs())
        manner: Manner = "ours" if is_ours else "stock"
        self._consider(sieve, configs, manner, loads=not kwargs.get("warmup"))
        winner = _first_that_fits(sieve, configs)
        tuner.best_config = winner
        return pretend.unbuilt(tuner.fn, lambda: call.adding(winner.all_kwargs()))

    def timed(self, tuner: Any, config: ConfigLike, call: LaunchArgs) -> Timing:
        """For a tuner with a `run` of its own, which then launches the first config that fits."""
        judge = ConfigSelector(tuner.fn, call, Options(), Warnings()).judge
        if judge is None:
            return [1.0] * 3
        (trial,) = judge.build([config]) if self._orders.bundles else judge.measure([config])
        return [1.0 if trial.verdict.fits else math.inf] * 3

    def _consider(self, sieve: ConfigSelector, configs: list[ConfigLike], manner: Manner, *, loads: bool) -> None:
        frames = list(users_frames(sys._getframe()))
        # A program that catches the error has another way, which it must be made to take.
        is_caught = loads and any("OutOfResources" in frame.f_code.co_names for frame in frames)
        identity = (manner, loads, self._identity(sieve, configs))
        if identity in self._seen and not is_caught:
            return
        self._seen.add(identity)
        called_from = f"{frames[0].f_code.co_filename}:{frames[0].f_lineno}" if frames else ""
        function = binding.function_of(sieve.kernel)
        blank = Launched(sieve.name, *pretend.place_of(function), called_from, "unknown", len(configs), 0)
        work = functools.partial(self._appraise, sieve, configs, manner, blank, loads=loads, is_caught=is_caught)
        if is_caught:
            found = work()
            if found is not None and found.status == "too big":
                verdict = found.trial.verdict
                raise stock.OutOfResources(verdict.need, verdict.limit, verdict.resource)
        else:
            records.write(self._orders.records, records.Pending(blank.name))
            self._background.start(functools.partial(_in_fork, work), weight=len(configs))

    def _identity(self, sieve: ConfigSelector, configs: Sequence[ConfigLike]) -> object:
        """Equal for launches that would compile the same kernels."""
        kernel, call = sieve.kernel, sieve.call
        if id(kernel) not in self._binders:
            self._binders[id(kernel)] = kernel, Binder(kernel, self._orders.target)
        binder = self._binders[id(kernel)][1]
        try:
            return tuple(binder.specialisation(call.adding(config.all_kwargs())) for config in configs)
        except Exception as error:  # the appraisal meets it again
            return id(kernel), summary(error)

    def _appraise(
        self,
        sieve: ConfigSelector,
        configs: list[ConfigLike],
        manner: Manner,
        blank: Launched,
        *,
        loads: bool,
        is_caught: bool,
    ) -> LaunchReport | None:
        found = None
        try:
            judge = sieve.judge
            assert judge is not None
            if self._orders.bundles:
                found, facts = appraisal.for_bundle(judge, configs, manner, sieve.options)
                records.write(self._orders.records, facts)
            else:
                found = appraisal.for_check(judge, configs, manner, sieve.options)
            error = found.trial.build.error
            place = None if error is None else pretend.place_of_error(error, self._functions)
            record = found.as_record(
                blank, None if error is None else "{}:{}".format(*place or (blank.file, blank.line))
            )
        except Exception as error:
            traceback.print_exc()
            record = replace(blank, status="error", error=summary(error), error_at=f"{blank.file}:{blank.line}")
        # A kernel that is only warmed up is not loaded, so its size does not matter yet.
        harmless = record.status == "too big" and (is_caught or not loads)
        records.write(self._orders.records, replace(record, caught=harmless))
        if not is_caught:
            records.write(self._orders.records, records.Settled(blank.name))
        return found


def _in_fork(work: Callable[[], object]) -> None:
    if "torch" in sys.modules:
        from tritoncompat._torch.simulated import cuda

        cuda.in_fork()
    work()


def _first_that_fits(sieve: ConfigSelector, configs: list[ConfigLike]) -> ConfigLike:
    """The pretended winner. It is worked out only if the program reads it."""
    if len(configs) == 1:
        return configs[0]

    def choose() -> ConfigLike:
        judge: Judge | None = sieve.judge
        assert judge is not None
        return next((config for config in configs if judge.measure([config])[0].verdict.fits), configs[0])

    return stock.lazy_config(choose)
