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
from tritoncompat._prune import policy, pre_hooks
from tritoncompat._prune.policy import NO_LIMITS, Assess, Candidate, Selection
from tritoncompat._prune.service import service
from tritoncompat._prune.tasks import CompileJob, Figures, one_line
from tritoncompat._shim.targets import limits
from tritoncompat._shim.tracing import concrete
from tritoncompat._triton import backends, kernels
from tritoncompat._triton.compile import disk_cache
from tritoncompat._triton.compile.binding import Binder, CompileRequest
from tritoncompat._triton.launches import (
    LaunchArgs,
    LaunchSpec,
    config_label,
    is_optimized,
    skipped_optimizer,
    with_stages,
    without_optimization,
)
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.results import CRASHED, FRONT_END, TIMED_OUT, CompileResult, Goal
from tritoncompat._triton.targets import Resources, exceeded
from tritoncompat._triton.tuner import stock
from tritoncompat.errors import UnsupportedError

_log = logging.getLogger("tritoncompat")


class ConfigSelector:
    """Finds out which configs can complete one launch.

    `assess` asks the compiler about configs, and `select` applies the policy to them. `measured`, `compiled` and
    `first` do so for a tuner: they warn of what was left out, and raise if nothing is left.

    `is_traced` says that the arguments may be torch.compile's fake tensors and symbolic numbers.
    """

    def __init__(
        self,
        launch: LaunchSpec,
        options: TuningOptions | None = None,
        warnings: Warnings | None = None,
        *,
        is_traced: bool = False,
    ) -> None:
        self.launch = launch
        self.options = options or TuningOptions()
        self.warnings = warnings or Warnings()
        self.name = kernels.name_of(launch.kernel)
        self.target = launch.target
        self._is_traced = is_traced
        self.met_io_error = False
        # Only our own launch can use an unoptimised build. torch and Triton would compile the config again.
        self.may_skip_optimizer = not is_traced
        # It stands for this selector in a job, which may live on as garbage, and must then not hold the tensors.
        self._token = object()

    @functools.cached_property
    def binder(self) -> Binder | None:
        """None if the kernel cannot be compiled apart from its launch. Other vendors' compilers need their driver."""
        kernel = self.launch.kernel
        target = self.target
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
        candidates = []
        for config, each in zip(configs, planned, strict=True):
            if isinstance(each, CompileJob):
                candidates.append(Candidate(config, each.request, next(results), each.limits or NO_LIMITS))
            else:
                candidates.append(each)
        for candidate in candidates:
            self.met_io_error |= candidate.result.met_io_error
            verdict = candidate.verdict
            if self.binder is not None and not verdict.fits:
                outcome = "dropped" if verdict.fits is False else "no verdict on"
                label = config_label(verdict.config)
                _log.info("%s on %s: %s %s: %s", self.name, self.target, outcome, label, verdict.reason)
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
            shares_code = 0  # the same IR may still give different binaries
        planned: list[CompileJob | Candidate] = []
        for index, (config, arguments) in enumerate(zip(configs, self._arguments_for(configs), strict=True)):
            try:
                request = _bind(self.binder, config, arguments, is_traced=self._is_traced)
            except Exception as error:
                planned.append(Candidate(config, None, CompileResult("unknown", error=error), bounds))
                continue
            threads = Resources(0, 0, request.options["num_warps"] * self.target.warp_size)
            if exceeded(threads, bounds):  # some releases abort on compiling these
                planned.append(Candidate(config, request, CompileResult("measured", threads), bounds))
            else:
                has_family = index < shares_code and not request.is_steered
                family = (self._token, *family_of(config)) if has_family else None
                planned.append(CompileJob(request, goal, bounds, family))
        return planned

    def select(self, given: Sequence[Candidate], assess: Assess, *, is_tuner: bool = False) -> Selection:
        """Apply the policy. As a last resort, a tuner gets fewer warps, or LLVM's optimiser off."""
        has_fixed_stages = "num_stages" in self.launch.arguments.kwargs
        rules = policy.Rules(self.options.stages, has_fixed_stages, self.options.fit_each)
        selection = policy.select(given, assess, rules)
        if selection.usable:
            return selection
        # Before we say that nothing fits, the shortcut that measured it is checked against a longer compile.
        if _refutes_shortcut(selection.final):
            return self.select(assess([each.config for each in given]), assess, is_tuner=is_tuner)
        if is_tuner and any(map(self._could_have_fewer_warps, given)):
            with_fewer_warps = policy.select(given, assess, replace(rules, may_halve_warps=True))
            if with_fewer_warps.usable:
                return with_fewer_warps
        crashed = [each for each in given if each.result.stage == CRASHED and is_optimized(each.config)]
        if is_tuner and crashed and self.may_skip_optimizer:
            # Unoptimised code is slow with any config, so timing them would not be worth their compiles.
            retried = policy.select(assess([without_optimization(crashed[0].config, "llvm")]), assess, rules)
            if retried.usable:
                return Selection(given, {crashed[0]: retried.usable[0]})
        return selection

    def failure(self, selection: Selection) -> Exception:
        """Return the error for a selection of which nothing is usable."""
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
            if request is None or candidate.could_not_be_measured or request.is_steered:
                continue
            if candidate.result.key:
                texts[candidate] = disk_cache.earliest_ir(request.name, candidate.result.key)
            if texts.get(candidate) is None:
                jobs[candidate] = CompileJob(replace(request, skipped_optimizer=None), "ir")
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
                f"would, and none is dropped or given fewer stages beforehand ({candidates[0].verdict.reason}).",
                once="unmeasured",
            )

    def _arguments_for(self, configs: Sequence[ConfigLike]) -> Sequence[LaunchArgs | UnsupportedError]:
        """Return the launch's arguments as each config's `pre_hook` leaves them."""
        if all(config.pre_hook is None for config in configs):
            return [self.launch.arguments] * len(configs)
        return pre_hooks.after_hooks(self.launch.arguments, configs, self.launch.kernel.arg_names)

    def _could_have_fewer_warps(self, candidate: Candidate) -> bool:
        # Where the kernel can read its warps, its result or the size of a buffer may depend on them.
        is_fixed = "num_warps" in self.launch.kernel.arg_names or "num_warps" in self.launch.arguments.kwargs
        return policy.has_too_many_threads(candidate) and not is_fixed

    def _usable(self, given: Sequence[Candidate], assess: Assess) -> list[Candidate]:
        """Apply the policy for a tuner: warn of what it has done, and raise if nothing is left."""
        selection = self.select(given, assess, is_tuner=True)
        usable = selection.usable
        if not usable:
            slow = [candidate for candidate in selection.final if candidate.result.stage == TIMED_OUT]
            if not slow or settings.compile_timeout() is not None:
                raise self.failure(selection)
            message = f"{slow[0].result.error} No other config launches, so it is compiled again with no deadline."
            self.warnings.warn(message, once="no deadline")
            return slow[:1]
        if not selection.has_fit_as_given and not is_optimized(usable[0].config):
            self.warnings.warn(
                f"Each config of {self.name} that fits {self.target} crashes the compiler. It runs with LLVM's "
                f"optimiser off, as under DISABLE_LLVM_OPT=1, which may be slower: {config_label(usable[0].config)}.",
                once="without LLVM",
            )
            return usable
        failed = [(each.config, each.result.error) for each in selection.given if each.result.status == "failed"]
        self.leave_out([(config, error) for config, error in failed if error is not None])
        if selection.has_fit_as_given:
            return usable
        choices = "; ".join(config_label(candidate.config) for candidate in usable)
        if any(last.config.num_warps != first.config.num_warps for first, last in selection.reduced.items()):
            self.warnings.warn(
                f"No config of {self.name} fits {self.target}, so it runs with fewer warps: {choices}. "
                "Add a config that fits.",
                once="fewer warps",
            )
        elif any(candidate.is_too_big for candidate in selection.given) and not self.options.fit_each:
            self.warnings.warn(
                f"No config of {self.name} fits {self.target}, so it runs with fewer stages: {choices}. "
                "Add a config that fits, or pass fit_each=True.",
                once="fewer stages",
            )
        return usable

    def _until_one_loads(self, configs: Sequence[ConfigLike]) -> list[Candidate]:
        """Compile and load one config after another until one may launch. The rest count as given up."""
        candidates: list[Candidate] = []
        for config in configs:
            candidates.append(_loaded(self.assess([config], "cache")[0]))
            if candidates[-1].may_launch:
                break
        return candidates + [Candidate(config, None, CompileResult("late")) for config in configs[len(candidates) :]]


