"""Work out whether one launch would work on the simulated GPU. For a bundle, that also compiles all that it needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Literal

from tritoncompat._prune.policy import Candidate, Selection
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._prune.service import service
from tritoncompat._prune.tasks import CompileJob, one_line
from tritoncompat._tools.check.in_program import under_run
from tritoncompat._tools.check.in_program.calls import Call
from tritoncompat._tools.check.records import Bundled, Launched
from tritoncompat._tools.check.result import Status
from tritoncompat._triton import backends
from tritoncompat._triton.compile import c_modules, inspection
from tritoncompat._triton.launch_rules import Refusal
from tritoncompat._triton.launches import config_label
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.results import Goal
from tritoncompat._triton.targets import THREADS, Target
from tritoncompat._triton.tuner import stock
from tritoncompat.errors import CompilerCrashError

Launcher = Literal["plain", "rescued", "winner", "ours"]
"""Who makes a launch, which decides what becomes of a config that fails.

- "plain": Triton, with no tuner. The launch fails.
- "rescued": the same under `run`, which looks for another build of the kernel.
- "winner": Triton's tuner, after its tune. Any of the configs may have won, so each must work.
- "ours": our tuner, which leaves a config out, or gives it fewer stages or warps if no other is left.
"""

_IF_IT_WINS = "That config may have won for an earlier call with the same key. Add what differs to the tuner's key."


@dataclass(frozen=True)
class LaunchReport:
    """The verdict on a launch."""

    status: Status
    candidate: Candidate
    """The config that the verdict is about: one that works, or else the one that comes closest."""
    fit: int
    """How many configs work as they are given."""
    stages: int | None = None
    """The count of stages with which the launch works, if that is not the given one."""
    refusal: Refusal | None = None
    depends_on_winner: bool = False
    runs_with: str = ""
    """For a launch that works: what had to be changed for that."""
    under_run: str = ""
    """For a launch that fails: how `run` cures it."""
    smaller_blocks: str = ""
    """For a launch that `needs_smaller_blocks`: a sentence with some that fit."""

    @property
    def needs_smaller_blocks(self) -> bool:
        return self.status == "too big" and self.stages is None and self.candidate.verdict.resource != THREADS.name

    @property
    def error(self) -> Exception | None:
        return self.candidate.result.error if self.refusal is None else self.refusal.error

    @property
    def raised(self) -> Exception | None:
        """The error that the program gets from the launch. A fault of the GPU or a crash of the compiler gives none."""
        if self.status == "too big":
            verdict = self.candidate.verdict
            error: Exception = stock.OutOfResources(verdict.need, verdict.limit, verdict.resource)
            return error
        is_fault = self.refusal is not None and self.refusal.is_fault
        if self.status != "error" or is_fault or isinstance(self.error, CompilerCrashError):
            return None
        return self.error

    def raised_if(self, *, loads: bool) -> Exception | None:
        """Return the error that the program gets. A kernel's size does not matter to a call that only compiles it."""
        return None if self.status == "too big" and not loads else self.raised

    @property
    def cure(self) -> str:
        """The change to the program that makes the launch work, or "" if none is known or needed."""
        if self.refusal is not None:
            return self.refusal.cure
        if self.status == "error" and self.stages is not None:
            return f"It compiles with num_stages={self.stages}."
        if self.status != "too big":
            return ""
        if self.stages is not None:
            return f"It fits with num_stages={self.stages}."
        verdict = self.candidate.verdict
        request = self.candidate.request
        if verdict.resource == THREADS.name and verdict.limit and request is not None:
            return f"It fits with num_warps={verdict.limit // request.target.warp_size}."
        return f"No count of stages fits. {self.smaller_blocks or 'Use smaller blocks.'}"

    def as_record(self, blank: Launched, error_at: str | None) -> Launched:
        """Fill the verdict into the record of a launch that has none yet."""
        verdict = self.candidate.verdict
        result = self.candidate.result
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
            tensor_cores=inspection.code_uses("tensor_cores", result.asm),
            tma=inspection.code_uses("tma", result.asm),
            runs_with=self.runs_with,
            under_run=self.under_run,
        )


def for_check(selector: ConfigSelector, launcher: Launcher, call: Call) -> LaunchReport:
    """Measure every config, and compile the first that fits to its binary."""

    def assess(configs: Sequence[ConfigLike]) -> list[Candidate]:
        if len(configs) == 1:
            return selector.assess(configs, "assembly")
        candidates = selector.assess(configs, "resources")
        for index, config in enumerate(configs):
            if candidates[index].verdict.fits:
                (candidates[index],) = selector.assess([config], "assembly")
                if candidates[index].may_launch and call.refusal(candidates[index]) is None:
                    break
        return candidates

    given = assess(selector.launch.configs)
    if launcher == "winner":
        for candidate in given:
            report = _report(selector.select([candidate], assess), "plain", call)
            if report.status != "ok":
                return replace(report, fit=sum(map(_works, given)), depends_on_winner=True)
    report = _report(selector.select(given, assess, is_tuner=launcher == "ours"), launcher, call)
    return _with_rescue(report, launcher, call)


