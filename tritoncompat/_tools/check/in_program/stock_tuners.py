"""Judge a `triton.autotune` by running Triton's own tuner.

Its pruners, hooks and heuristics run as they would on a GPU. Each launch that it times is compiled at once, and raises
what a real one would. So it is Triton that decides which errors a tune survives.
"""

from __future__ import annotations

import contextvars
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from tritoncompat._autotune import offers
from tritoncompat._base.messages import summary
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._tools.check.fake_gpu import timer
from tritoncompat._tools.check.fake_gpu.timer import TunerCall
from tritoncompat._tools.check.fake_gpu.triton_driver import Unbuilt
from tritoncompat._tools.check.in_program import launch_reports, stops, under_run, verdicts
from tritoncompat._tools.check.in_program.calls import Call
from tritoncompat._tools.check.in_program.launch_reports import LaunchReport
from tritoncompat._tools.check.in_program.memory.reports import MemoryReports
from tritoncompat._tools.check.in_program.verdicts import Verdicts
from tritoncompat._tools.check.records import Launched
from tritoncompat._triton import kernels
from tritoncompat._triton.launches import Launch, is_one_of
from tritoncompat._triton.protocols import ConfigLike, Kernel, Timing
from tritoncompat._triton.results import Goal
from tritoncompat._triton.tuner import stock

T = TypeVar("T")


@dataclass(frozen=True)
class _Trial:
    """A launch that a tuner has made with `config`, as it arrived at the jitted function."""

    config: ConfigLike
    call: Call
    report: LaunchReport


@dataclass
class RunningCall(TunerCall):
    """A call of a tuner that is under way, with all tuners below it."""

    timed: ConfigLike | None = None
    """The config that is being timed."""
    pruned: list[ConfigLike] = field(default_factory=list)
    """The configs that the pruners have left."""
    measured: int = 0
    """How many of those have been measured ahead."""
    trials: list[_Trial] = field(default_factory=list)
    has_known_winner: bool = False
    """Whether the tuner has launched with no tune, which is judged like a plain launch."""


_current: contextvars.ContextVar[RunningCall | None] = contextvars.ContextVar("tuner_call", default=None)


