"""From a tuner's configs to those that can launch, for one launch on the current GPU."""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Sequence
from dataclasses import replace

from tritoncompat._autotune.options import Options
from tritoncompat._capture.configs import Adapter
from tritoncompat._compile import jobs
from tritoncompat._compile.service import Compiler
from tritoncompat._model import settings
from tritoncompat._model.compiles import FRONT_END, SHARED_MEMORY, CompileResult
from tritoncompat._model.configs import label
from tritoncompat._model.launches import LaunchArgs
from tritoncompat._model.protocols import Arguments, ConfigLike, Kernel, Pruner
from tritoncompat._model.results import Verdict
from tritoncompat._probes.targets import resolve
from tritoncompat._select import policy as lowering
from tritoncompat._select.candidates import Candidate, Judge
from tritoncompat._select.policy import Assess
from tritoncompat._triton.compile import binding, stored
from tritoncompat._triton.tuner import stock
from tritoncompat.errors import warn

_log = logging.getLogger("tritoncompat")


class Warnings:
    """The warnings of one tuner, each given once."""

    def __init__(self) -> None:
        self._given: set[object] = set()

    def is_new(self, topic: object) -> bool:
        new = topic not in self._given
        self._given.add(topic)
        return new

    def warn(self, message: str, once: object = None) -> None:
        if once is None or self.is_new(once):
            warn(message)


