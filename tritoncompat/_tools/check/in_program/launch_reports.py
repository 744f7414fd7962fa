"""Would this launch work on the simulated GPU? For a bundle, finding out also compiles all that it needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Literal

from tritoncompat._prune.policy import Candidate, Selection
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._prune.service import service
from tritoncompat._prune.tasks import CompileJob, one_line
from tritoncompat._tools.check.in_program.calls import Call
from tritoncompat._tools.check.records import Bundled, Launched
from tritoncompat._triton import backends
from tritoncompat._triton.compile import disk_cache, pipeline
from tritoncompat._triton.launch_rules import Refusal
from tritoncompat._triton.launches import config_label
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.results import THREADS, Goal
from tritoncompat._triton.tuner import stock
from tritoncompat.errors import CompilerCrashError

Launcher = Literal["plain", "winner", "ours"]
"""Who launches. Only our tuner reduces stages. A `winner` is any one of the configs, as Triton's tuner has chosen."""


_IF_IT_WINS = "That config may have won for an earlier call with the same key. Add what differs to the tuner's key."


@dataclass(frozen=True)
class LaunchReport:
    """The candidate that stands for a launch, how many `fit`, and the count of `stages` at which one would work."""

    status: Literal["ok", "too big", "error", "unknown"]
    candidate: Candidate
    fit: int
    stages: int | None = None
    refusal: Refusal | None = None
    depends_on_winner: bool = False

    @property
    def error(self) -> Exception | None:
        return self.candidate.result.error if self.refusal is None else self.refusal.error

    @property
    def raised(self) -> Exception | None:
        """What the launch raises to the program. A fault of the GPU or a crash of the compiler is no such thing."""
        verdict, is_fault = self.candidate.verdict, self.refusal is not None and self.refusal.is_fault
        if self.status == "too big":
            error: Exception = stock.OutOfResources(verdict.need, verdict.limit, verdict.resource)
            return error
        if self.status != "error" or is_fault or isinstance(self.error, CompilerCrashError):
            return None
        return self.error

    def raised_if(self, *, loads: bool) -> Exception | None:
        """Return the same for a call that may only compile the kernel, to which its size does not matter."""
        return None if self.status == "too big" and not loads else self.raised

    @property
    def cure(self) -> str:
        verdict, request = self.candidate.verdict, self.candidate.request
        if self.refusal is not None:
            return self.refusal.cure
        if self.status == "error" and self.stages is not None:
            return f"It compiles with num_stages={self.stages}."
        if self.status != "too big":
            return ""
        if self.stages is not None:
            return f"It fits with num_stages={self.stages}."
        if verdict.resource == THREADS.name and verdict.limit and request is not None:
            return f"It fits with num_warps={verdict.limit // request.target.warp_size}."
        return "No count of stages fits. Use smaller blocks."

    def as_record(self, blank: Launched, error_at: str | None) -> Launched:
        verdict, result = self.candidate.verdict, self.candidate.result
        return replace(
            blank,
            status=self.status,
            fit=self.fit,
            config=config_label(self.candidate.config),
            resource=verdict.resource if verdict.need is not None else None,
            need=verdict.need,
            limit=verdict.limit,
            stages=self.stages,
            error=None if self.error is None else one_line(self.error),
            cure=f"{self.cure} {_IF_IT_WINS}".strip() if self.depends_on_winner else self.cure,
            error_at=error_at,
            registers=result.registers,
            spills=result.spills,
            tensor_cores=pipeline.code_uses("tensor_cores", result.asm),
            tma=pipeline.code_uses("tma", result.asm),
        )


def for_check(selector: ConfigSelector, launcher: Launcher, call: Call) -> LaunchReport:
    """Measure every config, and compile the first that fits to its binary."""

    def assess(configs: Sequence[ConfigLike]) -> list[Candidate]:
        if len(configs) == 1:
            return selector.assess(configs, "assembly")
        candidates = selector.assess(configs, "resources")
        for index in (index for index, candidate in enumerate(candidates) if candidate.verdict.fits):
            (candidates[index],) = selector.assess([configs[index]], "assembly")
            if candidates[index].may_launch and call.refusal(candidates[index]) is None:
                break
        return candidates

    given = assess(selector.launch.configs)
    if launcher == "winner":
        for each in given:
            report = _report(selector.select([each], assess), "plain", call)
            if report.status != "ok":
                return replace(report, fit=sum(map(_works, given)), depends_on_winner=True)
    return _report(selector.select(given, assess), launcher, call)


