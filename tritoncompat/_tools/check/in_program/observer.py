"""In the program of a dry run: be told of each kernel and launch, and see that each gets its verdict."""

from __future__ import annotations

import functools
import glob
import math
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tritoncompat._autotune import offers
from tritoncompat._autotune.launch_lists.recorder import Recorder
from tritoncompat._base.messages import summary
from tritoncompat._base.settings import options_of
from tritoncompat._prune import specs
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._tools.check import records
from tritoncompat._tools.check.fake_gpu import triton_driver
from tritoncompat._tools.check.fake_gpu.triton_driver import BinaryLaunch
from tritoncompat._tools.check.in_program import stock_tuners, stops, verdicts
from tritoncompat._tools.check.in_program.calls import LOAD_ONLY, Call, is_reachable
from tritoncompat._tools.check.in_program.stock_tuners import StockTuners
from tritoncompat._tools.check.in_program.verdicts import Verdicts
from tritoncompat._tools.check.records import Defined, Launched
from tritoncompat._tools.check.settings import DryRunSettings
from tritoncompat._triton import kernels, launch_rules
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec
from tritoncompat._triton.protocols import Arguments, ConfigLike, Kernel, Timing
from tritoncompat._triton.tuner import stock
from tritoncompat.errors import UnsupportedError


