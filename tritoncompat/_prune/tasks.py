"""The way of one job through the compile service: look for its result, or else compile it in a worker.

A result may be in Triton's cache, in a bundle, or among the `Figures` that we keep of earlier compiles. Whatever
becomes of a compile, a crash or a hang too, ends as a `CompileResult`.
"""

from __future__ import annotations

import functools
import itertools
import pickle
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

from tritoncompat._base import files, settings
from tritoncompat._base.messages import MACHINE_TROUBLE, causes, diagnostics, summary, warn
from tritoncompat._base.processes import pool
from tritoncompat._base.processes.forked import in_worker
from tritoncompat._base.processes.worker_loop import Outcome
from tritoncompat._prune import scheduler
from tritoncompat._prune.scheduler import Claim
from tritoncompat._shim.targets import current_target
from tritoncompat._triton import backends, cache, knobs
from tritoncompat._triton.compile import amd, bundled, c_modules, disk_cache, pipeline
from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat._triton.compile.keys import Contents
from tritoncompat._triton.compile.pipeline import Plan
from tritoncompat._triton.results import CRASHED, FRONT_END, TIMED_OUT, CompileResult, Goal, LaunchNeeds
from tritoncompat._triton.targets import Limits, Resources, Target, exceeded
from tritoncompat._triton.tuner.stock import CompileTimeAssertionFailure, is_failed_pass
from tritoncompat.errors import CompilerCrashError, UnsupportedError


class Figures:
    """The resources that earlier compiles have measured for one target, under the settings of this moment.

    Most come from the shortcut, which stops a compile right after memory is allocated. Once a full compile has shown
    the shortcut wrong, it is refuted for this build of Triton, and none of its figures is used again.
    """

    def __init__(self, target: Target) -> None:
        self._target = target

    @functools.cached_property
    def _key(self) -> str:
        target = self._target
        return cache.key(cache.build_key(), [target.backend, target.arch, target.warp_size])

    @functools.cached_property
    def trusts_shortcut(self) -> bool:
        """This stays as it first was, so that an estimate which arrives late is not kept among the exact figures."""
        return not self.is_shortcut_refuted()

    def is_shortcut_refuted(self) -> bool:
        """Say whether any thread or process has found the shortcut wrong by now."""
        return cache.get(cache.key(self._key, "the shortcut drifts")) is not None

    def refute_shortcut(self) -> None:
        """Have every later batch with this Triton measure by longer compiles."""
        if not self.is_shortcut_refuted():
            cache.put(cache.key(self._key, "the shortcut drifts"), True)

    def check(self, name: str, result: CompileResult) -> None:
        """Compare the shortcut's figure with that of the full compile, and refute the shortcut if they differ."""
        if result.estimate is None or result.estimate == result.resources or self.is_shortcut_refuted():
            return
        self.refute_shortcut()
        warn(
            f"tritoncompat's shortcut gave {result.estimate} for {name} on {self._target}, and the full compile "
            f"{result.resources}. With this Triton it now measures by longer compiles, which are exact. "
            "Please report this, with the output of `tritoncompat report`."
        )

    def get(self, request: CompileRequest, contents: Contents, *, assembly: bool = False) -> CompileResult | None:
        key = self._key_of(request, contents, assembly)
        value = None if key is None else cache.get(key, memory=not assembly)
        if value is None:
            return None
        figures, code, asm, registers, spills, needs = value
        result = CompileResult("compiled" if assembly else "measured", Resources(*figures), code=code, asm=asm)
        return replace(result, registers=registers, spills=spills, needs=LaunchNeeds(*needs))

    def put(self, request: CompileRequest, contents: Contents, result: CompileResult) -> None:
        assembly = bool(result.asm)
        key = self._key_of(request, contents, assembly)
        if key is not None and result.resources is not None:
            value = [astuple(result.resources), result.code, result.asm, result.registers, result.spills, result.needs]
            cache.put(key, value, memory=not assembly)

    def _key_of(self, request: CompileRequest, contents: Contents, assembly: bool) -> str | None:
        """Return None where something that the key would lack could change the result."""
        if not contents.complete or request.is_steered:
            return None
        if not assembly:
            return cache.key(self._key, "resources", LaunchNeeds._fields, self.trusts_shortcut, contents.text)
        code = request.function.fn.__code__  # the text has line numbers
        return cache.key(
            self._key, "assembly", LaunchNeeds._fields, code.co_filename, code.co_firstlineno, contents.text
        )


@dataclass(frozen=True)
class Reply:
    """What a worker sends back. Pickling drops the causes of the result's error, so they travel beside it."""

    result: CompileResult
    causes: Sequence[Exception] = ()
    hint: str = ""
    was_forked: bool = False


