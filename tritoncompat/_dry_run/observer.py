"""In the program of a dry run: capture each new launch, and have a fork report on it while the program goes on."""

from __future__ import annotations

import contextlib
import functools
import glob
import math
import os
import sys
import tempfile
import traceback
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tritoncompat._autotune import offers
from tritoncompat._autotune.tuner import Tuner
from tritoncompat._capture import cases, entries, specs
from tritoncompat._capture.recorder import Recorder
from tritoncompat._dry_run import launch_reports, records, stops
from tritoncompat._dry_run.calls import LOAD_ONLY, Call, is_reachable
from tritoncompat._dry_run.launch_reports import Launcher, LaunchReport
from tritoncompat._dry_run.records import Defined, Launched
from tritoncompat._dry_run.settings import TEMPORARY, DryRunSettings
from tritoncompat._model import settings as variables
from tritoncompat._model.cases import Case
from tritoncompat._model.launches import LaunchArgs, LaunchSpec
from tritoncompat._model.protocols import Arguments, ConfigLike, Kernel, Timing
from tritoncompat._process import cores
from tritoncompat._process.background import Reporters
from tritoncompat._select.selector import ConfigSelector
from tritoncompat._triton import kernels, knobs, launch_rules, simulated
from tritoncompat._triton.compile.binding import Binder
from tritoncompat._triton.tuner import stock
from tritoncompat.errors import summary


