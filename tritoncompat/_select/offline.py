"""Compile and measure a kernel for any target, with or without that GPU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tritoncompat._host import install
from tritoncompat._model import settings
from tritoncompat._model.compiles import CompileResult
from tritoncompat._model.launches import LaunchArgs
from tritoncompat._model.protocols import Kernel
from tritoncompat._model.results import Compiled, Resources
from tritoncompat._model.targets import TargetLike
from tritoncompat._probes.targets import resolve
from tritoncompat._torch.tracing import concrete, constant

if TYPE_CHECKING:
    from tritoncompat._compile.service import Compiler


@constant
def compile(
    kernel: Kernel, args: Sequence[object], kwargs: Mapping[str, object] | None = None, *, target: TargetLike = None
) -> Compiled:
    """Compile `kernel[grid](*args, **kwargs)` as that launch would, and raise where it would."""
    compiler = compiler_for(kernel, target, 1)
    build = compiler.assemble(compiler.binder.bind(LaunchArgs.checked(args, kwargs), concrete))
    return Compiled(build.asm, _resources(build), build.registers, build.spills)


@constant
def resources(
    kernel: Kernel, args: Sequence[object], kwargs: Mapping[str, object] | None = None, *, target: TargetLike = None
) -> Resources:
    """What `kernel[grid](*args, **kwargs)` would take, to the byte, without generating its code."""
    compiler = compiler_for(kernel, target, 1)
    (build,) = compiler.measure([compiler.binder.bind(LaunchArgs.checked(args, kwargs), concrete)])
    return _resources(build)


def compiler_for(kernel: Kernel, target: TargetLike, workers: int | None) -> Compiler:
    """A compiler for a target that has passed the control probe."""
    resolved = resolve(target)
    install.load()
    from tritoncompat._compile.service import Compiler

    compiler = Compiler(kernel, resolved, settings.workers(workers))
    compiler.check_target()
    return compiler


def _resources(build: CompileResult) -> Resources:
    if build.error is not None:
        raise build.error
    assert build.resources is not None
    return build.resources