class StockTuners:
    """Stands around the `run` and `_bench` of Triton's tuner. `on_call` is told of each call that can be listed."""

    def __init__(self, judge: Verdicts, memory: MemoryReports, on_call: Callable[[Launch], None]) -> None:
        self._verdicts = judge
        self._memory = memory
        self._settings = judge.settings
        self._on_call = on_call
        self._reports: dict[object, LaunchReport] = {}
        self._possible_winners: dict[object, list[ConfigLike]] = {}

    def run(self, call: TunerCall, real: Callable[[], object]) -> object:
        tuner = call.tuner
        if call_around(tuner) is not None:  # a tuner below another
            return real()
        if kernels.is_compilable(tuner.fn):
            self._on_call(call.of_tuner)
        running = RunningCall(tuner, call.args, call.kwargs)

        def go_on() -> object:
            """Leave the tuner as after a tune that has worked."""
            vars(tuner).setdefault("best_config", tuner.configs[0])
            tuner.nargs = None
            return Unbuilt(tuner.fn, lambda: call.of_kernel.arguments.adding(tuner.best_config.all_kwargs()))

        with timer.telling_of_pruned(tuner, running.pruned.extend):
            return self._make(running, real, go_on, reports_success=True)

    def bench(self, call: TunerCall, config: ConfigLike, real: Callable[[], Timing]) -> Timing:
        running = call_around(call.tuner)
        if running is None:  # a library's own `run`, whose launch of the winner is judged as a plain one
            alone = RunningCall(call.tuner, call.args, call.kwargs, timed=config)
            return self._make(alone, real, lambda: [math.inf] * 3, reports_success=False)
        self._measure_ahead(running)
        outer = running.timed
        running.timed = outer or config
        try:
            return real()
        finally:
            running.timed = outer

    def launched(self, running: RunningCall, launch: Launch) -> None:
        """Stand for a launch that the tuner makes, and raise what that would."""
        call = Call(verdicts.plain(launch, self._settings.target), self._settings)
        if running.timed is None:  # the winner's launch stands for all configs
            self._memory.consider(call, functools.partial(self._describe, running))
        if running.timed is None and not running.trials:
            running.has_known_winner = True
            self._launch_known_winner(running, call)
            return
        # One config is compiled to its binary. The others are measured, which takes a fraction of the time.
        has_binary = any(trial.report.status == "ok" for trial in running.trials)
        report = self._try(call, "resources" if has_binary and running.timed else "assembly")
        config = running.timed or running.tuner.best_config
        running.trials.append(_Trial(config, call, replace(report, candidate=replace(report.candidate, config=config))))
        if (error := report.raised_if(loads=call.loads)) is not None:
            raise error.with_traceback(None)

    def _make(self, running: RunningCall, real: Callable[[], T], go_on: Callable[[], T], *, reports_success: bool) -> T:
        """Make the call. Unless this run is to raise its error, the program goes on, to show all that fails."""
        token = _current.set(running)
        try:
            result = real()
        except Exception as error:
            if running.has_known_winner and stops.launch_behind(error):  # it has its record, and is to be raised
                raise
            blank = self._describe(running)
            self._report_error(running, error, blank)
            if self._verdicts.raises(blank):
                raise stops.raised_for(error, blank)  # noqa: B904  # it is the same error
            return go_on()
        finally:
            _current.reset(token)
        if running.trials:
            self._report_tune(running, reports_success=reports_success)
        return result

    def _try(self, call: Call, goal: Goal) -> LaunchReport:
        identity = (goal, self._verdicts.identity("plain", call))
        if identity not in self._reports:
            self._reports[identity] = launch_reports.for_trial(ConfigSelector(call.launch), goal, call)
        return self._reports[identity]

    def _launch_known_winner(self, running: RunningCall, call: Call) -> None:
        """Judge a call whose key is tuned. On a GPU, any config that launched in the tune may have won."""
        winner = running.tuner.best_config
        configs = self._possible_winners.get(_key(running), []) if len(running.tuner.configs) > 1 else []
        if len(configs) > 1 and is_one_of(winner, configs):
            call = self._with_configs(running, configs)
        else:
            configs = [winner]
        describe = functools.partial(verdicts.describe, running.of_kernel, configs, is_tuned=True)
        self._verdicts.consider(ConfigSelector(call.launch), "winner" if len(configs) > 1 else "plain", call, describe)

    def _measure_ahead(self, running: RunningCall) -> None:
        """Measure all configs at once, on all cores. Triton then times one after another, and each is in the cache."""
        configs = running.pruned[running.measured :]
        running.measured = len(running.pruned)
        if len(configs) > 1 and _can_be_compiled(running, configs):
            launch = running.of_kernel.with_configs(configs, self._settings.target)
            ConfigSelector(launch).assess(configs, "resources")

    # Reports

    def _report_tune(self, running: RunningCall, *, reports_success: bool) -> None:
        # A fault of the GPU or a crash of the compiler raises nothing that the tuner could survive.
        fatal = [trial for trial in running.trials if trial.report.status == "error" and trial.report.raised is None]
        if fatal or reports_success:
            self._record(running, fatal[0] if fatal else running.trials[-1], self._describe(running), raises=False)
        working = _working_configs(running)
        if reports_success and len(working) > 1 and kernels.is_compilable(running.tuner.fn):
            self._possible_winners[_key(running)] = working
            self._verdicts.settle(self._verdicts.identity("winner", self._with_configs(running, working)))

    def _report_error(self, running: RunningCall, error: Exception, blank: Launched) -> None:
        raises = self._verdicts.raises(blank)
        failed = next((trial for trial in reversed(running.trials) if _has_raised(trial, error)), None)
        if failed is None:  # it comes from a pruner, a hook, a heuristic or the tuner itself
            place = stops.place_of(error) or blank.called_from
            failure = replace(blank, status="error", config="", error=summary(error), error_at=place)
            self._verdicts.write(replace(failure, caught=raises))
        else:
            self._record(running, self._with_cure(running, failed), blank, raises=raises)

    def _with_cure(self, running: RunningCall, failed: _Trial) -> _Trial:
        """Find the config that comes closest to fitting, and the count of stages at which it would work."""
        if failed.report.refusal is not None or not kernels.is_compilable(running.tuner.fn):
            return failed
        configs = [failed.config]
        if failed.report.status == "too big":
            configs = _distinct([trial.config for trial in running.trials if trial.report.status == "too big"])
        call = self._with_configs(running, configs)
        report = launch_reports.for_check(ConfigSelector(call.launch), "plain", call)
        return replace(failed, report=report) if report.status == failed.report.status else failed

    def _record(self, running: RunningCall, trial: _Trial, blank: Launched, *, raises: bool) -> None:
        report = replace(trial.report, fit=len(_working_configs(running)))
        if report.status in ("too big", "error"):
            report = replace(report, under_run=self._with_our_tuner(running))
        call = trial.call
        if kernels.is_compilable(running.tuner.fn):
            call = self._with_configs(running, [report.candidate.config])
        self._verdicts.record(call, report, blank, raises=raises)

    def _with_our_tuner(self, running: RunningCall) -> str:
        """Say how `run` cures a tune that fails, or return "" if our tuner would fail too."""
        configs = running.pruned or running.tuner.configs
        if not _can_be_compiled(running, configs):
            return ""
        call = self._with_configs(running, configs)
        report = launch_reports.for_check(ConfigSelector(call.launch), "ours", call)
        if report.status != "ok":
            return ""
        return under_run.runs_with(report.runs_with) if report.runs_with else under_run.BY_OUR_TUNER

    def _describe(self, running: RunningCall) -> Launched:
        tried = _distinct([trial.config for trial in running.trials])
        configs = tried or list(running.tuner.configs) or [stock.config_of_stages(None)]
        return verdicts.describe(running.of_kernel, configs, is_tuned=True)

    def _with_configs(self, running: RunningCall, configs: Sequence[ConfigLike]) -> Call:
        return Call(running.of_kernel.with_configs(configs, self._settings.target), self._settings)


