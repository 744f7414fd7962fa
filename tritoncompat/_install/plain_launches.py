"""Under `install`: compile launches that have no tuner in the service, and rescue those that overflow or crash."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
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
from tritoncompat._triton.compile import amd, disk_cache
from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat._triton.protocols import CompiledKernelLike, ConfigLike, JitFunction, SourceLike
from tritoncompat._triton.results import CRASHED, TIMED_OUT
from tritoncompat._triton.targets import Limits, Target
from tritoncompat._triton.tuner import stock


class PlainLaunches:
    """Stands between a jitted function and the compiler.

    A kernel that is too big is replaced when it is loaded, so that a `warmup` still shows its real size. With
    `rescues_at_once`, for a Triton whose loading cannot be watched, that is done when it is compiled.
    """

    def __init__(self) -> None:
        self.rescues_at_once = False
        self._warnings = Warnings()

    def compile(
        self, compile: Callable[..., CompiledKernelLike], source: SourceLike, **arguments: Any
    ) -> CompiledKernelLike:
        """Take the place of `triton.compile`, which afterwards finds its kernel in the cache."""
        request = _request(source, arguments)
        if request is None:
            return compile(source, **arguments)
        ahead.look_for_kernels()
        (result,) = service.compile([CompileJob(request, "cache")])
        given = Candidate(_config(request), request, result, limits())
        # Older releases load a kernel with too many warps, and leave it to the driver to refuse each launch.
        has_too_many_warps = _warps_that_fit(request, given.limits) < request.options["num_warps"]
        if result.status == "failed" or has_too_many_warps or (self.rescues_at_once and given.is_too_big):
            rescued = self._rescued(given)
            if rescued is not None:
                return rescued
        has_timed_out = result.stage == TIMED_OUT and settings.compile_timeout() is not None
        if result.error is not None and (result.stage == CRASHED or has_timed_out):
            raise result.error
        return compile(source, **arguments)  # any other error is raised in Triton's own way

    def replacement(self, compiled: CompiledKernelLike) -> CompiledKernelLike | None:
        """Return a kernel to load in place of one that is too big. Tuners and Inductor have other configs to try."""
        if not kernels.was_compiled_by_its_launch(compiled) or runs.is_under_tuner(compiled.src.fn):
            return None
        request = CompileRequest.of_compiled(compiled)
        return self._rescued(Candidate(_config(request), request, disk_cache.result_of(compiled, request), limits()))

    def _rescued(self, given: Candidate) -> CompiledKernelLike | None:
        """Return the compiled kernel that takes the place of `given`, with a warning, or None if there is none."""
        found = rescue(given)
        if found is None:
            return None
        self._warnings.warn(found.message, once=found.request.name)
        compiled: CompiledKernelLike = found.request.compile()
        return compiled


@dataclass(frozen=True)
class Rescue:
    """A build of a kernel that launches where the one that was asked for does not. `message` says what differs."""

    candidate: Candidate
    request: CompileRequest
    message: str


def rescue(given: Candidate) -> Rescue | None:
    """Look for a build that may launch in place of one that is too big or does not compile.

    Only what leaves a kernel's meaning alone is changed: its warps, its stages, and last of all whether LLVM optimises
    it. This needs no driver, so `check` can ask it too.
    """
    request = given.request
    if request is None:
        return None
    start = given
    warps = _warps_that_fit(request, given.limits)
    if warps < request.options["num_warps"]:
        # A parameter named `num_warps` keeps its value, since the host may have sized a buffer by it.
        start = _compiled(replace(request, options={**request.options, "num_warps": warps}), given.limits)
    final = _with_fewer_stages(start)
    if not final.may_launch and start.result.stage == CRASHED:
        final = _without_llvm_optimization(start) or final
    if final is given or not final.may_launch or final.request is None:
        return None
    message = f"{request.name} {_problem(given, request)} on {request.target}. {_changes(request, final.request)}"
    return Rescue(final, final.request, message)


def _warps_that_fit(request: CompileRequest, gpu: Limits) -> int:
    """Return the request's warps, or the largest power of two that the GPU takes if they are too many."""
    warps: int = request.options["num_warps"]
    while gpu.threads is not None and warps > 1 and warps * request.target.warp_size > gpu.threads:
        warps //= 2
    return warps


def _compiled(request: CompileRequest, gpu: Limits) -> Candidate:
    job = CompileJob(request, "cache", gpu)
    if request.target.backend == "hip" and not amd.can_link(request.target):
        # Only `check` gets here, on a machine without ROCm, and it needs no binary. The kept figures do not tell an
        # unoptimised build from the usual one, so they are left alone.
        job = CompileJob(request, "assembly", gpu, may_estimate=request.is_optimized)
    (result,) = service.compile([job])
    return Candidate(_config(request), request, result, gpu)


def _with_fewer_stages(given: Candidate) -> Candidate:
    """Return the candidate with the most stages that may launch, or else the last one that was tried."""
    request = given.request
    assert request is not None

    def assess(configs: Sequence[ConfigLike]) -> list[Candidate]:
        return [_compiled(request.with_stages(config.num_stages), given.limits) for config in configs]

    (final,) = policy.select([given], assess, policy.Rules()).final
    return final


def _without_llvm_optimization(crashed: Candidate) -> Candidate | None:
    """Return a build of a kernel that has crashed the compiler, if LLVM's optimiser was to blame."""
    assert crashed.request is not None
    candidate = _compiled(replace(crashed.request, skipped_optimizer="llvm"), crashed.limits)
    if candidate.is_too_big:
        candidate = _with_fewer_stages(candidate)
    # Any other build could be left for the launch to compile, but this one must come from a worker.
    return candidate if candidate.result.status == "compiled" else None


def _problem(given: Candidate, request: CompileRequest) -> str:
    """Say why a launch fails as it is written, in words that follow the kernel's name."""
    warps = request.options["num_warps"]
    if _warps_that_fit(request, given.limits) < warps:
        return f"needs {warps * request.target.warp_size:,} threads, and the limit is {given.limits.threads:,}"
    if given.result.error is not None:
        return f"does not compile ({one_line(given.result.error)})"
    return given.verdict.reason


def _changes(given: CompileRequest, final: CompileRequest) -> str:
    """Say in a sentence how a rescued build differs from the one that was asked for."""
    changes = [
        f"{name}={final.options[name]} in place of {given.options[name]}"
        for name in ("num_warps", "num_stages")
        if final.options[name] != given.options[name]
    ]
    if not final.is_optimized:
        changes.append("LLVM's optimiser off, as under DISABLE_LLVM_OPT=1, which may be slower")
    return f"It runs with {' and '.join(changes)}."


def _request(source: SourceLike, arguments: Mapping[str, Any]) -> CompileRequest | None:
    """Return None for a compile that is left to Triton: a tuner's, which the service has seen, or a foreign GPU's."""
    # Code that calls a jitted function's `compile` itself may pass a file of IR, and no target.
    function: JitFunction | None = getattr(source, "fn", None)
    gpu_target = arguments.get("target")
    if function is None or in_worker() or runs.is_under_tuner(function) or disk_cache.is_bypassed():
        return None
    if getattr(gpu_target, "backend", "") not in ("cuda", "hip"):
        return None
    target = Target.parse(gpu_target)
    if target != current_target():
        return None
    return CompileRequest(function, source, target, dict(arguments["options"]))


def _config(request: CompileRequest) -> ConfigLike:
    return stock.config_of_stages(request.options["num_stages"])
