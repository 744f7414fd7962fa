"""Triton's compiler backends and their options."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import json
import os
from typing import Any

import triton
from triton.backends import backends
from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend
from triton.runtime import driver

from tritoncompat._model.targets import Target

_KNOBS = getattr(triton, "knobs", None)  # from 3.4


def gpu_target(target: Target) -> Any:
    arch = json.loads(target.arch) if str(target.arch).startswith("{") else target.arch  # type: ignore[arg-type]
    return GPUTarget(target.backend, arch, target.warp_size)


def has_backend(target: Target) -> bool:
    return any(backend.compiler.supports_target(gpu_target(target)) for backend in backends.values())


def option_defaults(target: Target) -> dict[str, Any]:
    """Each launch option with its effective default. The class's own defaults are not: `parse_options` changes them."""
    options = make_backend(gpu_target(target)).parse_options({})
    return {field.name: getattr(options, field.name) for field in dataclasses.fields(options)}


def accepted_options(target: Target | None) -> dict[str, Any] | None:
    """`option_defaults`, or with no target the interpreter's. None where this Triton has no backend to ask."""
    if target is None:
        return {"num_warps": 4, "num_stages": 1}
    return option_defaults(target) if has_backend(target) else None


def is_interpreting() -> bool:
    """Whether `triton.jit` makes interpreted kernels now. It is quick enough to ask at each launch."""
    return os.environ.get("TRITON_INTERPRET") == "1" if _KNOBS is None else bool(_KNOBS.runtime.interpret)


@functools.cache
def option_names() -> frozenset[str]:
    """The options of every backend that this Triton has."""
    # Up to 3.3 a backend's module is not in sys.modules.
    modules = [backend.compiler.parse_options.__globals__ for backend in backends.values()]
    classes = [value for module in modules for name, value in module.items() if name.endswith("Options")]
    return frozenset(name for kind in classes for name in getattr(kind, "__dataclass_fields__", ()))


def lowering_reads_stages(target: Target) -> bool:
    """Whether `num_stages` can still change the code after TTGIR, as AMD's scheduling hints do from 3.3 to 3.7."""
    backend = make_backend(gpu_target(target))
    late = [name for name in dir(backend) if name.startswith("make_") and not name.endswith(("ttir", "ttgir"))]
    codes = [getattr(inspect.unwrap(getattr(backend, name)), "__code__", None) for name in late]
    return any(code is not None and "num_stages" in (*code.co_names, *code.co_consts) for code in codes)


@functools.cache
def warm_up(target: Target) -> None:
    """Do once, before any fork, the imports and look-ups that each worker's first compile would repeat."""
    import triton.compiler.code_generator

    backend = make_backend(gpu_target(target))
    if target.backend == "cuda":
        import triton.language.extra.cuda  # noqa: F401

        with contextlib.suppress(Exception):  # the compile meets it again, and reports it
            backend.hash()  # asks ptxas for its version


def simulate(target: Target) -> None:
    """In a child: have the parts of the compiler that ask the driver, such as `tl.target_info`, told of `target`."""
    driver.set_active(OfflineDriver(target))


class OfflineDriver:
    """What a launch asks of the driver before it compiles."""

    def __init__(self, target: Target) -> None:
        self._target = gpu_target(target)

    def get_current_target(self) -> Any:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0