class ConfigSelector:
    def __init__(self, kernel: Kernel, call: LaunchArgs, options: Options, notices: Warnings) -> None:
        self.kernel, self.call, self.options, self.notices = kernel, call, options, notices
        self.name = binding.name_of(kernel)
        self.target = None if binding.is_interpreted(kernel) else resolve(None)
        sets_stages = "num_stages" not in call.kwargs and not binding.has_tuner(kernel)
        self.adapt = Adapter(kernel.arg_names, self.target, sets_stages=sets_stages)
        self.given_to_pruner: Sequence[ConfigLike] = ()

    @functools.cached_property
    def judge(self) -> Judge | None:
        """None if the kernel cannot be compiled apart from its launch. Other vendors' compilers need their driver."""
        if self.target is None or self.target.backend not in ("cuda", "hip") or not binding.is_compilable(self.kernel):
            return None
        return Judge(Compiler(self.kernel, self.target, settings.workers(self.options.workers)), self.call)

    def offered(
        self, configs: Sequence[ConfigLike], pruner: Pruner | None, named: Arguments, kwargs: Arguments
    ) -> list[ConfigLike]:
        """What the user's pruner leaves, ready for the target."""
        if pruner:
            staged = [self.adapt.with_default_stages(config) for config in configs]
            unchanged = all(config is original for config, original in zip(staged, configs, strict=True))
            self.given_to_pruner = staged
            configs = list(pruner(configs if unchanged else staged, named, **kwargs) or ())
            if not configs:
                raise stock.NoConfigsError(
                    f"The early_config_prune of {self.name} returned no configs. It should return at least one config."
                )
        return [self.adapt(config) for config in configs]

    def measured(self, configs: Sequence[ConfigLike]) -> list[Candidate]:
        """The configs that fit. None is compiled."""
        return self._unjudged(configs) if self.judge is None else self._sift(configs, self.judge, self.judge.measure)

    def compiled(
        self,
        configs: Sequence[ConfigLike],
        *,
        twins: bool = False,
        until: float = math.inf,
        beside: Sequence[ConfigLike] = (),
    ) -> list[Candidate]:
        """The configs that fit and compile. The keywords are those of `Judge.build`."""
        if self.judge is None:
            return self._unjudged(configs)
        build = functools.partial(self.judge.build, twins=twins, until=until, beside=beside)
        return self._sift(configs, self.judge, build)

    def launches(self, config: ConfigLike) -> bool:
        """Whether a config fits, compiles and loads as it is."""
        return self.judge is None or _until_one_loads(self.judge, [config])[0].may_launch

    def first(self, configs: Sequence[ConfigLike]) -> Candidate:
        """The first config that fits, compiles and loads. No later one is compiled."""
        if self.judge is None:
            return self._unjudged(configs)[0]
        return self._sift(configs, self.judge, functools.partial(_until_one_loads, self.judge))[0]

    def leave_out(self, failures: Sequence[tuple[ConfigLike, Exception]]) -> None:
        """Give one warning for configs that do not compile. A `static_assert` or a resource rules one out by design."""
        lines = []
        for config, error in failures:
            line = f"{label(config)}: {jobs.one_line(error)}"
            _log.info("%s: left out %s", self.name, line)
            by_design = isinstance(error, stock.CompileTimeAssertionFailure | stock.OutOfResources)
            if not by_design and self.notices.is_new(("left out", label(config))):
                lines.append(line)
        if lines:
            heading = f"{self.name} on {self.target}: left out {len(lines)} config(s) that failed to compile."
            self.notices.warn("\n- ".join([heading, *lines]))

    def note_if_unmeasured(self, trials: Sequence[Candidate]) -> None:
        """Call this once the configs are known to launch, or a mistake of the user's would be blamed on measuring."""
        if self.target is None or binding.has_tuner(self.kernel):  # the inner tuner measures
            return
        if all(trial.build.status == "unknown" for trial in trials):
            self.notices.warn(
                f"No config of {self.name} could be measured, so they are compiled one by one as triton.autotune "
                f"would, and none is dropped or lowered beforehand ({trials[0].verdict.reason}).",
                once="unmeasured",
            )

    def _unjudged(self, configs: Sequence[ConfigLike]) -> list[Candidate]:
        reason = "a decorator or a backend that tritoncompat does not know stands between tuner and compiler"
        return [_without_verdict(config, CompileResult("unknown"), reason) for config in configs]

    def _sift(self, configs: Sequence[ConfigLike], judge: Judge, assess: Assess) -> list[Candidate]:
        """The trials that may launch, in order. Stages are lowered if none would, or with `fit_each`."""
        first = assess(configs)
        as_given = [trial for trial in first if trial.may_launch]
        needy = [trial for trial in first if not as_given or (self.options.fit_each and trial.is_too_big)]
        final = dict(zip(needy, lowering.lowered(needy, judge, assess, self.options.stages), strict=True))
        lowered = lowering.distinct([trial for trial in final.values() if trial.may_launch], beside=as_given)
        if not as_given and not lowered:
            return self._last_resort(first, list(final.values()), judge, assess)
        failed = [(trial.config, trial.build.error) for trial in first if trial.build.status == "failed"]
        self.leave_out([(config, error) for config, error in failed if error is not None])
        if not as_given and not self.options.fit_each and any(trial.is_too_big for trial in first):
            choices = "; ".join(label(trial.config) for trial in lowered)
            message = f"No config of {self.name} fits {self.target}, so stages were lowered: {choices}."
            self.notices.warn(f"{message} Add a config that fits, or pass fit_each=True.", once="lowered")
        in_order = [final.get(trial, trial) for trial in first]
        return [trial for trial in in_order if trial in as_given or trial in lowered]

    def _last_resort(
        self, first: list[Candidate], final: list[Candidate], judge: Judge, assess: Assess
    ) -> list[Candidate]:
        """Raise the reason why nothing launches, unless that reason is a doubt or a limit of our own."""
        slow = [trial for trial in final if trial.build.stage == jobs.TIMED_OUT]
        if slow and settings.compile_timeout() is None:
            message = f"{slow[0].build.error} No other config launches, so it is compiled again with no deadline."
            self.notices.warn(message, once="no deadline")
            return slow[:1]
        if judge.refutes_shortcut(final):
            return self._sift([trial.config for trial in first], judge, assess)
        raise lowering.failure(first, final, judge, self.options.stages)


def _without_verdict(config: ConfigLike, build: CompileResult, reason: str) -> Candidate:
    return Candidate(config, None, build, Verdict(config, None, SHARED_MEMORY.name, None, None, reason))


def _until_one_loads(judge: Judge, configs: Sequence[ConfigLike]) -> list[Candidate]:
    trials: list[Candidate] = []
    for config in configs:
        (trial,) = judge.build([config])
        if trial.may_launch and trial.launch is not None and trial.build.status == "compiled":
            try:
                stored.load(trial.launch)
            except stock.OutOfResources as error:
                trial = replace(trial, build=CompileResult("failed", error=error, stage="load"))
        elif trial.build.status == "unknown" and not trial.is_beyond_us:
            trial = replace(trial, build=replace(trial.build, status="failed", stage=FRONT_END))
        trials.append(trial)
        if trial.may_launch:
            break
    return trials + [_without_verdict(config, CompileResult("late"), "not tried") for config in configs[len(trials) :]]
