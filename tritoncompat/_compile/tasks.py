"""The tasks of the compile service: where the result of each may be found, and what to do if it is not."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from tritoncompat._compile import claims
from tritoncompat._compile.claims import Claim
from tritoncompat._compile.figures import Figures
from tritoncompat._compile.worker import Reply, Work
from tritoncompat._model import files, settings
from tritoncompat._model.compiles import TIMED_OUT, CompileResult, Goal, exceeded
from tritoncompat._model.targets import Limits
from tritoncompat._probes import cache
from tritoncompat._process.forked import Outcome
from tritoncompat._triton.compile import bundled, c_modules, disk_cache
from tritoncompat._triton.compile.contents import Contents
from tritoncompat._triton.compile.pipeline import Plan
from tritoncompat._triton.compile.request import CompileRequest
from tritoncompat.errors import MACHINE_TROUBLE, causes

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
        self.job, self._figures = job, figures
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
        if not self.is_in_cache():
            self.result = self._known_without_binary()
        return self.result is not None

    @functools.cached_property
    def work(self) -> Work:
        job = self.job
        # Without limits, a compile for a launch has no use for an early figure.
        estimates = job.may_estimate and (job.goal != "cache" or job.limits is not None)
        is_first = functools.partial(claims.is_first_with, self.family, self.key) if self.family else None
        plan = Plan(job.goal, estimates and self._figures.trusts_shortcut, job.limits, is_first)
        return Work(job.request, self._contents, plan)

    def do(self) -> Reply:
        return self.work.do()

    def finish(self, outcome: Outcome[Reply]) -> bool:
        request, result = self.job.request, self.work.result_of(outcome)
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
        elif self.key and request.is_optimized:
            bundled.note_miss(request.name, request.target)
        return True

    @functools.cached_property
    def _contents(self) -> Contents:
        return Contents(self.job.request)

    def _note_io_error(self) -> None:
        self.io_errors += 1

    def _known_without_binary(self) -> CompileResult | None:
        job = self.job
        if job.goal == "ir":
            return None
        if job.goal != "cache":
            is_assembly = job.goal == "assembly"
            return self._figures.get(job.request, self._contents, assembly=is_assembly) if job.may_estimate else None
        if timed_out := _timed_out.get((self.key, settings.compile_timeout())):
            return timed_out
        needs = bundled.too_big(disk_cache.key_in_bundle(job.request)) if self.key and bundled.is_in_use() else None
        if exceeded(needs, job.limits):
            return CompileResult("measured", needs)
        known = self._figures.get(job.request, self._contents)
        if known is None or exceeded(known.resources, job.limits):
            return known
        if self.family and not claims.is_first_with(self.family, self.key, known.code):
            return replace(known, status="duplicate")
        return None


class LauncherTask:
    """Builds the C module that launches a kernel, while the kernel compiles."""

    is_thread_safe = True

    def __init__(self, request: CompileRequest) -> None:
        self._request = request
        self.claim = Claim(cache.key("launcher", repr(request.source.signature), str(request.target)))

    def is_done_elsewhere(self) -> bool:
        return self.claim.was_refused

    def do(self) -> None:
        c_modules.build_launcher(self._request)

    def finish(self, outcome: Outcome[None]) -> bool:
        return True


def _is_io_error(error: Exception) -> bool:
    return any(isinstance(each, OSError | MemoryError) or MACHINE_TROUBLE.search(str(each)) for each in causes(error))
