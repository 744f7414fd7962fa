"""In the program of a check: judge a `triton.autotune` by running Triton's own tuner.

Its pruners, hooks and heuristics run as they would on a GPU. Each launch that it times is compiled at once, and raises
what a real one would. So it is Triton that decides which errors a tune survives.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from tritoncompat._autotune import offers
from tritoncompat._base.messages import summary
from tritoncompat._prune import specs
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._tools.check.fake_gpu import timer
from tritoncompat._tools.check.fake_gpu.triton_driver import Unbuilt
from tritoncompat._tools.check.in_program import launch_reports, stops, under_run, verdicts
from tritoncompat._tools.check.in_program.calls import Call
from tritoncompat._tools.check.in_program.launch_reports import LaunchReport
from tritoncompat._tools.check.in_program.verdicts import Verdicts
from tritoncompat._tools.check.records import Launched
from tritoncompat._triton import kernels
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec, is_one_of
from tritoncompat._triton.protocols import Arguments, ConfigLike, Kernel, Timing
from tritoncompat._triton.results import Goal
from tritoncompat._triton.tuner import stock

T = TypeVar("T")


@dataclass(frozen=True)
class _Trial:
    """A launch that a tuner has made with `config`, as it arrived at the jitted function."""

    config: ConfigLike
    launch: LaunchSpec
    report: LaunchReport


@dataclass
class _TunerCall:
    """One call of a tuner, with all tuners below it. `timed` is the config that is being timed."""

    tuner: Any
    args: Sequence[Any]
    kwargs: Arguments
    timed: ConfigLike | None = None
    pruned: list[ConfigLike] = field(default_factory=list)  # what the pruners have left
    measured: int = 0  # how many of those have been measured ahead
    trials: list[_Trial] = field(default_factory=list)
    is_judged: bool = False  # as a launch with no tune

    @property
    def arguments(self) -> LaunchArgs:
        return LaunchArgs.of_run(self.args, self.kwargs)

    @property
    def loads(self) -> bool:
        return not self.kwargs.get("warmup")


_current: contextvars.ContextVar[_TunerCall | None] = contextvars.ContextVar("tuner_call", default=None)


class StockTuners:
    """`on_call` is told of each call of a tuner."""

    def __init__(self, judge: Verdicts, on_call: Callable[[Any, Sequence[Any], Arguments], None]) -> None:
        self._verdicts = judge
        self._settings = judge.settings
        self._on_call = on_call
        self._reports: dict[object, LaunchReport] = {}
        self._possible_winners: dict[object, list[ConfigLike]] = {}

    # What stands around Triton's `run` and `_bench`

    def run(self, tuner: Any, args: Sequence[Any], kwargs: Arguments, real: Callable[[], Any]) -> Any:
        if call_around(tuner) is not None:
            return real()
        self._on_call(tuner, args, kwargs)
        call = _TunerCall(tuner, args, kwargs)

        def go_on() -> object:
            vars(tuner).setdefault("best_config", tuner.configs[0])
            tuner.nargs = None
            return Unbuilt(tuner.fn, lambda: call.arguments.adding(tuner.best_config.all_kwargs()))

        with timer.telling_of_pruned(tuner, call.pruned.extend):
            return self._make(call, real, go_on, reports_success=True)

    def bench(
        self, tuner: Any, args: Sequence[Any], kwargs: Arguments, config: ConfigLike, real: Callable[[], Timing]
    ) -> Timing:
        call = call_around(tuner)
        if call is None:  # a library's own `run`, whose launch of the winner is judged as a plain one
            call = _TunerCall(tuner, args, kwargs, timed=config)
            return self._make(call, real, lambda: [float("inf")] * 3, reports_success=False)
        self._measure_ahead(call)
        outer = call.timed
        call.timed = outer or config
        try:
            return real()
        finally:
            call.timed = outer

    def _make(self, call: _TunerCall, real: Callable[[], T], go_on: Callable[[], T], *, reports_success: bool) -> T:
        """Make the call. Unless this run is to raise its error, the program goes on, to show all that fails."""
        token = _current.set(call)
        try:
            result = real()
        except Exception as error:
            if call.is_judged and stops.launch_behind(error):
                raise
            blank = self._describe(call)
            self._report_error(call, error, blank)
            if self._verdicts.raises(blank):
                raise stops.raised_for(error, blank)  # noqa: B904  # it is the same error
            return go_on()
        finally:
            _current.reset(token)
        if call.trials:
            self._report_tune(call, reports_success=reports_success)
        return result

    # What stands for a launch

    def launched(self, call: _TunerCall, function: Kernel, arguments: LaunchArgs, grid: object) -> None:
        launch = specs.plain(function, arguments, self._settings.target)
        if call.timed is None and not call.trials:
            call.is_judged = True
            self._launch_known_winner(call, launch, grid)
            return
        # One config is compiled to its binary. The others are measured, which takes a fraction of the time.
        has_binary = any(trial.report.status == "ok" for trial in call.trials)
        report = self._try(launch, grid, "resources" if has_binary and call.timed else "assembly", loads=call.loads)
        config = call.timed or call.tuner.best_config
        call.trials.append(_Trial(config, launch, replace(report, candidate=replace(report.candidate, config=config))))
        if (error := report.raised_if(loads=call.loads)) is not None:
            raise error.with_traceback(None)

    def _try(self, launch: LaunchSpec, grid: object, goal: Goal, *, loads: bool) -> LaunchReport:
        rules = Call(launch, grid, self._settings, loads=loads)
        identity = goal, self._verdicts.identity(launch, "plain", rules)
        if identity not in self._reports:
            self._reports[identity] = launch_reports.for_trial(ConfigSelector(launch), goal, rules)
        return self._reports[identity]

    def _launch_known_winner(self, call: _TunerCall, launch: LaunchSpec, grid: object) -> None:
        """A GPU may have chosen any config that launched in the tune, so each of those must take this call too."""
        winner = call.tuner.best_config
        configs = self._possible_winners.get(self._key(call), []) if len(call.tuner.configs) > 1 else []
        if len(configs) > 1 and is_one_of(winner, configs):
            launch = self._with_configs(call, configs)
            grid = call.kwargs.get("grid")
        else:
            configs = [winner]

        def describe() -> Launched:
            return verdicts.describe(call.tuner.fn, call.arguments, configs[0], len(configs), is_tuned=True)

        rules = Call(launch, grid, self._settings, loads=call.loads)
        selector = ConfigSelector(launch)
        self._verdicts.consider(selector, "winner" if len(configs) > 1 else "plain", rules, describe)

    def _measure_ahead(self, call: _TunerCall) -> None:
        """Triton times one config after another. Measured at once, on all cores, they are then in the cache."""
        configs = call.pruned[call.measured :]
        call.measured = len(call.pruned)
        is_usable = len(configs) > 1 and all(hasattr(config, "all_kwargs") for config in configs)
        if is_usable and kernels.is_compilable(call.tuner.fn):
            ConfigSelector(self._with_configs(call, configs)).assess(configs, "resources")

    # Reports

    def _report_tune(self, call: _TunerCall, *, reports_success: bool) -> None:
        # A fault of the GPU or a crash of the compiler raises nothing that the tuner could survive.
        fatal = [each for each in call.trials if each.report.status == "error" and each.report.raised is None]
        if fatal or reports_success:
            self._record(call, fatal[0] if fatal else call.trials[-1], self._describe(call), raises=False)
        working = _working_configs(call)
        if reports_success and len(working) > 1 and kernels.is_compilable(call.tuner.fn):
            self._possible_winners[self._key(call)] = working
            launch = self._with_configs(call, working)
            rules = Call(launch, call.kwargs.get("grid"), self._settings, loads=call.loads)
            self._verdicts.settle(self._verdicts.identity(launch, "winner", rules))

    def _report_error(self, call: _TunerCall, error: Exception, blank: Launched) -> None:
        raises = self._verdicts.raises(blank)
        failed = next((each for each in reversed(call.trials) if _has_raised(each, error)), None)
        if failed is None:  # it comes from a pruner, a hook, a heuristic or the tuner itself
            place = stops.place_of(error) or blank.called_from
            failure = replace(blank, status="error", config="", error=summary(error), error_at=place)
            self._verdicts.write(replace(failure, caught=raises))
        else:
            self._record(call, self._with_cure(call, failed), blank, raises=raises)

    def _with_cure(self, call: _TunerCall, failed: _Trial) -> _Trial:
        """Find the config that comes closest to fitting, and the count of stages at which it would work."""
        if failed.report.refusal is not None or not kernels.is_compilable(call.tuner.fn):
            return failed
        too_big = [each.config for each in call.trials if each.report.status == "too big"]
        is_too_big = failed.report.status == "too big"
        launch = self._with_configs(call, _distinct(too_big) if is_too_big else [failed.config])
        rules = Call(launch, call.kwargs.get("grid"), self._settings, loads=call.loads)
        report = launch_reports.for_check(ConfigSelector(launch), "plain", rules)
        return replace(failed, report=report) if report.status == failed.report.status else failed

    def _record(self, call: _TunerCall, trial: _Trial, blank: Launched, *, raises: bool) -> None:
        report = replace(trial.report, fit=len(_working_configs(call)))
        has_spec = kernels.is_compilable(call.tuner.fn)
        if has_spec and report.status in ("too big", "error"):
            report = replace(report, under_run=self._with_our_tuner(call))
        launch = self._with_configs(call, [report.candidate.config]) if has_spec else trial.launch
        self._verdicts.record(launch, report, blank, loads=call.loads, raises=raises)

    def _with_our_tuner(self, call: _TunerCall) -> str:
        """Say how `run` cures a tune that fails, or return "" if our tuner would fail too."""
        configs = [config for config in call.pruned or call.tuner.configs if hasattr(config, "all_kwargs")]
        if not configs:
            return ""
        launch = self._with_configs(call, configs)
        rules = Call(launch, call.kwargs.get("grid"), self._settings, loads=call.loads)
        report = launch_reports.for_check(ConfigSelector(launch), "ours", rules)
        if report.status != "ok":
            return ""
        return under_run.runs_with(report.runs_with) if report.runs_with else under_run.BY_OUR_TUNER

    def _describe(self, call: _TunerCall) -> Launched:
        configs = _distinct([trial.config for trial in call.trials]) or list(call.tuner.configs)
        first = configs[0] if configs else stock.config_of_stages(None)
        return verdicts.describe(call.tuner.fn, call.arguments, first, max(len(configs), 1), is_tuned=True)

    def _with_configs(self, call: _TunerCall, configs: Sequence[ConfigLike]) -> LaunchSpec:
        return LaunchSpec(call.tuner.fn, call.arguments, configs, self._settings.target)

    def _key(self, call: _TunerCall) -> object:
        return id(call.tuner), offers.key_of(call.tuner, call.args, call.kwargs)


def call_around(kernel: Kernel) -> _TunerCall | None:
    """Return the call of the tuner that is launching this kernel. A hook may launch any other."""
    call = _current.get()
    is_around = call is not None and kernels.python_function(call.tuner) is kernels.python_function(kernel)
    return call if is_around else None


def _has_raised(trial: _Trial, error: Exception) -> bool:
    if trial.report.status == "too big":  # whose error is made anew for each launch
        return isinstance(error, stock.OutOfResources)
    return trial.report.raised is error


def _working_configs(call: _TunerCall) -> list[ConfigLike]:
    return _distinct([trial.config for trial in call.trials if trial.report.status == "ok"])


def _distinct(configs: Sequence[ConfigLike]) -> list[ConfigLike]:
    return list({id(config): config for config in configs}.values())
