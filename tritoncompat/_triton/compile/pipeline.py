"""Run Triton's own `compile` with a watch on each stage, which can stop it once enough is known.

Read from a kernel's code what its launch must provide, what it uses, and whether it is bound to fault.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import triton
from triton.compiler import CompilationError, make_backend

from tritoncompat._base.locks import ForkSafeLock
from tritoncompat._base.messages import summary
from tritoncompat._base.processes.forked import in_worker
from tritoncompat._triton import backends, knobs
from tritoncompat._triton.compile import amd, listener, registers, shortcut
from tritoncompat._triton.compile.binding import CompileRequest, rebound_compile
from tritoncompat._triton.protocols import Arguments
from tritoncompat._triton.results import FRONT_END, HASHING, CompileResult, Goal, LaunchNeeds, Resources, exceeded
from tritoncompat._triton.targets import Limits
from tritoncompat.errors import UnsupportedError

FIRST_STAGES = ("ttir", "ttgir")
"""The names of a kernel's earliest IR. Gluon has only the second."""

Metadata = dict[str, Any]
Stage = Callable[[Any, Metadata], Any]

# Triton's front end enters warnings.catch_warnings, which two threads cannot do at once.
_front_end = ForkSafeLock()


# What our own code meets where Triton has renamed or reshaped something that it uses.
SIGNS_OF_A_CHANGE = (AttributeError, TypeError, LookupError, NameError, ImportError)


@dataclass(frozen=True)
class Plan:
    """How to compile one request.

    Only the goal "cache" touches Triton's cache. The compile stops early if the kernel exceeds `limits`, or if
    `is_first_with` refuses the digest of its code. With `shortcut`, the resources are read right after allocation.
    Without `links`, AMD code ends as text.
    """

    goal: Goal
    shortcut: bool = False
    limits: Limits | None = None
    is_first_with: Callable[[str], bool] | None = None
    links: bool = True


class Stop(BaseException):
    """Leaves `triton.compile` early, with a result."""


def run(request: CompileRequest, plan: Plan) -> CompileResult:
    """Compile in this process. An error of the compiler's is part of the result."""
    if request.is_optimized:
        return _run(request, plan)
    can_follow = request.source is not None and rebound_compile(request.key_names()) is not None
    if not in_worker() or not can_follow or knobs.is_on("compilation.always_compile", "TRITON_ALWAYS_COMPILE"):
        reason = "A build with optimisation off needs a worker process and Triton's cache."
        return CompileResult("unknown", error=UnsupportedError(reason))
    with knobs.switched(request.switch, "1"):
        return _run(request, plan)


def _run(request: CompileRequest, plan: Plan) -> CompileResult:
    if request.source is None:
        return _run_in_public(request, plan, "its launch path cannot be followed")
    if rebound_compile({}) is None:
        return _run_in_public(request, plan, "the stages of triton.compile cannot be followed")
    compilation = _Compilation(request, plan)
    try:
        return compilation.run()
    except Exception as error:
        failed = CompileResult("failed", code=compilation.code, error=error, stage=compilation.stage)
    if isinstance(failed.error, SIGNS_OF_A_CHANGE) and failed.stage != HASHING:
        second = _run_in_public(request, plan, f"following triton.compile fails with {summary(failed.error)}")
        if second.status != "unknown" and type(second.error) is not type(failed.error):
            return second
    return failed


def _run_in_public(request: CompileRequest, plan: Plan, reason: str) -> CompileResult:
    """Compile in full with Triton's public calls, which is slower and gives the same answer."""
    with contextlib.ExitStack() as stack:
        if plan.goal != "cache" and in_worker():  # Triton's key misses some changes of a kernel
            stack.enter_context(knobs.cache_in(stack.enter_context(tempfile.TemporaryDirectory())))
        try:
            return replace(_result_of(request.compile(), request, plan), fallback=reason)
        except Exception as error:
            if request.target.backend == "hip" and not amd.can_link(request.target):
                unknown = UnsupportedError(f"With this Triton {reason}, and a full compile needs AMD's linker.")
                return CompileResult("unknown", error=unknown, fallback=reason)
            stage = FRONT_END if isinstance(error, CompilationError) else "compile"
            return CompileResult("failed", error=error, stage=stage, fallback=reason)