@dataclass(frozen=True)
class Work:
    """One compile: `do` is the worker's side of it, and `result_of` the caller's."""

    request: CompileRequest
    contents: Contents
    plan: pipeline.Plan

    def do(self) -> Reply:
        if not in_worker():
            return Reply(self._compile_here())
        backends.simulate(self.request.target)
        result = pipeline.run(self.request, self.plan)
        if result.error is None:
            return Reply(result, was_forked=True)
        error, *its_causes = map(_picklable, causes(result.error))
        return Reply(replace(result, error=error), its_causes, self._hint(result), was_forked=True)

    def result_of(self, outcome: Outcome[Reply]) -> CompileResult:
        reply = outcome.value
        if reply is None:
            return self._lost(outcome)
        result = reply.result
        goal = self.plan.goal
        if not reply.was_forked:
            return result
        if result.error is None:
            if goal == "assembly" and re.search(r"(?m)^error: ", outcome.stderr):
                # From 3.9, LLVM only prints that it could not place inline assembly, and leaves it out of the code.
                problem = ["LLVM reports an error, so the code is wrong.", *self._explanation(outcome)]
                return CompileResult("failed", error=RuntimeError("\n".join(problem)), stage="llir")
            pool.replay(outcome)
            return result
        if goal == "cache" and isinstance(result.error, CompileTimeAssertionFailure):
            # Kernels rule configs out this way. The launch meets it again, between the tuner's hooks as in Triton.
            return replace(result, status="unknown")
        if result.stage == FRONT_END and not isinstance(result.error, OSError) and self._can_compile_here():
            # The user's Python may need what a fork lacks, such as CUDA. If not, this gives the error its traceback.
            return pipeline.run(self.request, self.plan)
        for effect, cause in itertools.pairwise([result.error, *reply.causes]):
            effect.__cause__ = cause
        hints = [reply.hint] if reply.hint else []
        _explain(result.error, [*self._explanation(outcome), *hints])
        return result

    def _compile_here(self) -> CompileResult:
        """Compile in the user's process, where the driver must be left as it is."""
        if self._can_compile_here():
            return pipeline.run(self.request, self.plan)
        error = UnsupportedError(
            "Compiling this kernel asks the live driver, as tl.target_info does, and that does not describe "
            f"{self.request.target}. Only a worker can answer in its place: allow forks, or compile on that GPU."
        )
        return CompileResult("unknown", error=error)

    def _can_compile_here(self) -> bool:
        return not self.contents.asks_driver or self.request.target == current_target()

    def _hint(self, failed: CompileResult) -> str:
        """In a worker: return a way around a failed pass, if there is one."""
        if self.request.target.backend != "hip" or not is_failed_pass(failed.error):
            return ""
        with knobs.switched(amd.BUFFER_OPS, "0"):
            if pipeline.run(self.request, pipeline.Plan("assembly")).error is not None:
                return ""
        return f"It compiles with buffer operations off: set {amd.BUFFER_OPS}=0."

    def _lost(self, outcome: Outcome[Reply]) -> CompileResult:
        """Return the result of a worker that has crashed or run out of time."""
        subject = f"{self.request.name} for {self.request.target}"
        if outcome.kind == "timed out":
            text = f"Compiling {subject} timed out after {outcome.problem}. TRITONCOMPAT_COMPILE_TIMEOUT allows more."
            return CompileResult("failed", error=CompilerCrashError(text), stage=TIMED_OUT)
        lines = [f"Triton's compiler crashed on {subject} ({outcome.problem})."]
        lines += self._explanation(outcome) or ["Try other tile sizes, warps or stages, or another Triton release."]
        return CompileResult("failed", error=CompilerCrashError("\n".join(lines)), stage=CRASHED)

    def _explanation(self, outcome: Outcome[Reply]) -> list[str]:
        """Return the lines of what the compiler printed that name a fault."""
        lines = diagnostics(outcome.stderr)
        target = self.request.target
        if self.contents.has_inline_assembly and target.backend == "hip":
            lines.append(f"The kernel has inline assembly, which for {target} must be AMD's and not PTX.")
        return lines


def one_line(error: Exception) -> str:
    """Return an error with its explanation, in a line."""
    more = str(error).splitlines()[1:] if type(error) in (RuntimeError, CompilerCrashError) else []
    return " ".join([summary(error), *(line.strip()[:300] for line in more[:5])])


def _picklable(error: BaseException) -> Exception:
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return copy


def _explain(error: Exception, lines: Sequence[str]) -> None:
    """Add to an error's text what the compiler only printed. An error with fields of its own says enough."""
    new = [line for line in lines if line not in str(error)]
    if new and type(error) is RuntimeError:
        error.args = ("\n".join([str(error), *new]),)


# By Triton's key and the deadline. Without this, each new tuning key would wait out the same hang.
_timed_out: dict[tuple[str, float | None], CompileResult] = {}


