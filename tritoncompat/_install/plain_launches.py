"""Under `install`: compile launches that have no tuner in the service, and rescue those that overflow or crash."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tritoncompat._autotune import runs
from tritoncompat._autotune.launch_lists import ahead
from tritoncompat._base import settings
from tritoncompat._base.messages import Warnings
from tritoncompat._base.processes.forked import in_worker
from tritoncompat._prune import policy
from tritoncompat._prune.policy import Candidate
from tritoncompat._prune.service import service
from tritoncompat._prune.tasks import CompileJob, one_line
from tritoncompat._shim.targets import current_target, limits
from tritoncompat._triton import kernels
from tritoncompat._triton.compile import disk_cache
from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.results import CRASHED, TIMED_OUT
from tritoncompat._triton.targets import Target
from tritoncompat._triton.tuner import stock


class PlainLaunches:
    """Stands between a jitted function and the compiler.

    A kernel that is too big is replaced when it is loaded, so that a `warmup` still shows its real size. With
    `rescues_at_once`, for a Triton whose loading cannot be watched, that is done when it is compiled.
    """

    def __init__(self) -> None:
        self.rescues_at_once = False
        self._warnings = Warnings()

    def compile(self, compile: Callable[..., Any], source: Any, **arguments: Any) -> Any:
        """Take the place of `triton.compile`, which afterwards finds its kernel in the cache."""
        request = _request(source, arguments)
        if request is None:
            return compile(source, **arguments)
        ahead.look_for_kernels()
        given = Candidate(_config(request), request, service.compile([CompileJob(request, "cache")])[0], limits())
        result = given.result
        is_refused = result.status == "failed" or (self.rescues_at_once and given.is_too_big)
        if is_refused and (smaller := self._with_fewer_stages(given, request)) is not None:
            return smaller
        has_timed_out = result.stage == TIMED_OUT and settings.compile_timeout() is not None
        if result.error is not None and (result.stage == CRASHED or has_timed_out):
            raise result.error
        return compile(source, **arguments)  # any other error is raised in Triton's own way

    def replacement(self, compiled: Any) -> Any | None:
        """Return a kernel to load in place of one that is too big. Tuners and Inductor have other configs to try."""
        if not kernels.was_compiled_by_its_launch(compiled) or runs.is_under_tuner(compiled.src.fn):
            return None
        request = CompileRequest.of_compiled(compiled)
        given = Candidate(_config(request), request, disk_cache.result_of(compiled, request), limits())
        return self._with_fewer_stages(given, request)

    def _with_fewer_stages(self, given: Candidate, request: CompileRequest) -> Any | None:
        def assess(configs: Sequence[ConfigLike]) -> list[Candidate]:
            jobs = [CompileJob(request.with_stages(config.num_stages), "cache", given.limits) for config in configs]
            rows = zip(configs, jobs, service.compile(jobs), strict=True)
            return [Candidate(config, job.request, result, given.limits) for config, job, result in rows]

        (final,) = policy.select([given], assess, policy.Rules()).final
        if final is given or not final.may_launch or final.request is None:
            return None
        error = given.result.error
        problem = given.verdict.reason if error is None else f"does not compile ({one_line(error)})"
        self._warnings.warn(
            f"{request.name} {problem} on {request.target}. It runs with num_stages={final.config.num_stages} in place "
            f"of {given.config.num_stages}.",
            once=request.name,
        )
        return final.request.compile()


def _request(source: Any, arguments: Mapping[str, Any]) -> CompileRequest | None:
    """Return None for a compile that is left to Triton: a tuner's, which the service has seen, or a foreign GPU's."""
    gpu_target, function = arguments.get("target"), getattr(source, "fn", None)
    if function is None or in_worker() or runs.is_under_tuner(function) or disk_cache.is_bypassed():
        return None
    if (
        getattr(gpu_target, "backend", "") not in ("cuda", "hip")
        or (target := Target.parse(gpu_target)) != current_target()
    ):
        return None
    return CompileRequest(function, source, target, dict(arguments["options"]))


def _config(request: CompileRequest) -> ConfigLike:
    return stock.config_of_stages(request.options["num_stages"])