class Observer:
    """Takes the place of Triton's launch path. It is itself the judge of our tuner, and `stock_tuners` of Triton's."""

    def __init__(self, settings: DryRunSettings) -> None:
        self._settings = settings
        self._verdicts = Verdicts(settings)
        self._recorder = None if settings.launches is None else Recorder(settings.launches, self._note_unlisted)
        self._binary_launches: set[Launched] = set()
        self.stock_tuners = StockTuners(self._verdicts, self._list_tuned)

    def defined(self, function: Any) -> None:
        module = function.fn.__module__ or ""
        if module.partition(".")[0] in ("triton", "torch") or module.startswith("tritoncompat._"):
            return
        self._verdicts.functions.append(function)
        reads, returns = list(function.fn.__code__.co_names), triton_driver.returns_a_value(function)
        file, line = triton_driver.place_of(function)
        is_installed = _is_installed(os.path.dirname(file))
        self._verdicts.write(Defined(function.__name__, file, line, reads, returns, is_installed))

    def launched(self, function: Kernel, arguments: LaunchArgs, grid: object, *, loads: bool) -> None:
        tuner_call = stock_tuners.call_around(function)
        is_listed = tuner_call is not None and (bool(tuner_call.timed) or kernels.is_compilable(tuner_call.tuner.fn))
        if self._recorder is not None and not is_listed:
            self._recorder.record(function, arguments.args, {**arguments.kwargs, "grid": grid, "warmup": not loads})
        if loads:
            _before_launch(arguments)
        if tuner_call is None:
            self._consider_plain(function, arguments, grid, loads=loads)
        else:
            self.stock_tuners.launched(tuner_call, function, arguments, grid)

    def loaded(self, function: Kernel, arguments: LaunchArgs) -> None:
        """Report on a kernel that the program loads by hand, perhaps after a `warmup` with types for tensors."""
        self._consider_plain(function, arguments, LOAD_ONLY, loads=True)

    def _consider_plain(self, function: Kernel, arguments: LaunchArgs, grid: object, *, loads: bool) -> None:
        launch = specs.plain(function, arguments, self._settings.target)
        describe = functools.partial(verdicts.describe, function, arguments, launch.configs[0], 1, is_tuned=False)
        call = Call(launch, grid, self._settings, loads=loads)
        self._verdicts.consider(ConfigSelector(launch), "rescued" if self._settings.as_run else "plain", call, describe)

    def launched_binary(self, launch: BinaryLaunch) -> None:
        """Give a launch of a `CompiledKernel` to Triton's launcher, and hold it to the driver's rules.

        What it breaks is raised at once. Its record says that this was caught, which the command takes back if not.
        """
        blank = Launched(launch.name, *launch.place, stops.caller(), "ok", 1, 1)
        try:
            self._hold_to_rules(launch)
        except Exception as error:
            failure = replace(blank, status="error", fit=0, error=summary(error), error_at=blank.called_from)
            self._write_once(replace(failure, caught=True))
            raise stops.raised_for(error, blank)  # noqa: B904  # it is the same error
        if not launch.is_reported:
            self._write_once(blank)
        _before_launch(LaunchArgs(launch.args, {}))

    def missed_binary(self, reason: str) -> None:
        stops.note_unseen("launcher", reason)

    def _hold_to_rules(self, launch: BinaryLaunch) -> None:
        target = self._settings.target
        counts = launch_rules.grid_of(launch.grid, {})
        if isinstance(counts, launch_rules.Refusal):
            raise counts.error
        try:
            launch.through_tritons_launcher()
        except UnsupportedError as reason:
            self.missed_binary(str(reason))
        refusal = launch_rules.of_grid(counts, launch.options, target)
        refusal = refusal or launch_rules.of_pointers({"args": launch.args}, target, is_reachable)
        if refusal is None and (size := launch.options.get("global_scratch_size")):
            refusal = launch_rules.of_scratch(size, is_reachable)
        if refusal is not None:
            raise refusal.error

    # Our tuner. With --as-run, Triton's tuners come here too, since `run` puts ours in their place.

    def run(self, tuner: Any, args: Sequence[Any], kwargs: Arguments, real: Callable[[], Any]) -> Any:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        try:
            launch = offers.launch_spec(tuner, args, kwargs, self._settings.target)
        finally:
            tuner.nargs = None
        if not kernels.is_compilable(tuner.fn):  # what lies below it is reported, with the first config
            tuner.best_config = launch.configs[0]
            return tuner.fn.run(*args, **kwargs, **launch.configs[0].all_kwargs())
        self._list_tuned(tuner, args, kwargs)
        selector = ConfigSelector(launch, options_of(tuner))
        call = Call(launch, kwargs.get("grid"), self._settings, loads=not kwargs.get("warmup"))
        if call.loads:
            _before_launch(launch.arguments)
        count = len(launch.configs)
        describe = functools.partial(
            verdicts.describe, tuner.fn, launch.arguments, launch.configs[0], count, is_tuned=True
        )
        self._verdicts.consider(selector, "ours", call, describe)
        tuner.best_config = winner = _first_that_fits(selector)
        return triton_driver.Unbuilt(tuner.fn, lambda: launch.arguments.adding(winner.all_kwargs()))

    def bench(
        self, tuner: Any, args: Sequence[Any], kwargs: Arguments, config: ConfigLike, real: Callable[[], Timing]
    ) -> Timing:
        """Answer a tuner with a `run` of its own, which then launches the first config that fits."""
        launch = LaunchSpec(tuner.fn, LaunchArgs.of_run(args, kwargs), [config], self._settings.target)
        selector = ConfigSelector(launch)
        with self._verdicts.in_bundles_cache():
            (candidate,) = selector.assess([config], "resources" if self._settings.cache is None else "cache")
        return [1.0 if candidate.verdict.fits or selector.binder is None else math.inf] * 3

    def _list_tuned(self, tuner: Any, args: Sequence[Any], kwargs: Arguments) -> None:
        if self._recorder is not None and kernels.is_compilable(tuner.fn):
            self._recorder.record(tuner, args, kwargs)

    def _note_unlisted(self, message: str) -> None:
        self._verdicts.write(records.Unlisted(message))

    def _write_once(self, record: Launched) -> None:
        if record not in self._binary_launches:
            self._binary_launches.add(record)
            self._verdicts.write(record)


def _before_launch(arguments: LaunchArgs) -> None:
    """Any tensor of a launch may be one that the kernel would have written."""
    if "torch" in sys.modules:
        from tritoncompat._tools.check.fake_gpu import devices, marks

        marks.put([arguments.args, arguments.kwargs], "made_up")
        devices.note_launch()


@functools.cache
def _is_installed(folder: str) -> bool:
    """Say whether a folder lies in one that a package installer fills."""
    parent = os.path.dirname(folder)
    if folder in map(os.path.abspath, sys.path) and glob.glob("*.dist-info", root_dir=folder):
        return True
    return parent != folder and _is_installed(parent)


def _first_that_fits(selector: ConfigSelector) -> ConfigLike:
    """Return the simulated winner. It is worked out only if the program reads it."""
    configs = selector.launch.configs

    def choose() -> ConfigLike:
        return next((each for each in configs if selector.assess([each], "resources")[0].verdict.fits), configs[0])

    return configs[0] if len(configs) == 1 else stock.lazy_config(choose)
