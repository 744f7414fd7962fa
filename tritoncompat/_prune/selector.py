"""Take the configs of a `LaunchSpec` through the compile service and the policy."""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Sequence
from dataclasses import replace

from tritoncompat._base import settings
from tritoncompat._base.messages import Warnings
from tritoncompat._base.settings import TuningOptions
from tritoncompat._prune import policy, specs
from tritoncompat._prune.policy import NO_LIMITS, Assess, Candidate, Selection
from tritoncompat._prune.service import service
from tritoncompat._prune.tasks import CompileJob, Figures, one_line
from tritoncompat._shim.targets import limits
from tritoncompat._shim.tracing import concrete
from tritoncompat._triton import backends, kernels
from tritoncompat._triton.compile import disk_cache, pipeline
from tritoncompat._triton.compile.binding import Binder, CompileRequest
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec, config_label, is_optimized, with_stages
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.results import FRONT_END, TIMED_OUT, CompileResult, Goal, Resources, exceeded
from tritoncompat._triton.tuner import stock
from tritoncompat.errors import UnsupportedError

_log = logging.getLogger("tritoncompat")


class ConfigSelector:
    """Finds out which configs can complete one launch.

    `assess` asks the compiler about configs, and `select` applies the policy to them. `measured`, `compiled` and
    `first` do so for a tuner: they warn of what was left out, and raise if nothing is left.
    """

    def __init__(
        self, launch: LaunchSpec, options: TuningOptions | None = None, warnings: Warnings | None = None
    ) -> None:
        self.launch, self.options, self.warnings = launch, options or TuningOptions(), warnings or Warnings()
        self.name, self.target = kernels.name_of(launch.kernel), launch.target
        self.met_io_error = False
        # It stands for this selector in a job, which may live on as garbage, and must then not hold the tensors.
        self._token = object()

    @functools.cached_property
    def binder(self) -> Binder | None:
        """None if the kernel cannot be compiled apart from its launch. Other vendors' compilers need their driver."""
        kernel, target = self.launch.kernel, self.target
        if target is None or target.backend not in ("cuda", "hip") or not kernels.is_compilable(kernel):
            return None
        return Binder(kernel, target)

    def assess(
        self, configs: Sequence[ConfigLike], goal: Goal, *, shares_code: int = 0, until: float = math.inf
    ) -> list[Candidate]:
        """Compile configs as far as `goal`. Among the first `shares_code`, one stands for all with the same code."""
        planned = self.plan(configs, goal, shares_code=shares_code)
        jobs = [each for each in planned if isinstance(each, CompileJob)]
        results = iter(service.compile(jobs, workers=self.options.workers, until=until))
        candidates = [
            each
            if isinstance(each, Candidate)
            else Candidate(config, each.request, next(results), each.limits or NO_LIMITS)
            for config, each in zip(configs, planned, strict=True)
        ]
        for candidate in candidates:
            self.met_io_error |= candidate.result.met_io_error
            if self.binder is not None and not (verdict := candidate.verdict).fits:
                outcome = "dropped" if verdict.fits is False else "no verdict on"
                _log.info(
                    "%s on %s: %s %s: %s", self.name, self.target, outcome, config_label(verdict.config), verdict.reason
                )
        return candidates

    def plan(self, configs: Sequence[ConfigLike], goal: Goal, *, shares_code: int = 0) -> list[CompileJob | Candidate]:
        """Return each config's job for the compile service, or its candidate where there is nothing to compile."""
        if self.binder is None or self.target is None:
            reason = "a decorator or a backend that tritoncompat does not know stands between tuner and compiler"
            return [
                Candidate(config, None, CompileResult("unknown", error=UnsupportedError(reason))) for config in configs
            ]
        bounds = limits(self.target)
        if shares_code and backends.lowering_reads_stages(self.target):
            shares_code = 0
        planned: list[CompileJob | Candidate] = []
        hooked = specs.after_hooks(self.launch.arguments, configs, self.launch.kernel.arg_names)
        for index, (config, arguments) in enumerate(zip(configs, hooked, strict=True)):
            try:
                request = _bind(self.binder, config, arguments)
            except Exception as error:
                planned.append(Candidate(config, None, CompileResult("unknown", error=error), bounds))
                continue
            threads = Resources(0, 0, request.options["num_warps"] * self.target.warp_size)
            if exceeded(threads, bounds):  # some releases abort on compiling these
                planned.append(Candidate(config, request, CompileResult("measured", threads), bounds))
            else:
                has_family = index < shares_code and not pipeline.is_steered(request)
                family = (self._token, *family_of(config)) if has_family else None
                planned.append(CompileJob(request, goal, bounds, family))
        return planned

    def select(self, given: Sequence[Candidate], assess: Assess) -> Selection:
        """Apply the policy. Before it finds that nothing fits, the shortcut is held to a longer compile."""
        has_fixed_stages = "num_stages" in self.launch.arguments.kwargs
        selection = policy.select(
            given, assess, policy.Rules(self.options.stages, has_fixed_stages, self.options.fit_each)
        )
        if not selection.usable and _refutes_shortcut(selection.final):
            return self.select(assess([candidate.config for candidate in given]), assess)
        return selection

    def failure(self, selection: Selection) -> Exception:
        return policy.failure(selection, self.launch, self.options.stages)

    def measured(self, configs: Sequence[ConfigLike]) -> list[Candidate]:
        """Return the configs that fit. None is compiled to its binary."""
        assess = functools.partial(self.assess, goal="resources")
        return self._usable(assess(configs), assess)

    def compiled(
        self,
        configs: Sequence[ConfigLike],
        *,
        shares_code: bool = False,
        until: float = math.inf,
        beside: Sequence[ConfigLike] = (),
    ) -> list[Candidate]:
        """Return the configs that fit and compile. Those `beside` are compiled in the same batch, for later."""

        def assess(batch: Sequence[ConfigLike], beside: Sequence[ConfigLike] = ()) -> list[Candidate]:
            sharing = len(batch) if shares_code else 0
            return self.assess([*batch, *beside], "cache", shares_code=sharing, until=until)[: len(batch)]

        return self._usable(assess(configs, beside), assess)

    def first(self, configs: Sequence[ConfigLike]) -> Candidate:
        """Return the first config that fits, compiles and loads. No later one is compiled."""
        return self._usable(self._until_one_loads(configs), self._until_one_loads)[0]

    def launches(self, config: ConfigLike) -> bool:
        """Say whether a config fits, compiles and loads as it is."""
        return self._until_one_loads([config])[0].may_launch

    def earliest_ir(self, candidates: Sequence[Candidate]) -> list[str | None]:
        """Return each candidate's first IR, or None where it cannot be had or may not be what runs."""
        texts: dict[Candidate, str | None] = {}
        jobs: dict[Candidate, CompileJob] = {}
        for candidate in candidates:
            request = candidate.request
            if request is None or candidate.could_not_be_measured or pipeline.is_steered(request):
                continue
            if candidate.result.key:
                texts[candidate] = disk_cache.earliest_ir(request.name, candidate.result.key)
            if texts.get(candidate) is None:
                jobs[candidate] = CompileJob(replace(request, is_optimized=True), "ir")
        results = service.compile(list(jobs.values()), workers=self.options.workers)
        for candidate, result in zip(jobs, results, strict=True):
            texts[candidate] = next(iter(result.asm.values()), None)
        return [texts.get(candidate) for candidate in candidates]

    def leave_out(self, failures: Sequence[tuple[ConfigLike, Exception]]) -> None:
        """Give one warning for configs that do not compile. A `static_assert` or a resource rules one out by design."""
        lines = []
        for config, error in failures:
            line = f"{config_label(config)}: {one_line(error)}"
            _log.info("%s: left out %s", self.name, line)
            by_design = isinstance(error, stock.CompileTimeAssertionFailure | stock.OutOfResources)
            if not by_design and self.warnings.is_new(("left out", config_label(config))):
                lines.append(line)
        if lines:
            heading = f"{self.name} on {self.target}: left out {len(lines)} config(s) that failed to compile."
            self.warnings.warn("\n- ".join([heading, *lines]))

    def note_if_unmeasured(self, candidates: Sequence[Candidate]) -> None:
        """Call this once the configs are known to launch, or a mistake of the user's would be blamed on measuring."""
        if self.target is None or kernels.has_tuner(self.launch.kernel):  # the inner tuner measures
            return
        if all(candidate.result.status == "unknown" for candidate in candidates):
            self.warnings.warn(
                f"No config of {self.name} could be measured, so they are compiled one by one as triton.autotune "
                f"would, and none is dropped or lowered beforehand ({candidates[0].verdict.reason}).",
                once="unmeasured",
            )

    def _usable(self, given: Sequence[Candidate], assess: Assess) -> list[Candidate]:
        selection = self.select(given, assess)
        usable = selection.usable
        if not usable:
            slow = [candidate for candidate in selection.final if candidate.result.stage == TIMED_OUT]
            if not slow or settings.compile_timeout() is not None:
                raise self.failure(selection)
            message = f"{slow[0].result.error} No other config launches, so it is compiled again with no deadline."
            self.warnings.warn(message, once="no deadline")
            return slow[:1]
        failed = [(each.config, each.result.error) for each in selection.given if each.result.status == "failed"]
        self.leave_out([(config, error) for config, error in failed if error is not None])
        had_too_big = any(candidate.is_too_big for candidate in selection.given)
        if had_too_big and not selection.has_fit_as_given and not self.options.fit_each:
            choices = "; ".join(config_label(candidate.config) for candidate in usable)
            message = f"No config of {self.name} fits {self.target}, so stages were lowered: {choices}."
            self.warnings.warn(f"{message} Add a config that fits, or pass fit_each=True.", once="lowered")
        return usable

    def _until_one_loads(self, configs: Sequence[ConfigLike]) -> list[Candidate]:
        candidates: list[Candidate] = []
        for config in configs:
            candidates.append(_loaded(self.assess([config], "cache")[0]))
            if candidates[-1].may_launch:
                break
        return candidates + [Candidate(config, None, CompileResult("late")) for config in configs[len(candidates) :]]


