"""Run Triton's own `compile` with a watch on each stage, which can stop it once enough is known."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace

from triton.compiler import CompilationError

from tritoncompat._base.locks import ForkSafeLock
from tritoncompat._base.messages import summary
from tritoncompat._base.processes.forked import in_worker
from tritoncompat._triton import backends, knobs
from tritoncompat._triton.compile import amd, listener, registers, shortcut
from tritoncompat._triton.compile.binding import CompileRequest, rebound_compile
from tritoncompat._triton.compile.inspection import FIRST_STAGES, digest, launch_needs, usage
from tritoncompat._triton.protocols import Arguments, CompiledKernelLike
from tritoncompat._triton.results import FRONT_END, HASHING, CompileResult, Goal, LaunchNeeds
from tritoncompat._triton.targets import Limits, Resources, exceeded
from tritoncompat.errors import UnsupportedError

Stage = Callable[[object, Arguments], object]
"""One stage of a backend. It takes the output of the stage before, and adds to the kernel's metadata."""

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


class _Stop(BaseException):
    """Leaves `triton.compile` early, with a result."""

    def __init__(self, result: CompileResult) -> None:
        self.result = result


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
        # The error is the kernel's own if Triton's public calls meet it too.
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


def _result_of(kernel: CompiledKernelLike, request: CompileRequest, plan: Plan) -> CompileResult:
    """Return what the plan's goal asks of a kernel that was compiled in full."""
    if plan.goal == "ir":
        return CompileResult("measured", asm={name: kernel.asm[name] for name in FIRST_STAGES if name in kernel.asm})
    ttgir = kernel.asm.get("ttgir", "")
    resources = usage(kernel.metadata._asdict(), request.target)
    result = CompileResult("compiled", resources, code=digest(ttgir), needs=launch_needs(ttgir))
    if plan.goal == "cache":
        return result
    if plan.goal == "resources":
        return replace(result, status="measured")
    asm = {stage: text for stage, text in kernel.asm.items() if isinstance(text, str) and stage != "source"}
    binary = next((content for content in kernel.asm.values() if isinstance(content, bytes)), None)
    count, spills = registers.of(binary, asm.get("amdgcn", ""))
    return replace(result, asm=asm, registers=count, spills=spills)