def call_around(kernel: Kernel) -> RunningCall | None:
    """Return the call of the tuner that is launching this kernel. A tuner's hook may launch any other kernel."""
    running = _current.get()
    if running is None or kernels.python_function(running.tuner) is not kernels.python_function(kernel):
        return None
    return running


def _key(running: RunningCall) -> object:
    """Return what stands for the tuner and the key under which it keeps this call's winner."""
    return id(running.tuner), offers.key_of(running.tuner, running.args, running.kwargs)


def _can_be_compiled(running: RunningCall, configs: Sequence[ConfigLike]) -> bool:
    """Say whether each config completes the call by itself. A user's pruner may return anything."""
    are_configs = bool(configs) and all(hasattr(config, "all_kwargs") for config in configs)
    return are_configs and kernels.is_compilable(running.tuner.fn)


def _has_raised(trial: _Trial, error: Exception) -> bool:
    if trial.report.status == "too big":  # whose error is made anew for each launch
        return isinstance(error, stock.OutOfResources)
    return trial.report.raised is error


def _working_configs(running: RunningCall) -> list[ConfigLike]:
    return _distinct([trial.config for trial in running.trials if trial.report.status == "ok"])


def _distinct(configs: Sequence[ConfigLike]) -> list[ConfigLike]:
    return list({id(config): config for config in configs}.values())
