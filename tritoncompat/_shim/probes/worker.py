"""What the child process runs. Each function takes and returns JSON."""

from __future__ import annotations

import pkgutil
import re
import sys
import warnings
from typing import TYPE_CHECKING, Any

from tritoncompat._base.messages import causes, summary
from tritoncompat._base.processes import forked
from tritoncompat._shim.probes.catalogue import CONTROL, FEATURES, SIZE, Feature
from tritoncompat._triton import install, knobs
from tritoncompat._triton.launches import LaunchArgs, TensorSpec
from tritoncompat._triton.results import CompileResult
from tritoncompat._triton.targets import Target
from tritoncompat.errors import UnsupportedError

if TYPE_CHECKING:
    from tritoncompat._shim.probes.session import Record
    from tritoncompat._triton.compile.binding import CompileRequest


class _NoTorch:
    """3.6 and 3.7 import torch if they can, which takes longer than most probes and changes none."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "torch":
            raise ModuleNotFoundError("torch is hidden from probes", name=name)


class _ProbeNotBuilt(Exception):
    """This library could not give a kernel to the compiler, which says nothing of what the compiler can do."""


def run(job: str, assigned: dict[str, object], target: list[Any] | None, *args: object) -> object:
    """Call the function of this module that `job` names, with the parent's knobs, and for a target if it has one."""
    import triton  # noqa: F401

    forked.become_worker()
    warnings.simplefilter("ignore")  # PYTHONWARNINGS=error must not turn a deprecation into a missing feature
    knobs.adopt(assigned)
    if target is None:
        return globals()[job](*args)
    from tritoncompat._triton import backends

    if target[0] in ("cuda", "hip") and _NoTorch not in sys.meta_path:
        sys.meta_path.insert(0, _NoTorch)
    backends.simulate(Target(*target))
    return globals()[job](Target(*target), *args)


def build() -> Record:
    import triton

    version = str(getattr(triton, "__version__", "unknown"))
    return {"version": version, "problem": install.interface_problem(), "knobs": knobs.effective_knobs()}


def names(paths: list[str]) -> list[object]:
    from tritoncompat._triton import names

    return [{path: names.look_up(path) for path in paths}, names.checks_dead_branches()]


def forms(target: Target) -> dict[str, str]:
    """Return, for each form of the language, the error that it meets. It is empty for a form that is accepted."""
    from tritoncompat._shim.probes import forms
    from tritoncompat._triton.compile import omissions, pipeline
    from tritoncompat._triton.compile.binding import Binder

    call = LaunchArgs.checked([TensorSpec([2], "int32"), (4, 8)], None)
    errors: dict[str, Exception | None] = {"source_assignment": None}
    for name, kernel in forms.kernels().items():
        errors[name] = pipeline.run(Binder(kernel, target).bind(call), pipeline.Plan("resources", shortcut=True)).error
    if errors["accepted"] is not None:
        raise errors["accepted"]
    try:
        forms.source_assignment()
    except (AttributeError, TypeError) as error:
        errors["source_assignment"] = error
    refusals = {name: "" if error is None else summary(error) for name, error in errors.items()}
    refusals["changed_global"] = (
        "" if omissions.hashes_globals() else "the cache key of a kernel lacks a global's value"
    )
    return refusals


def unread(variables: list[str]) -> list[str]:
    from tritoncompat._triton import names

    return names.unread(variables)


def imports(name: str) -> None:
    """Raise unless "module:member" imports."""
    pkgutil.resolve_name(name)


def options(target: Target) -> dict[str, object]:
    from tritoncompat._triton import backends

    return backends.option_defaults(target)


def control(target: Target) -> Record:
    """Say whether anything compiles for the target, and whether measuring may stop at the allocation pass."""
    from triton.compiler.errors import CompilationError

    from tritoncompat._triton import backends
    from tritoncompat._triton.compile import pipeline

    if not backends.has_backend(target):
        return _answer("unknown", f"this Triton has no {target.backend!r} backend")
    request = _bind(CONTROL, CONTROL.kernels[0], target)
    try:
        result = _compile(request)
    except (CompilationError, *pipeline.SIGNS_OF_A_CHANGE):
        raise  # these are about no GPU, so it is this probe that the build does not understand
    except Exception as error:
        return _failed(f"this Triton cannot compile for {target}", error)
    # A backend that the shortcut does not fit is measured by longer compiles.
    shortcut = pipeline.run(request, pipeline.Plan("resources", shortcut=True)).resources == result.resources
    return {**_answer("native", f"a kernel compiles for {target}"), "shortcut": shortcut}


