"""Compile launches in workers, and turn whatever becomes of each into a `Build`."""

from __future__ import annotations

import contextlib
import functools
import pickle
import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

from tritoncompat._model.compiles import FRONT_END, CompileResult
from tritoncompat._model.targets import Target
from tritoncompat._probes.targets import current_target
from tritoncompat._process import pool
from tritoncompat._process.forked import Outcome, in_worker
from tritoncompat._triton import backends, knobs
from tritoncompat._triton.compile import amd, pipeline
from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat._triton.compile.contents import Contents
from tritoncompat._triton.tuner.stock import CompileTimeAssertionFailure
from tritoncompat.errors import CompilerCrashError, UnsupportedError, diagnostics, summary

TIMED_OUT = "timed out"
"""The `stage` of a build that was stopped at its deadline."""


@dataclass(frozen=True)
class Job:
    launch: CompileRequest
    contents: Contents
    plan: pipeline.Plan


@dataclass(frozen=True)
class _Reply:
    """A build that can be pickled, which drops an error's causes."""

    build: CompileResult
    causes: Sequence[Exception] = ()
    hint: str = ""
    was_forked: bool = False


def run(jobs: Sequence[Job], target: Target, workers: int) -> Generator[tuple[int, CompileResult] | None]:
    """Yield each job's index and build as it ends, and None while waiting."""
    if not jobs:
        return
    backends.warm_up(target)
    calls = [functools.partial(_work, job, target) for job in jobs]

    def thread_safe() -> bool:
        # A new thread's current device is 0, whatever the caller's is.
        return all(job.contents.complete and not job.contents.asks_driver for job in jobs)

    with contextlib.closing(pool.run(calls, workers, thread_safe=thread_safe)) as outcomes:
        for outcome in outcomes:
            yield None if outcome is None else (outcome.index, _build(jobs[outcome.index], target, outcome))


def _work(job: Job, target: Target) -> _Reply:
    if not in_worker():
        return _Reply(_here(job, target))
    backends.pretend(target)
    build = pipeline.run(job.launch, job.plan)
    if build.error is None:
        return _Reply(build, was_forked=True)
    chain: list[Exception] = [build.error]
    while isinstance(chain[-1].__cause__, Exception):
        chain.append(chain[-1].__cause__)
    error, *causes = map(_picklable, chain)
    return _Reply(replace(build, error=error), causes, _hint(job, target, build), was_forked=True)


def _here(job: Job, target: Target) -> CompileResult:
    """Compile in the user's process, where the driver must be left as it is."""
    if not _can_run_here(job, target):
        error = UnsupportedError(
            f"Compiling this kernel asks the live driver, as tl.target_info does, and that does not describe {target}. "
            "Only a worker process can answer in its place: allow forks, or compile on that GPU."
        )
        return CompileResult("unknown", error=error)
    return pipeline.run(job.launch, job.plan)


def _can_run_here(job: Job, target: Target) -> bool:
    return not job.contents.asks_driver or target == current_target()


def _picklable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


def _hint(job: Job, target: Target, failed: CompileResult) -> str:
    """In a worker: a way around a failed pass, if there is one."""
    if target.backend != "hip" or "PassManager::run failed" not in str(failed.error):
        return ""
    with knobs.switched(amd.BUFFER_OPS, "0"):
        if pipeline.run(job.launch, pipeline.Plan("assembly")).error is not None:
            return ""
    return f"It compiles with buffer operations off: set {amd.BUFFER_OPS}=0."


def _build(job: Job, target: Target, outcome: Outcome[_Reply]) -> CompileResult:
    reply = outcome.value
    if reply is None:
        return _lost(job, target, outcome)
    build = reply.build
    if not reply.was_forked:
        return build
    if build.error is None:
        if job.plan.goal == "assembly" and re.search(r"(?m)^error: ", outcome.stderr):
            # From 3.9, LLVM only prints that it could not place inline assembly, and leaves it out of the code.
            problem = ["LLVM reports an error, so the code is wrong.", *_explanation(job, target, outcome)]
            return CompileResult("failed", error=RuntimeError("\n".join(problem)), stage="llir")
        pool.replay(outcome)
        return build
    if job.plan.goal == "launch" and isinstance(build.error, CompileTimeAssertionFailure):
        # Kernels rule configs out this way. The launch meets it again, between the tuner's hooks as in Triton.
        return replace(build, status="unknown")
    if build.stage == FRONT_END and _can_run_here(job, target):
        # The user's Python may need what a fork lacks, such as CUDA. If not, this gives the error its traceback.
        return pipeline.run(job.launch, job.plan)
    effect: Exception = build.error
    for cause in reply.causes:
        effect.__cause__ = cause
        effect = cause
    _explain(build.error, [*_explanation(job, target, outcome), *filter(None, [reply.hint])])
    return build


def _lost(job: Job, target: Target, outcome: Outcome[_Reply]) -> CompileResult:
    name = job.launch.source.name
    if outcome.kind == "timed out":
        text = f"Compiling {name} for {target} timed out after {outcome.problem}."
        error = CompilerCrashError(f"{text} TRITONCOMPAT_COMPILE_TIMEOUT allows more.")
        return CompileResult("failed", error=error, stage=TIMED_OUT)
    lines = [f"Triton's compiler crashed on {name} for {target} ({outcome.problem})."]
    lines += _explanation(job, target, outcome) or ["Try other tile sizes, warps or stages, or another Triton release."]
    return CompileResult("failed", error=CompilerCrashError("\n".join(lines)), stage="crashed")


def _explanation(job: Job, target: Target, outcome: Outcome[_Reply]) -> list[str]:
    lines = diagnostics(outcome.stderr)
    if job.contents.has_inline_assembly and target.backend == "hip":
        lines.append(f"The kernel has inline assembly, which for {target} must be AMD's and not PTX.")
    return lines


def _explain(error: Exception, lines: Sequence[str]) -> None:
    """Add to an error's text what the compiler only printed. An error with fields of its own says enough."""
    new = [line for line in lines if line not in str(error)]
    if new and type(error) is RuntimeError:
        error.args = ("\n".join([str(error), *new]),)


def one_line(error: Exception) -> str:
    """An error with its explanation, in a line."""
    more = str(error).splitlines()[1:] if type(error) in (RuntimeError, CompilerCrashError) else []
    return " ".join([summary(error), *(line.strip()[:300] for line in more[:5])])
