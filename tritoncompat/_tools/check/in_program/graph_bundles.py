"""In the program of `warm`: what a bundle needs of Inductor's kernels, beside their compiles."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence

from tritoncompat._base.processes.background import Reporters
from tritoncompat._install.inductor import bundle
from tritoncompat._prune.policy import Candidate
from tritoncompat._prune.service import service
from tritoncompat._prune.tasks import CompileJob
from tritoncompat._tools.check import records
from tritoncompat._tools.check.in_program import launch_reports
from tritoncompat._tools.check.settings import DryRunSettings
from tritoncompat._triton import backends
from tritoncompat._triton.compile import c_modules, registers
from tritoncompat._triton.compile.binding import CompileRequest


class GraphBundler:
    """Adds to a bundle what Inductor needs beside the compiles that judging its kernels has made."""

    def __init__(self, settings: DryRunSettings) -> None:
        self._settings = settings
        self._forks = Reporters(settings.pipe, 1)
        self._has_modules = False

    def add(self, candidate: Candidate, *, is_users: bool) -> None:
        """Build the C modules that a kernel needs. Inductor launches its own kernels itself, so they share one set."""
        problem = ""
        if candidate.request and candidate.result.status == "compiled" and (is_users or not self._has_modules):
            problem = c_modules.build_c_modules(candidate.request)
            self._has_modules = True
        records.write(self._settings.records, launch_reports.bundled(self._settings.target, {}, problem))

    def add_for_workers(self, requests: Sequence[CompileRequest]) -> None:
        """Compile again if Inductor's workers would have other keys than the program.

        Some builds of torch name a ptxas of their own, after Triton has noted the version of its own in the program.
        """
        self._forks.start(functools.partial(self._compile_as_worker, requests))

    def _compile_as_worker(self, requests: Sequence[CompileRequest]) -> None:
        records.write(self._settings.records, records.Reporter(os.getsid(0)))
        target = self._settings.target
        in_program = backends.toolchain(target)
        bundle.set_up_as_worker()
        backends.forget_toolchain(target)
        if backends.toolchain(target) != in_program:
            service.compile([CompileJob(request, "cache") for request in requests])


def registers_of(candidate: Candidate) -> int | None:
    """Read a kernel's registers from its binary, since a compile into the cache does not count them."""
    if candidate.request is None or candidate.result.status != "compiled":
        return None
    compiled = candidate.request.compile()
    return registers.of(compiled.kernel, compiled.asm.get("amdgcn", ""))[0]