class Observer:
    """Is told of every kernel and launch of the program, in place of Triton's launch path."""

    def __init__(self, settings: DryRunSettings) -> None:
        self._settings = settings
        self._functions: list[Any] = []
        self._binders: dict[int, tuple[Kernel, Binder]] = {}
        self._settled: set[object] = set()
        self._reporters = Reporters(settings.pipe, variables.workers(None) or cores.available())
        self._recorder = None if settings.launches is None else Recorder(settings.launches, self._note_unlisted)

    def defined(self, function: Any) -> None:
        module = function.fn.__module__ or ""
        if module.partition(".")[0] in ("triton", "torch") or module.startswith("tritoncompat._"):
            return
        self._functions.append(function)
        reads, returns = list(function.fn.__code__.co_names), simulated.returns_a_value(function)
        file, line = simulated.place_of(function)
        self._write(Defined(function.__name__, file, line, reads, returns, _is_installed(os.path.dirname(file))))

    def launched(self, function: Kernel, arguments: LaunchArgs, grid: object, *, loads: bool) -> None:
        if self._recorder is not None:
            self._recorder.record(function, arguments.args, {**arguments.kwargs, "grid": grid, "warmup": not loads})
        selector = ConfigSelector(specs.plain(function, arguments, self._settings.target))
        self._consider(selector, arguments, "plain", grid, loads=loads)

    def loaded(self, function: Kernel, arguments: LaunchArgs) -> None:
        """Report on a kernel that the program loads by hand, perhaps after a `warmup` with types for tensors."""
        selector = ConfigSelector(specs.plain(function, arguments, self._settings.target))
        self._consider(selector, arguments, "plain", LOAD_ONLY, loads=True)

    def launched_binary(self, grid: object, args: Sequence[object], options: Arguments) -> None:
        """Hold a launch of a `CompiledKernel` to the launcher's rules. What it breaks is raised at once."""
        target, counts = self._settings.target, launch_rules.grid_of(grid, {})
        refusal = counts if isinstance(counts, launch_rules.Refusal) else launch_rules.of_grid(counts, options, target)
        refusal = refusal or launch_rules.of_pointers({"args": tuple(args)}, target, is_reachable)
        if refusal is None and (size := options.get("global_scratch_size")):
            refusal = launch_rules.of_scratch(size, is_reachable)
        if refusal is not None:
            raise refusal.error
        _mark_as_made_up(LaunchArgs(tuple(args), {}))

    def tuned(self, tuner: Any, args: Sequence[Any], kwargs: Arguments) -> Any:
        launch = self._launch_spec(tuner, args, kwargs)
        if not kernels.is_compilable(tuner.fn):  # what lies below it is reported, with the first config
            tuner.best_config = launch.configs[0]
            return tuner.fn.run(*args, **kwargs, **launch.configs[0].all_kwargs())
        if self._recorder is not None:
            self._recorder.record(tuner, args, kwargs)
        selector = ConfigSelector(launch, offers.options_of(tuner))
        launcher: Launcher = "ours" if isinstance(tuner, Tuner) else "stock"
        self._consider(selector, launch.arguments, launcher, kwargs.get("grid"), loads=not kwargs.get("warmup"))
        tuner.best_config = winner = _first_that_fits(selector)
        return simulated.unbuilt(tuner.fn, lambda: launch.arguments.adding(winner.all_kwargs()), self)

    def timed(self, tuner: Any, config: ConfigLike, arguments: LaunchArgs) -> Timing:
        """Answer a tuner with a `run` of its own, which then launches the first config that fits."""
        selector = ConfigSelector(LaunchSpec(tuner.fn, arguments, [config], self._settings.target))
        with self._in_bundles_cache():
            (candidate,) = selector.assess([config], "resources" if self._settings.cache is None else "cache")
        return [1.0 if candidate.verdict.fits or selector.binder is None else math.inf] * 3

    def _launch_spec(self, tuner: Any, args: Sequence[Any], kwargs: Arguments) -> LaunchSpec:
        """Triton's own tuner takes its configs as they are written."""
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        try:
            if isinstance(tuner, Tuner):
                return offers.launch_spec(tuner, args, kwargs, self._settings.target)
            configs = list(tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs)
        finally:
            tuner.nargs = None
        if not configs:
            raise stock.NoConfigsError(f"The pruner of {kernels.name_of(tuner)} returned no configs.")
        return LaunchSpec(tuner.fn, LaunchArgs.of_run(args, kwargs), configs, self._settings.target)

    def _consider(
        self, selector: ConfigSelector, as_written: LaunchArgs, launcher: Launcher, grid: object, *, loads: bool
    ) -> None:
        launch = selector.launch
        call = Call(launch, grid, self._settings, loads=loads)
        if loads:
            _mark_as_made_up(launch.arguments)
        identity = (launcher, call.kind, self._specializations(launch), call.is_refused and stops.caller())
        if identity in self._settled:
            return
        place, count = simulated.place_of(kernels.function_of(launch.kernel)), len(launch.configs)
        words = entries.in_words(launch.kernel, as_written, launch.configs[0])
        blank = Launched(selector.name, *place, stops.caller(), "unknown", count, 0, arguments=words)
        report = functools.partial(self._report, selector, launcher, call, blank)
        if blank.kernel_place not in self._settings.raising:
            self._settled.add(identity)
            self._write(records.Pending(blank.name))
            self._reporters.start(functools.partial(self._report_in_fork, report, blank.name))
            return
        raises = blank.launch_place not in self._settings.uncaught
        if (error := report(raises=raises)) is None:
            self._settled.add(identity)
        elif raises:
            vars(error)[stops.RAISED_FOR] = blank.launch_place
            raise error

    def _specializations(self, launch: LaunchSpec) -> object:
        """Return a value that is equal for launches that would compile the same kernels."""
        kernel = launch.kernel
        if id(kernel) not in self._binders:
            self._binders[id(kernel)] = kernel, Binder(kernel, self._settings.target)
        binder = self._binders[id(kernel)][1]
        try:
            each = [binder.specialization(launch.arguments.adding(config.all_kwargs())) for config in launch.configs]
        except Exception as error:  # the report meets it again
            return id(kernel), summary(error)
        return id(kernel), *each

    def _report_in_fork(self, report: functools.partial[Exception | None], name: str) -> None:
        self._write(records.Reporter(os.getsid(0)))
        tempfile.tempdir = os.path.join(self._settings.folder, TEMPORARY)  # which is removed, also if this is killed
        if "torch" in sys.modules:
            from tritoncompat._torch.simulated import cuda

            cuda.in_fork()
        report(raises=False)
        self._write(records.Settled(name))

    def _report(
        self, selector: ConfigSelector, launcher: Launcher, call: Call, blank: Launched, *, raises: bool
    ) -> Exception | None:
        """Write a launch's record, and return the error that a real launch would raise."""
        try:
            report = self._compile(selector, launcher, call)
        except Exception as error:
            traceback.print_exc()
            self._write(replace(blank, status="error", error=summary(error), error_at=blank.kernel_place))
            return None
        case = Case(blank.name, blank.file, blank.line, blank.arguments, str(self._settings.target))
        # Where a launch leaves its stages open, each release has its own default.
        is_open = launcher == "plain" and "num_stages=" not in blank.arguments
        cases.leave_launch(case, selector.launch, stock.config_of_stages(None) if is_open else report.candidate.config)
        error_at = None if report.error is None else blank.called_from if report.refusal else blank.kernel_place
        if report.error is not None and (place := simulated.place_of_error(report.error, self._functions)):
            error_at = "{}:{}".format(*place)
        # A kernel that is only warmed up is not loaded, so its size does not matter yet.
        is_unloaded = report.status == "too big" and not call.loads
        raised = None if is_unloaded else report.raised
        caught = is_unloaded or (raises and raised is not None)
        self._write(replace(report.as_record(blank, error_at), caught=caught, loaded=call.loads))
        return raised

    def _compile(self, selector: ConfigSelector, launcher: Launcher, call: Call) -> LaunchReport:
        if self._settings.cache is None:
            return launch_reports.for_check(selector, launcher, call)
        with self._in_bundles_cache():
            report, facts = launch_reports.for_bundle(selector, launcher, call)
        self._write(facts)
        return report

    def _in_bundles_cache(self) -> contextlib.AbstractContextManager[None]:
        """The program may have chosen a cache of its own."""
        return contextlib.nullcontext() if self._settings.cache is None else knobs.cache_in(self._settings.cache)

    def _note_unlisted(self, message: str) -> None:
        self._write(records.Unlisted(message))

    def _write(self, record: records.Record) -> None:
        records.write(self._settings.records, record)


def _mark_as_made_up(arguments: LaunchArgs) -> None:
    """Any tensor of a launch may be one that the kernel would have written."""
    if "torch" in sys.modules:
        from tritoncompat._torch.simulated import marks

        marks.put([arguments.args, arguments.kwargs], "made_up")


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
