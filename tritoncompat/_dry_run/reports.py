"""Would this launch work on the pretended GPU? For a bundle, finding out also compiles all that it needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Literal

from tritoncompat._autotune.options import Options
from tritoncompat._compile import jobs
from tritoncompat._dry_run.records import Bundled, Launched
from tritoncompat._model.configs import label
from tritoncompat._model.protocols import ConfigLike
from tritoncompat._select import policy as lowering
from tritoncompat._select.candidates import Candidate, Judge
from tritoncompat._triton import backends
from tritoncompat._triton import simulated as pretend
from tritoncompat._triton.compile import identity
from tritoncompat._triton.tuner import stock

Manner = Literal["plain", "stock", "ours"]
"""Who launches. Triton's tuner dies of most compile errors and lowers nothing, and neither does a plain launch."""


@dataclass(frozen=True)
class LaunchReport:
    """The trial that stands for the launch, and with `stages` the count at which a config that is too big fits."""

    status: Literal["ok", "too big", "error", "unknown"]
    trial: Candidate
    fit: int
    stages: int | None = None

    def as_record(self, blank: Launched, error_at: str | None) -> Launched:
        verdict, build = self.trial.verdict, self.trial.build
        return replace(
            blank,
            status=self.status,
            fit=self.fit,
            config=label(self.trial.config),
            resource=verdict.resource if verdict.need is not None else None,
            need=verdict.need,
            limit=verdict.limit,
            stages=self.stages,
            error=None if build.error is None else jobs.one_line(build.error),
            error_at=error_at,
            registers=build.registers,
            spills=build.spills,
        )


def for_check(judge: Judge, configs: Sequence[ConfigLike], manner: Manner, options: Options) -> LaunchReport:
    """Measure every config, and compile the first that fits to its binary."""
    first = [judge.assemble(configs[0])] if len(configs) == 1 else judge.measure(configs)
    for index, trial in enumerate(first):
        if len(configs) > 1 and trial.verdict.fits:
            first[index] = judge.assemble(trial.config)
            if first[index].may_launch:
                break
    appraisal = _appraised(first, manner)
    if appraisal.status == "ok" or not (manner == "ours" or appraisal.status == "too big"):
        return appraisal
    final = lowering.lowered(first, judge, lambda fewer: [judge.assemble(each) for each in fewer], options.stages)
    return _with_lowering(appraisal, first, final, rescues=manner == "ours")


def for_bundle(
    judge: Judge, configs: Sequence[ConfigLike], manner: Manner, options: Options
) -> tuple[LaunchReport, Bundled]:
    """Compile what `tritoncompat run` would."""
    tried: list[Candidate] = []

    def build(batch: Sequence[ConfigLike]) -> list[Candidate]:
        trials = judge.build(batch)
        tried.extend(trials)
        return trials

    first = build(configs)
    appraisal = _appraised(first, "ours")
    needy = [trial for trial in first if appraisal.status != "ok" or (options.fit_each and trial.is_too_big)]
    final = lowering.lowered(needy, judge, build, options.stages)
    if appraisal.status != "ok":
        appraisal = _with_lowering(appraisal, needy, final, rescues=True)
    if manner == "plain" and first[0].is_too_big and first[0].launch is not None and appraisal.status == "ok":
        judge.compiler.build_regardless(first[0].launch)  # Triton compiles it before it finds it too big
    too_big = {
        trial.build.key: list(astuple(trial.build.resources))
        for trial in tried
        if trial.is_too_big and trial.build.key and trial.build.resources is not None
    }
    # Launchers differ by signature and, in some releases, by the shapes of descriptors.
    problems = {pretend.build_modules(trial.launch) for trial in tried if trial.launch and _works(trial)}
    toolchain = identity.toolchain(backends.gpu_target(judge.target))
    return appraisal, Bundled(
        identity.build_name(), toolchain, identity.variables(), too_big, max(problems, default="")
    )


def _works(trial: Candidate) -> bool:
    return trial.may_launch and trial.build.error is None


def _appraised(trials: Sequence[Candidate], manner: Manner) -> LaunchReport:
    working = [trial for trial in trials if _works(trial)]
    failed = [trial for trial in trials if trial.build.error is not None and not trial.is_beyond_us]
    fatal = [trial for trial in failed if manner == "stock" and not stock.is_skipped_by_triton(trial.build.error)]
    too_big = [trial for trial in trials if trial.is_too_big]
    if fatal:
        return LaunchReport("error", fatal[0], len(working))
    if working:
        compiled = [trial for trial in working if trial.build.status == "compiled"]
        return LaunchReport("ok", (compiled or working)[0], len(working))
    if unknown := [trial for trial in trials if trial.is_beyond_us]:
        return LaunchReport("unknown", unknown[0], 0)
    if too_big:
        return LaunchReport(
            "too big", min(too_big, key=lambda each: (each.verdict.need or 0) / (each.verdict.limit or 1)), 0
        )
    return LaunchReport("error", failed[0], 0)


def _with_lowering(
    appraisal: LaunchReport, first: Sequence[Candidate], final: Sequence[Candidate], *, rescues: bool
) -> LaunchReport:
    fitting = [(before, after) for before, after in zip(first, final, strict=True) if _works(after)]
    if not fitting:
        return appraisal
    before, after = next((pair for pair in fitting if pair[0] is appraisal.trial), fitting[0])
    stages = after.config.all_kwargs().get("num_stages")
    if rescues:
        return LaunchReport("ok", after, 0, stages)
    return replace(appraisal, trial=before if before.is_too_big else appraisal.trial, stages=stages)