def _no_key(*args: object, **kwargs: object) -> str:
    return ""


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
    """One run of `triton.compile`. `stage` is the one that it has reached, and `code` the digest of its TTGIR."""

    def __init__(self, request: CompileRequest, plan: Plan) -> None:
        self._request = request
        self._plan = plan
        self.stage = FRONT_END
        self._estimate: Resources | None = None
        self.code = ""
        self._needs = LaunchNeeds()
        self._asm: dict[str, str] = {}

    def run(self) -> CompileResult:
        request = self._request
        self._backend = backends.backend_for(request.target)
        watched = copy.copy(self._backend)
        # Triton's `hash` remembers each backend that it is called on, which would keep all of this alive.
        vars(watched).update(add_stages=self._add_stages, load_dialects=self._load_dialects, hash=self._backend.hash)
        source = copy.copy(request.source)
        source.make_ir = self._make_ir
        names: dict[str, object] = {"make_backend": lambda target: watched, **request.key_names()}
        events: list[Arguments] = []
        names.update(listener.redirected(lambda **event: events.append(event)))
        if self._plan.goal != "cache":
            self._hash_source()
            # Triton's key takes 0.4 s to compute, and up to 3.4 needs AMD's linker.
            vars(watched)["hash"] = _no_key
            names.update(get_cache_manager=_NoCache, triton_key=_no_key, get_cache_key=_no_key)
            # Files that replace a kernel's IR are found by the source's hash.
            if not knobs.is_on("compilation.override", "TRITON_KERNEL_OVERRIDE"):
                source.hash = _no_key
        compile = rebound_compile(names)
        assert compile is not None
        try:
            kernel = compile(source, target=backends.gpu_target(request.target), options=request.options)
        except _Stop as stop:
            return replace(stop.result, needs=self._needs)
        result = _result_of(kernel, request, self._plan)
        times = next((event["times"] for event in events if not event["cache_hit"]), None)
        return replace(result, estimate=self._estimate, code=self.code or result.code, times=times)

    def _hash_source(self) -> None:
        """Hash the kernel as a launch does first, since that rejects some kernels that would compile."""
        self.stage = HASHING
        source = copy.copy(self._request.source)
        source.fn = copy.copy(source.fn)  # hashing freezes the globals that it reads
        source.hash()
        self.stage = FRONT_END

    def _make_ir(self, *args: object, **kwargs: object) -> object:
        with _front_end:
            return self._request.source.make_ir(*args, **kwargs)

    def _load_dialects(self, context: object) -> None:
        if hasattr(context, "disable_multithreading"):  # or each context keeps a thread pool, which hangs forks
            context.disable_multithreading()
        self._context = context
        self._backend.load_dialects(context)

    def _add_stages(self, stages: dict[str, Stage], *args: object, **kwargs: object) -> None:
        self._backend.add_stages(stages, *args, **kwargs)
        self._stage_names = list(stages)
        self._allocate: Stage | None = None
        if self._plan.shortcut and not self._request.is_steered:
            self._allocate = shortcut.allocation_stage(self._backend, self._request.options, args, kwargs)
        for name, stage in stages.items():
            stages[name] = functools.partial(self._run_stage, name, stage)

    def _run_stage(self, name: str, stage: Stage, module: object, metadata: Arguments) -> object:
        plan = self._plan
        is_last = name == self._stage_names[-1]
        if plan.goal == "assembly" and self.stage != FRONT_END:
            self._asm[self.stage] = str(module)  # read here, since a file of the user's may have replaced it
        self.stage = name
        if name == "llir":
            self._before_lowering(module, metadata)
        if name == "hsaco" and plan.goal == "assembly":
            if plan.links:
                amd.assemble_and_link(self._backend, stage, str(module), metadata)
            output: object = b""
        else:
            output = stage(module, metadata)
        if plan.goal == "ir":
            raise _Stop(CompileResult("measured", asm={name: str(output)}))
        if "shared" in metadata:
            resources = usage(metadata, self._request.target)
            if is_last and plan.goal == "assembly":
                if not isinstance(output, bytes):
                    self._asm[name] = str(output)
                count, spills = registers.of(output, self._asm.get("amdgcn", ""))
                result = CompileResult("compiled", resources, self._estimate, self.code, self._asm)
                raise _Stop(replace(result, registers=count, spills=spills))
            if self._is_enough(resources):
                raise _Stop(CompileResult("measured", resources, self._estimate, self.code))
        return output

    def _before_lowering(self, module: object, metadata: Arguments) -> None:
        """Stop if the TTGIR tells enough. All before the lowering to LLVM takes a fraction of a compile's time."""
        plan = self._plan
        text = str(module)
        self.code = digest(text)
        self._needs = launch_needs(text)
        if self._allocate is not None:
            # The passes change the module. Code that will run is lowered from the original, in one go as in a launch.
            scratch = module if plan.goal == "resources" else shortcut.parse(text, self._context)
            figures = None if scratch is None else shortcut.figures(self._allocate, scratch, metadata)
            if figures is not None:
                estimate = usage(figures, self._request.target)
                if self._is_enough(estimate):
                    raise _Stop(CompileResult("measured", estimate, code=self.code))
                self._estimate = estimate
        if plan.is_first_with is not None and not plan.is_first_with(self.code):
            raise _Stop(CompileResult("duplicate", self._estimate, code=self.code))

    def _is_enough(self, resources: Resources) -> bool:
        return self._plan.goal == "resources" or exceeded(resources, self._plan.limits) is not None