def _result_of(kernel: Any, request: CompileRequest, plan: Plan) -> CompileResult:
    resources, code = usage(kernel.metadata._asdict(), request), digest(kernel.asm.get("ttgir", ""))
    result = CompileResult("compiled", resources, code=code, needs=launch_needs(kernel.asm.get("ttgir", "")))
    if plan.goal == "ir":
        return CompileResult("measured", asm={name: kernel.asm[name] for name in FIRST_STAGES if name in kernel.asm})
    if plan.goal != "assembly":
        return result if plan.goal == "cache" else replace(result, status="measured")
    asm = {stage: text for stage, text in kernel.asm.items() if isinstance(text, str) and stage != "source"}
    binary = next((content for content in kernel.asm.values() if isinstance(content, bytes)), None)
    count, spills = registers.of(binary, asm.get("amdgcn", ""))
    return replace(result, asm=asm, registers=count, spills=spills)


def is_steered(request: CompileRequest) -> bool:
    """Whether a file or a hook of the user's may change what a stage gives."""
    runtime = getattr(getattr(triton, "knobs", None), "runtime", None)
    return (
        bool(request.options.get("ir_override"))
        or knobs.is_on("compilation.override", "TRITON_KERNEL_OVERRIDE")
        or getattr(runtime, "add_stages_inspection_hook", None) is not None
    )


def usage(metadata: Metadata, request: CompileRequest) -> Resources:
    threads = metadata["num_warps"] * request.target.warp_size
    return Resources(metadata["shared"], metadata.get("tmem_size") or 0, threads)


def digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()


class _NoCache:
    """A cache manager that finds and keeps nothing."""

    def __init__(self, key: str) -> None:
        pass

    def get_group(self, name: str) -> None:
        return None

    def get_file(self, name: str) -> str:
        return os.path.join(tempfile.gettempdir(), name)  # USE_IR_LOC writes there

    def put(self, data: object, name: str, binary: bool = True) -> str:
        return name


class _Compilation:
    def __init__(self, request: CompileRequest, plan: Plan) -> None:
        self._request, self._plan = request, plan
        self.stage = FRONT_END
        self._estimate: Resources | None = None
        self.code = ""
        self._needs = LaunchNeeds()
        self._asm: dict[str, str] = {}

    def run(self) -> CompileResult:
        request = self._request
        gpu_target = backends.gpu_target(request.target)
        self._backend = make_backend(gpu_target)
        watched = copy.copy(self._backend)
        # Triton's `hash` remembers each backend that it is called on, which would keep all of this alive.
        vars(watched).update(add_stages=self._add_stages, load_dialects=self._load_dialects, hash=self._backend.hash)
        source = copy.copy(request.source)
        source.make_ir = self._make_ir
        names: dict[str, Any] = {"make_backend": lambda target: watched, **request.key_names()}
        events: list[Arguments] = []
        names.update(listener.redirected(lambda **event: events.append(event)))
        if self._plan.goal != "cache":
            self._hash_source()
            # Triton's key takes 0.4 s to compute, and up to 3.4 needs AMD's linker.
            source.hash = watched.hash = str
            names.update(get_cache_manager=_NoCache, triton_key=str, get_cache_key=lambda *args, **kwargs: "")
            if knobs.is_on("compilation.override", "TRITON_KERNEL_OVERRIDE"):
                source.hash = request.source.hash
        compile = rebound_compile(names)
        assert compile is not None
        try:
            kernel = compile(source, target=gpu_target, options=request.options)
        except Stop as stop:
            result: CompileResult = stop.args[0]
            return replace(result, needs=self._needs)
        result = _result_of(kernel, request, self._plan)
        times = next((event["times"] for event in events if not event["cache_hit"]), None)
        return replace(result, estimate=self._estimate, code=self.code or result.code, times=times)

    def _hash_source(self) -> None:
        """A launch hashes the kernel first, which rejects some that would compile."""
        self.stage = HASHING
        source = copy.copy(self._request.source)
        source.fn = copy.copy(source.fn)  # hashing freezes the globals that it reads
        source.hash()
        self.stage = FRONT_END

    def _make_ir(self, *args: Any, **kwargs: Any) -> Any:
        with _front_end:
            return self._request.source.make_ir(*args, **kwargs)

    def _load_dialects(self, context: Any) -> None:
        if hasattr(context, "disable_multithreading"):  # or each context keeps a thread pool, which hangs forks
            context.disable_multithreading()
        self._context = context
        self._backend.load_dialects(context)

    def _add_stages(self, stages: dict[str, Stage], *args: Any, **kwargs: Any) -> None:
        self._backend.add_stages(stages, *args, **kwargs)
        self._names = list(stages)
        self._allocate: Stage | None = None
        if self._plan.shortcut and not is_steered(self._request):
            self._allocate = shortcut.allocation_stage(self._backend, self._request.options, args, kwargs)
        for name, stage in stages.items():
            stages[name] = functools.partial(self._run_stage, name, stage)

    def _run_stage(self, name: str, stage: Stage, module: Any, metadata: Metadata) -> Any:
        plan = self._plan
        is_last = name == self._names[-1]
        if plan.goal == "assembly" and self.stage != FRONT_END:
            self._asm[self.stage] = str(module)  # read here, since a file of the user's may have replaced it
        self.stage = name
        if name == "llir":
            self._before_lowering(module, metadata)
        if name == "hsaco" and plan.goal == "assembly":
            if plan.links:
                amd.assemble_and_link(self._backend, stage, module, metadata)
            output = b""
        else:
            output = stage(module, metadata)
        if plan.goal == "ir":
            raise Stop(CompileResult("measured", asm={name: str(output)}))
        if "shared" in metadata:
            resources = usage(metadata, self._request)
            if is_last and plan.goal == "assembly":
                if not isinstance(output, bytes):
                    self._asm[name] = str(output)
                count, spills = registers.of(output, self._asm.get("amdgcn", ""))
                result = CompileResult("compiled", resources, self._estimate, self.code, self._asm)
                raise Stop(replace(result, registers=count, spills=spills))
            if self._is_enough(resources):
                raise Stop(CompileResult("measured", resources, self._estimate, self.code))
        return output

    def _before_lowering(self, module: Any, metadata: Metadata) -> None:
        """Everything up to here takes a fraction of the time that is still to come."""
        plan = self._plan
        text = str(module)
        self.code, self._needs = digest(text), launch_needs(text)
        if self._allocate is not None:
            # The passes change the module. Code that will run is lowered from the original, in one go as in a launch.
            scratch = module if plan.goal == "resources" else shortcut.parse(text, self._context)
            figures = None if scratch is None else shortcut.figures(self._allocate, scratch, metadata)
            if figures is not None:
                estimate = usage(figures, self._request)
                if self._is_enough(estimate):
                    raise Stop(CompileResult("measured", estimate, code=self.code))
                self._estimate = estimate
        if plan.is_first_with is not None and not plan.is_first_with(self.code):
            raise Stop(CompileResult("duplicate", self._estimate, code=self.code))

    def _is_enough(self, resources: Resources) -> bool:
        return self._plan.goal == "resources" or exceeded(resources, self._plan.limits) is not None


