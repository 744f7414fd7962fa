"""Compile one request in a worker, and turn whatever becomes of that into a `CompileResult`."""

from __future__ import annotations

import itertools
import pickle
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tritoncompat._model.compiles import CRASHED, FRONT_END, TIMED_OUT, CompileResult
from tritoncompat._probes.targets import current_target
from tritoncompat._process import pool
from tritoncompat._process.forked import Outcome, in_worker
from tritoncompat._triton import backends, knobs
from tritoncompat._triton.compile import amd, pipeline
from tritoncompat._triton.compile.contents import Contents
from tritoncompat._triton.compile.request import CompileRequest
from tritoncompat._triton.tuner.stock import CompileTimeAssertionFailure
from tritoncompat.errors import CompilerCrashError, UnsupportedError, causes, diagnostics, summary


@dataclass(frozen=True)
class Reply:
    """A result that can be pickled, which drops an error's causes."""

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
        error, *others = map(_picklable, causes(result.error))
        return Reply(replace(result, error=error), others, self._hint(result), was_forked=True)

    def result_of(self, outcome: Outcome[Reply]) -> CompileResult:
        reply = outcome.value
        if reply is None:
            return self._lost(outcome)
        result, goal = reply.result, self.plan.goal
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
        _explain(result.error, [*self._explanation(outcome), *filter(None, [reply.hint])])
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
        if self.request.target.backend != "hip" or "PassManager::run failed" not in str(failed.error):
            return ""
        with knobs.switched(amd.BUFFER_OPS, "0"):
            if pipeline.run(self.request, pipeline.Plan("assembly")).error is not None:
                return ""
        return f"It compiles with buffer operations off: set {amd.BUFFER_OPS}=0."

    def _lost(self, outcome: Outcome[Reply]) -> CompileResult:
        subject = f"{self.request.name} for {self.request.target}"
        if outcome.kind == "timed out":
            text = f"Compiling {subject} timed out after {outcome.problem}. TRITONCOMPAT_COMPILE_TIMEOUT allows more."
            return CompileResult("failed", error=CompilerCrashError(text), stage=TIMED_OUT)
        lines = [f"Triton's compiler crashed on {subject} ({outcome.problem})."]
        lines += self._explanation(outcome) or ["Try other tile sizes, warps or stages, or another Triton release."]
        return CompileResult("failed", error=CompilerCrashError("\n".join(lines)), stage=CRASHED)

    def _explanation(self, outcome: Outcome[Reply]) -> list[str]:
        lines, target = diagnostics(outcome.stderr), self.request.target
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