def family_of(config: ConfigLike) -> tuple[str, int]:
    """Return a value that is equal for configs that differ at most in their stages."""
    return repr(with_stages(config, 1).all_kwargs()), id(config.pre_hook)


def _bind(binder: Binder, config: ConfigLike, arguments: LaunchArgs | Exception, *, is_traced: bool) -> CompileRequest:
    """Return one config's request. Heuristics are the user's code, so this runs in the caller's process and thread."""
    if isinstance(arguments, Exception):
        raise arguments
    if conflicts := sorted(arguments.kwargs.keys() & config.kwargs.keys()):
        raise ValueError(f"The launch and the config both set {', '.join(conflicts)}. Remove one of the two.")
    complete = arguments.adding(config.all_kwargs())
    request = binder.bind(complete, concrete) if is_traced else binder.bind(complete)
    return replace(request, skipped_optimizer=skipped_optimizer(config))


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
    if closest is None or closest.request is None:
        return False
    figures = Figures(closest.request.target)
    if not figures.trusts_shortcut:  # the figure is from a longer compile already
        return False
    (exact,) = service.compile([CompileJob(closest.request, "resources", may_estimate=False)])
    if exact.resources is not None:
        figures.check(closest.request.name, replace(exact, estimate=closest.result.resources))
    return figures.is_shortcut_refuted()