@dataclass(frozen=True, eq=False)
class CompileJob:
    """A request, and how far to take it.

    It stops as soon as it is known to exceed `limits`. Of the jobs of one `family` that arrive at the same code, only
    one is compiled further. Without `may_estimate`, resources come from a longer compile and not from the shortcut.
    """

    request: CompileRequest
    goal: Goal
    limits: Limits | None = None
    family: object = None
    may_estimate: bool = True


class CompileTask:
    """One job on its way to a `result`. `family` is the name of the job's family in every process."""

    def __init__(self, job: CompileJob, figures: Figures) -> None:
        self.job = job
        self._figures = figures
        self.key = disk_cache.key(job.request) if job.goal == "cache" else ""
        self.family = ""
        self.result: CompileResult | None = None
        self.io_errors = 0

    @functools.cached_property
    def claim(self) -> Claim | None:
        return Claim(self.key or cache.key(self._contents.text)) if self.job.goal == "cache" else None

    @property
    def is_thread_safe(self) -> bool:
        # A new thread's current device is 0, whatever the caller's is.
        return self._contents.complete and not self._contents.asks_driver

    def is_in_cache(self) -> bool:
        """Look for the binary, which takes less than the other look-ups."""
        try:
            self.result = files.retrying(lambda: disk_cache.find(self.job.request, self.key), self._note_io_error)
        except OSError:  # the compile meets it again
            self._note_io_error()
        return self.result is not None

    def is_done_elsewhere(self) -> bool:
        """Look for a result of any kind, and keep it."""
        if not self.is_in_cache():
            self.result = self._known_without_binary()
        return self.result is not None

    def prepare(self) -> None:
        """Work out what the worker needs. Call this before forking, or each fork would do it again."""
        job = self.job
        # Without limits, a compile for a launch has no use for an early figure.
        estimates = job.may_estimate and (job.goal != "cache" or job.limits is not None)
        is_first = functools.partial(scheduler.is_first_with, self.family, self.key) if self.family else None
        plan = Plan(job.goal, estimates and self._figures.trusts_shortcut, job.limits, is_first)
        self._work = Work(job.request, self._contents, plan)

    def do(self) -> Reply:
        return self._work.do()

    def finish(self, outcome: Outcome[Reply]) -> bool:
        """Keep the worker's result. Return False to try again, after an error of the machine's."""
        request = self.job.request
        result = self._work.result_of(outcome)
        if result.error is not None and _is_io_error(result.error):
            self._note_io_error()
            if self.io_errors < files.IO_ATTEMPTS:
                return False
        self.result = result
        if self.job.may_estimate:
            self._figures.put(request, self._contents, result)
        self._figures.check(request.name, result)
        if result.times is not None:
            disk_cache.tell_listener(request, self.key, result.times)
        if result.stage == TIMED_OUT and self.key:
            _timed_out[self.key, settings.compile_timeout()] = result
        if self.claim is not None and result.error is not None:
            self.claim.mark_failed()
        elif self.key and request.is_optimized and settings.bundle():
            bundled.note_miss(request.name, request.target)
        return True

    @functools.cached_property
    def _contents(self) -> Contents:
        return Contents(self.job.request)

    def _note_io_error(self) -> None:
        self.io_errors += 1

    def _known_without_binary(self) -> CompileResult | None:
        """Return a result that makes a compile needless: figures that are enough, a hang, or a duplicate's code."""
        job = self.job
        if job.goal == "ir":
            return None
        if job.goal != "cache":
            is_assembly = job.goal == "assembly"
            return self._figures.get(job.request, self._contents, assembly=is_assembly) if job.may_estimate else None
        if timed_out := _timed_out.get((self.key, settings.compile_timeout())):
            return timed_out
        needs = bundled.too_big(disk_cache.key_in_bundle(job.request)) if self.key and settings.bundle() else None
        if exceeded(needs, job.limits):
            return CompileResult("measured", needs)
        known = self._figures.get(job.request, self._contents)
        if known is None or exceeded(known.resources, job.limits):
            return known
        if self.family and not scheduler.is_first_with(self.family, self.key, known.code):
            return replace(known, status="duplicate")
        return None


class LauncherTask:
    """Builds the C module that launches a kernel, while the kernel compiles."""

    is_thread_safe = True

    def __init__(self, request: CompileRequest) -> None:
        self._request = request
        self.claim = Claim(cache.key("launcher", repr(request.source.signature), str(request.target)))

    def is_done_elsewhere(self) -> bool:
        return self.claim.was_refused  # if that process has failed, the launch builds it

    def do(self) -> None:
        c_modules.build_launcher(self._request)

    def finish(self, outcome: Outcome[None]) -> bool:
        return True


def _is_io_error(error: Exception) -> bool:
    """Say whether a compile failed for a reason that lies in the machine, and may pass."""
    return any(isinstance(each, OSError | MemoryError) or MACHINE_TROUBLE.search(str(each)) for each in causes(error))