def for_trial(selector: ConfigSelector, goal: Goal, call: Call) -> LaunchReport:
    """Say what becomes of a launch with one config, and look for no cure."""
    (candidate,) = selector.assess(selector.launch.configs, goal)
    refusal = call.refusal(candidate)
    return as_given([candidate]) if refusal is None else LaunchReport("error", candidate, 0, refusal=refusal)


def for_bundle(selector: ConfigSelector, launcher: Launcher, call: Call) -> tuple[LaunchReport, Bundled]:
    """Compile what `tritoncompat run` would."""
    tried: list[Candidate] = []

    def assess(configs: Sequence[ConfigLike]) -> list[Candidate]:
        candidates = selector.assess(configs, "cache")
        tried.extend(candidates)
        return candidates

    report, first = _report(selector.select(assess(selector.launch.configs), assess), "ours", call), tried[0]
    if launcher == "plain" and first.is_too_big and first.request is not None and report.status == "ok":
        service.compile([CompileJob(first.request, "cache")])  # the launch compiles it before it finds it too big
    too_big = {
        each.result.key: list(astuple(each.result.resources))
        for each in tried
        if each.is_too_big and each.result.key and each.result.resources is not None
    }
    # Launchers differ by signature and, in some releases, by the shapes of descriptors.
    problems = {disk_cache.build_c_modules(each.request) for each in tried if each.request and _works(each)}
    assert selector.target is not None
    build = (
        backends.build_name(),
        backends.triton_folder(),
        backends.toolchain(selector.target),
        backends.compile_variables(),
    )
    return report, Bundled(*build, too_big, max(problems, default=""))


def _works(candidate: Candidate) -> bool:
    return candidate.may_launch and candidate.result.error is None


def _report(selection: Selection, launcher: Launcher, call: Call) -> LaunchReport:
    """A tuner launches every config that fits, and goes on only past one whose registers do not."""
    report = _as_compiled(selection, launcher)
    tried = [*selection.given, *(selection.usable if launcher == "ours" and not selection.has_fit_as_given else ())]
    refused = [(each, refusal) for each in tried if (refusal := call.refusal(each)) is not None]
    if not refused:
        return report
    fatal = [pair for pair in refused if not isinstance(pair[1].error, stock.OutOfResources)]
    left = [each for each in tried if _works(each) and all(each is not other for other, _ in refused)]
    if fatal or not left:
        candidate, refusal = (fatal or refused)[0]
        return LaunchReport("error", candidate, report.fit, refusal=refusal)
    if report.status != "ok":
        return report
    return replace(report, candidate=max(left, key=lambda each: each.result.status == "compiled"), fit=len(left))


def _as_compiled(selection: Selection, launcher: Launcher) -> LaunchReport:
    report = as_given(selection.given)
    cured = [(before, after) for before, after in selection.reduced.items() if _works(after)]
    if report.status == "ok" or not cured or report.status == "unknown":
        return report
    before, after = next((pair for pair in cured if pair[0] is report.candidate), cured[0])
    stages = after.config.all_kwargs().get("num_stages")
    if launcher == "ours":
        return LaunchReport("ok", after, 0, stages)
    return (
        replace(report, candidate=before, stages=stages) if before.is_too_big == report.candidate.is_too_big else report
    )


def as_given(candidates: Sequence[Candidate]) -> LaunchReport:
    working = [each for each in candidates if _works(each)]
    failed = [each for each in candidates if each.result.error is not None and not each.could_not_be_measured]
    if working:
        compiled = [each for each in working if each.result.status == "compiled"]
        return LaunchReport("ok", (compiled or working)[0], len(working))
    if unknown := [each for each in candidates if each.could_not_be_measured]:
        return LaunchReport("unknown", unknown[0], 0)
    if too_big := [each for each in candidates if each.is_too_big]:
        return LaunchReport("too big", min(too_big, key=lambda each: each.excess), 0)
    return LaunchReport("error", failed[0], 0)