_CONSTANT = re.compile(r"(%[\w$.-]+) = arith\.constant (-?\d+) : i32")
# A copy's coordinates, and then the width of its elements, which the first shaped type on the line has.
_TMA_COPY = re.compile(r"async_tma_(?:copy_\w+|reduce \w+,) %\S+\[([^\]]*)\].*? : .*?<(?:\d+x)+[a-z]+(\d+)")

# The instructions of each kind of hardware, by the field that reports it. In PTX a predicate may come first.
INSTRUCTIONS = {
    "tensor_cores": r"(?m)^\s*(@\S+ +)?(mma\.s|wgmma\.mma_async|tcgen05\.mma|v_(s?mfma|s?wmma))",
    "tma": r"(?m)^\s*(@\S+ +)?(cp\.(reduce\.)?async\.bulk\.tensor|tensor_(load_to|store_from)_lds)",
}


def code_uses(hardware: str, asm: Mapping[str, str]) -> bool | None:
    """Say whether a kernel's assembly has one of the `INSTRUCTIONS`. None if there is no assembly."""
    assembly = asm.get("ptx") or asm.get("amdgcn")
    return re.search(INSTRUCTIONS[hardware], assembly) is not None if assembly else None


def launch_needs(ttgir: str) -> LaunchNeeds:
    return LaunchNeeds("global_scratch_alloc" in ttgir, _misaligned_offset(ttgir) if "async_tma_" in ttgir else 0)


def _misaligned_offset(ttgir: str) -> int:
    for function in ttgir.split("tt.func"):  # each names its values anew
        constants = dict(_CONSTANT.findall(function))
        for coordinates, bits in _TMA_COPY.findall(function):
            offset = int(constants.get(coordinates.rpartition(",")[2].strip(), 0)) * int(bits) // 8
            if offset % 16:
                return offset
    return 0