def feature(target: Target, name: str, switch_on: bool) -> Record:
    """Compile each spelling of a feature in turn, and judge the first that compiles."""
    from tritoncompat._shim.probes import kernels

    declared = FEATURES[name]
    errors = []
    with knobs.switched(declared.switch if switch_on else None, "1"):
        for kernel in declared.kernels:
            try:
                if declared.host:
                    return _answer("native", "it works", getattr(kernels, kernel)())
                texts = _compile(_bind(declared, kernel, target)).asm
            except Exception as error:
                errors.append(error)
            else:
                return _read(declared, kernel, texts, target)
    # A spelling that this release has says more than one that it lacks.
    most_telling = min(errors, key=lambda error: "has no attribute" in summary(error))
    return _failed("it fails" if declared.host else "it does not compile", most_telling)


def _compile(request: CompileRequest) -> CompileResult:
    from tritoncompat._triton.compile import pipeline

    result = pipeline.run(request, pipeline.Plan("assembly", links=False))
    if result.status == "unknown":
        raise _ProbeNotBuilt(str(result.error))
    if result.error is not None:
        raise result.error
    return result


def _bind(declared: Feature, kernel: str, target: Target) -> CompileRequest:
    from tritoncompat._shim.probes import kernels
    from tritoncompat._triton.compile.binding import Binder

    args: list[object] = [TensorSpec((SIZE, SIZE), dtype) for dtype in (declared.dtype, declared.dtype, "float32")]
    if declared.host_descriptors:
        from triton.tools.tensor_descriptor import TensorDescriptor

        args[0] = TensorDescriptor.from_tensor(args[0], [16, 32])
    try:
        return Binder(kernels.load(kernel), target).bind(LaunchArgs.checked(args, declared.launch))
    except UnsupportedError as error:
        raise _ProbeNotBuilt(str(error)) from None


def _read(declared: Feature, kernel: str, texts: dict[str, str], target: Target) -> Record:
    """Tell native from emulated, by looking for the feature's instruction in the compiler's output."""
    compiled = f"{kernel} compiled through {', '.join(texts)}"
    if declared.instruction is None:
        return _answer("native", "it compiles", compiled)
    if target.backend not in ("cuda", "hip"):
        return _answer("unknown", f"it compiles, but {target.backend} assembly cannot be read for it", compiled)
    stage = declared.stage or list(texts)[-1]
    pattern = declared.instruction.get(target.backend)
    if pattern and (match := re.search(pattern, texts[stage])):
        line = texts[stage][texts[stage].rfind("\n", 0, match.start()) + 1 :].partition("\n")[0]
        found = " ".join(match[0].split()).rstrip("(")
        return _answer("native", f"the {stage} has {found}", f"{compiled}\n{' '.join(line.split())[:200]}")
    evidence = f"{compiled}\nnothing in the {stage} matches {pattern}" if pattern else compiled
    if declared.emulable:
        return _answer("emulated", f"it compiles for {target}, but without the hardware", evidence)
    return _answer("unsupported", f"this Triton does not emit it for {target}", evidence)


def _failed(what: str, error: BaseException) -> Record:
    if isinstance(error, _ProbeNotBuilt):
        return _answer("unknown", f"the probe cannot be compiled with this Triton: {error}")
    chain = causes(error)
    if any(isinstance(link, OSError | MemoryError) for link in chain):
        raise error  # the machine's trouble, which says nothing about Triton
    reason = re.sub(r"ptxas\S* \S+, line \d+; error *:", "ptxas:", summary(error))
    return _answer("unsupported", f"{what}: {reason}", "\n".join(f"{type(link).__name__}: {link}" for link in chain))


def _answer(status: str, reason: str, evidence: str = "") -> Record:
    return {"status": status, "reason": reason, "evidence": evidence}