def for_trial(selector: ConfigSelector, goal: Goal, call: Call) -> LaunchReport:
    """Say what becomes of a launch with one config, and look for no cure."""
    (candidate,) = selector.assess(selector.launch.configs, goal)
    refusal = call.refusal(candidate)
    return as_given([candidate]) if refusal is None else LaunchReport("error", candidate, 0, refusal=refusal)


def for_bundle(selector: ConfigSelector, launcher: Launcher, call: Call) -> tuple[LaunchReport, Bundled]:
    """Compile what `tritoncompat run` would, into Triton's cache."""
    tried: list[Candidate] = []

    def assess(configs: Sequence[ConfigLike]) -> list[Candidate]:
        candidates = selector.assess(configs, "cache")
        tried.extend(candidates)
        return candidates

    given = assess(selector.launch.configs)
    report = _report(selector.select(given, assess, is_tuner=launcher == "ours"), launcher, call)
    report = _with_rescue(report, launcher, call)
    first = tried[0]
    if launcher == "rescued" and report.runs_with:
        tried.append(report.candidate)
        if first.is_too_big and first.request is not None:  # the launch compiles it before it finds it too big
            service.compile([CompileJob(first.request, "cache")])
    too_big = {
        candidate.result.key: list(astuple(candidate.result.resources))
        for candidate in tried
        if candidate.is_too_big and candidate.result.key and candidate.result.resources is not None
    }
    # Launchers differ by signature and, in some releases, by the shapes of descriptors.
    problems = {c_modules.build_c_modules(each.request) for each in tried if each.request and _works(each)}
    assert selector.target is not None
    return report, bundled(selector.target, too_big, max(problems, default=""))


def bundled(target: Target, too_big: dict[str, list[int]], problem: str) -> Bundled:
    """Return the facts that a bundle's manifest needs of this process's Triton."""
    return Bundled(
        triton=backends.build_name(),
        triton_path=backends.triton_folder(),
        toolchain=backends.toolchain(target),
        variables=backends.compile_variables(),
        too_big=too_big,
        problem=problem,
    )


def as_given(candidates: Sequence[Candidate]) -> LaunchReport:
    """Return the verdict on configs that nobody changes, of which one that works is enough."""
    if working := [each for each in candidates if _works(each)]:
        compiled = [each for each in working if each.result.status == "compiled"]
        return LaunchReport("ok", (compiled or working)[0], len(working))
    if unknown := [each for each in candidates if each.could_not_be_measured]:
        return LaunchReport("unknown", unknown[0], 0)
    if too_big := [each for each in candidates if each.is_too_big]:
        return LaunchReport("too big", min(too_big, key=lambda each: each.excess), 0)
    return LaunchReport("error", next(each for each in candidates if each.result.error is not None), 0)


def _works(candidate: Candidate) -> bool:
    return candidate.may_launch and candidate.result.error is None


def _report(selection: Selection, launcher: Launcher, call: Call) -> LaunchReport:
    """Return the compiler's verdict, unless the launcher or the driver refuses the launch.

    A tuner launches every config that fits. The only refusal that it survives is that of too many registers.
    """
    report = _compilers_verdict(selection, launcher)
    launched = list(selection.given)
    if launcher == "ours" and not selection.has_fit_as_given:
        launched += selection.usable
    refused = {each: refusal for each in launched if (refusal := call.refusal(each)) is not None}
    if not refused:
        return report
    fatal = [each for each, refusal in refused.items() if not isinstance(refusal.error, stock.OutOfResources)]
    left = [each for each in launched if _works(each) and each not in refused]
    if fatal or not left:
        first = (fatal or list(refused))[0]
        return LaunchReport("error", first, report.fit, refusal=refused[first])
    if report.status != "ok":
        return report
    return replace(report, candidate=max(left, key=lambda each: each.result.status == "compiled"), fit=len(left))


def _compilers_verdict(selection: Selection, launcher: Launcher) -> LaunchReport:
    """Judge the configs as they are given. If none works, note the count of stages with which one does."""
    report = as_given(selection.given)
    cured = {before: after for before, after in selection.reduced.items() if _works(after)}
    if report.status in ("ok", "unknown") or not cured:
        return report
    before = report.candidate if report.candidate in cured else next(iter(cured))
    after = cured[before]
    stages = after.config.all_kwargs().get("num_stages")
    if stages == before.config.all_kwargs().get("num_stages") and under_run.changes(before, after):
        stages = None  # the policy has changed something else, such as the warps
    if launcher == "ours":
        return LaunchReport("ok", after, 0, stages, runs_with=under_run.changes(before, after))
    if before.is_too_big != report.candidate.is_too_big:  # the status would not describe this config
        return report
    return replace(report, candidate=before, stages=stages)


def _with_rescue(report: LaunchReport, launcher: Launcher, call: Call) -> LaunchReport:
    """Let `run` rescue a plain launch that fails, or note that it would."""
    if launcher not in ("plain", "rescued") or report.status in ("ok", "unknown") or report.refusal is not None:
        return report
    rescued = under_run.rescue(report.candidate)
    if rescued is None:
        return report
    changes = under_run.changes(report.candidate, rescued)
    refusal = call.refusal(rescued)
    if launcher == "plain":
        return report if refusal else replace(report, under_run=under_run.runs_with(changes))
    if refusal is not None:
        return LaunchReport("error", rescued, 0, refusal=refusal)
    return LaunchReport("ok", rescued, 0, report.stages, runs_with=changes)