def family_of(config: ConfigLike) -> tuple[str, int]:
    """Return a value that is equal for configs that differ at most in their stages."""
    return repr(with_stages(config, 1).all_kwargs()), id(config.pre_hook)


def _bind(binder: Binder, config: ConfigLike, arguments: LaunchArgs | Exception) -> CompileRequest:
    """Heuristics are the user's code, so this runs in the caller's process and thread."""
    if isinstance(arguments, Exception):
        raise arguments
    if conflicts := sorted(arguments.kwargs.keys() & config.kwargs.keys()):
        raise ValueError(f"The launch and the config both set {', '.join(conflicts)}. Remove one of the two.")
    request = binder.bind(arguments.adding(config.all_kwargs()), concrete)
    return replace(request, is_optimized=is_optimized(config))


def _loaded(candidate: Candidate) -> Candidate:
    """Load a candidate on the GPU. What would otherwise be left for its launch to tell counts as a failure."""
    result = candidate.result
    if candidate.may_launch and candidate.request is not None and result.status == "compiled":
        try:
            disk_cache.load(candidate.request)
        except stock.OutOfResources as error:
            result = CompileResult("failed", error=error, stage="load")
    elif result.status == "unknown" and not candidate.could_not_be_measured:
        result = replace(result, status="failed", stage=FRONT_END)
    return replace(candidate, result=result)


def _refutes_shortcut(candidates: Sequence[Candidate]) -> bool:
    """Say whether a longer compile of the config that came closest shows the shortcut wrong."""
    dropped = [each for each in candidates if each.is_too_big and each.result.status == "measured" and each.result.code]
    closest = min(dropped, key=lambda candidate: candidate.excess, default=None)
    if closest is None or closest.request is None or not (figures := Figures(closest.request.target)).trusts_shortcut:
        return False
    (exact,) = service.compile([CompileJob(closest.request, "resources", may_estimate=False)])
    if exact.resources is not None:
        figures.check(closest.request.name, replace(exact, estimate=closest.result.resources))
    return figures.is_shortcut_refuted()
