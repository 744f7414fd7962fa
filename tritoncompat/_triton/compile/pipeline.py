"""Run Triton's own `compile` with a watch on each stage, which can stop it once enough is known."""

from __future__ import annotations

import copy
import functools
import hashlib
import inspect
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import triton
from triton.compiler import compiler, make_backend

from tritoncompat._model.compiles import FRONT_END, CompileResult, exceeded
from tritoncompat._model.locks import ForkSafeLock
from tritoncompat._model.results import Resources
from tritoncompat._model.targets import Limits
from tritoncompat._triton import knobs
from tritoncompat._triton.compile import amd, registers, shortcut
from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat._triton.rebinding import rebind
from tritoncompat.errors import UnsupportedError

Metadata = dict[str, Any]
Stage = Callable[[Any, Metadata], Any]

# Triton's front end enters warnings.catch_warnings, which two threads cannot do at once.
_front_end = ForkSafeLock()


@dataclass(frozen=True)
class Plan:
    """How far to compile.

    "figures" stops when the resources are known, and "assembly" goes to the end. Neither touches Triton's cache.
    "launch" leaves the kernel in that cache, unless it exceeds `limits` or `claim` refuses the digest of its code.
    With `shortcut`, the resources are read right after allocation. Without `links`, AMD code ends as text.
    """

    goal: Literal["figures", "assembly", "launch"]
    shortcut: bool = False
    limits: Limits | None = None
    claim: Callable[[str], bool] | None = None
    links: bool = True


class Stop(BaseException):
    """Leaves `triton.compile` early, with a result."""


def run(launch: CompileRequest, plan: Plan) -> CompileResult:
    """Compile in this process. An error of the compiler's is part of the result."""
    compilation = _Compilation(launch, plan)
    try:
        return compilation.run()
    except UnsupportedError as error:
        return CompileResult("unknown", error=error, stage=compilation.stage)
    except Exception as error:
        return CompileResult("failed", code=compilation.code, error=error, stage=compilation.stage)


def rebound_compile(names: Mapping[str, Any]) -> Any:
    """A copy of `triton.compile` that sees `names` in place of its globals."""
    function = inspect.unwrap(compiler.compile)
    if not {"make_backend", "get_cache_manager"} <= set(getattr(getattr(function, "__code__", None), "co_names", ())):
        raise UnsupportedError("triton.compile has been replaced by code whose stages cannot be followed")
    return rebind(function, names)


def is_steered(launch: CompileRequest) -> bool:
    """Whether a file or a hook of the user's may change what a stage gives."""
    runtime = getattr(getattr(triton, "knobs", None), "runtime", None)
    return (
        bool(launch.options.get("ir_override"))
        or knobs.is_on("compilation.override", "TRITON_KERNEL_OVERRIDE")
        or getattr(runtime, "add_stages_inspection_hook", None) is not None
    )


def usage(metadata: Metadata, launch: CompileRequest) -> Resources:
    threads = metadata["num_warps"] * launch.target.warp_size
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
    def __init__(self, launch: CompileRequest, plan: Plan) -> None:
        self._launch, self._plan = launch, plan
        self.stage = FRONT_END
        self._estimate: Resources | None = None
        self.code = ""
        self._asm: dict[str, str] = {}

    def run(self) -> CompileResult:
        launch = self._launch
        self._backend = make_backend(launch.target)
        watched = copy.copy(self._backend)
        # Triton's `hash` remembers each backend that it is called on, which would keep all of this alive.
        vars(watched).update(add_stages=self._add_stages, load_dialects=self._load_dialects, hash=self._backend.hash)
        source = copy.copy(launch.source)
        source.make_ir = self._make_ir
        names: dict[str, Any] = {"make_backend": lambda target: watched}
        if self._plan.goal != "launch":
            self._hash_source()
            # Triton's key takes 0.4 s to compute, and up to 3.4 needs AMD's linker.
            source.hash = watched.hash = str
            names.update(get_cache_manager=_NoCache, triton_key=str, get_cache_key=lambda *args, **kwargs: "")
            if knobs.is_on("compilation.override", "TRITON_KERNEL_OVERRIDE"):
                source.hash = launch.source.hash
        try:
            kernel = rebound_compile(names)(source, target=launch.target, options=launch.options)
        except Stop as stop:
            build: CompileResult = stop.args[0]
            return build
        code = self.code or digest(kernel.asm.get("ttgir", ""))
        return CompileResult("compiled", usage(kernel.metadata._asdict(), launch), self._estimate, code)

    def _hash_source(self) -> None:
        """A launch hashes the kernel first, which rejects some that would compile."""
        self.stage = "hash"
        source = copy.copy(self._launch.source)
        source.fn = copy.copy(source.fn)  # hashing freezes the globals that it reads
        source.hash()
        self.stage = FRONT_END

    def _make_ir(self, *args: Any, **kwargs: Any) -> Any:
        with _front_end:
            return self._launch.source.make_ir(*args, **kwargs)

    def _load_dialects(self, context: Any) -> None:
        if hasattr(context, "disable_multithreading"):  # or each context keeps a thread pool, which hangs forks
            context.disable_multithreading()
        self._context = context
        self._backend.load_dialects(context)

    def _add_stages(self, stages: dict[str, Stage], *args: Any, **kwargs: Any) -> None:
        self._backend.add_stages(stages, *args, **kwargs)
        self._names = list(stages)
        self._allocate: Stage | None = None
        if self._plan.shortcut and not is_steered(self._launch):
            self._allocate = shortcut.allocation_stage(self._backend, self._launch.options, args, kwargs)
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
        if "shared" in metadata:
            resources = usage(metadata, self._launch)
            if is_last and plan.goal == "assembly":
                if not isinstance(output, bytes):
                    self._asm[name] = str(output)
                count, spills = registers.of(output, self._asm.get("amdgcn", ""))
                build = CompileResult("compiled", resources, self._estimate, self.code, self._asm)
                raise Stop(replace(build, registers=count, spills=spills))
            if self._is_enough(resources):
                raise Stop(CompileResult("measured", resources, self._estimate, self.code))
        return output

    def _before_lowering(self, module: Any, metadata: Metadata) -> None:
        """Everything up to here takes a fraction of the time that is still to come."""
        plan = self._plan
        text = str(module)
        self.code = digest(text)
        if self._allocate is not None:
            # The passes change the module. Code that will run is lowered from the original, in one go as in a launch.
            scratch = module if plan.goal == "figures" else shortcut.parse(text, self._context)
            figures = None if scratch is None else shortcut.figures(self._allocate, scratch, metadata)
            if figures is not None:
                estimate = usage(figures, self._launch)
                if self._is_enough(estimate):
                    raise Stop(CompileResult("measured", estimate, code=self.code))
                self._estimate = estimate
        if plan.claim is not None and not plan.claim(self.code):
            raise Stop(CompileResult("twin", self._estimate, code=self.code))

    def _is_enough(self, resources: Resources) -> bool:
        limits = self._plan.limits
        return self._plan.goal == "figures" or (limits is not None and exceeded(resources, limits) is not None)
