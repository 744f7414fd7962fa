"""Triton's compiler backends: their options, and the builds that decide which binary a kernel becomes."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import json
import os
import re

import triton
from triton._C import libtriton
from triton.backends import backends
from triton.backends.compiler import GPUTarget
from triton.compiler import compiler, make_backend
from triton.runtime import driver

from tritoncompat._base import files
from tritoncompat._triton import knobs
from tritoncompat._triton.protocols import Arguments, Backend, GpuTarget
from tritoncompat._triton.targets import Target

_KNOBS = getattr(triton, "knobs", None)  # from 3.4


def gpu_target(target: Target) -> GpuTarget:
    """Return Triton's own form of a target."""
    is_json = isinstance(target.arch, str) and target.arch.startswith("{")  # XPU's architecture is a dict
    arch = json.loads(str(target.arch)) if is_json else target.arch
    converted: GpuTarget = GPUTarget(target.backend, arch, target.warp_size)
    return converted


def backend_for(target: Target) -> Backend:
    backend: Backend = make_backend(gpu_target(target))
    return backend


def has_backend(target: Target) -> bool:
    return any(backend.compiler.supports_target(gpu_target(target)) for backend in backends.values())


def option_defaults(target: Target) -> Arguments:
    """Return each launch option with its default, as `parse_options` sets it. The class's own defaults differ."""
    options = backend_for(target).parse_options({})
    return {field.name: getattr(options, field.name) for field in dataclasses.fields(options)}


def accepted_options(target: Target | None) -> Arguments | None:
    """Return `option_defaults`, or with no target the interpreter's. Return None if there is no backend to ask."""
    if target is None:
        return {"num_warps": 4, "num_stages": 1}
    return option_defaults(target) if has_backend(target) else None


def is_interpreting() -> bool:
    """Say whether `triton.jit` makes interpreted kernels now. It is quick enough to ask at each launch."""
    return os.environ.get("TRITON_INTERPRET") == "1" if _KNOBS is None else bool(_KNOBS.runtime.interpret)


@functools.cache
def option_names() -> frozenset[str]:
    """Return the options of every backend that this Triton has."""
    # Up to 3.3 a backend's module is not in sys.modules.
    modules = [inspect.unwrap(backend.compiler.parse_options).__globals__ for backend in backends.values()]
    classes = [value for module in modules for name, value in module.items() if name.endswith("Options")]
    return frozenset(name for kind in classes for name in getattr(kind, "__dataclass_fields__", ()))


def lowering_reads_stages(target: Target) -> bool:
    """Say whether `num_stages` can change the code after TTGIR, as AMD's scheduling hints do from 3.3 to 3.7."""
    backend = backend_for(target)
    late = [name for name in dir(backend) if name.startswith("make_") and not name.endswith(("ttir", "ttgir"))]
    codes = [getattr(inspect.unwrap(getattr(backend, name)), "__code__", None) for name in late]
    return any(code is not None and "num_stages" in (*code.co_names, *code.co_consts) for code in codes)


def driver_globals(target: Target) -> Arguments:
    """Return the globals of the module that has the target's driver. Up to 3.3 it is not in `sys.modules`."""
    backend = backends["amd" if target.backend == "hip" else "nvidia"]
    names: Arguments = backend.driver.get_current_target.__globals__
    return names


def needs_launchers(target: Target) -> bool:
    """Say whether the driver builds a C module for each signature, as it does up to 3.6."""
    return target.backend in ("cuda", "hip") and "make_launcher" in driver_globals(target)


@functools.cache
def warm_up(target: Target) -> None:
    """Do once, before any fork, the imports and look-ups that each worker's first compile would repeat."""
    import triton.compiler.code_generator

    backend = backend_for(target)
    if target.backend == "cuda":
        import triton.language.extra.cuda  # noqa: F401

        with contextlib.suppress(Exception):  # the compile meets it again, and reports it
            backend.hash()  # asks ptxas for its version


def simulate(target: Target) -> None:
    """In a child: have the parts of the compiler that ask the driver, such as `tl.target_info`, told of `target`."""
    driver.set_active(OfflineDriver(target))


class OfflineDriver:
    """A driver with no GPU, which answers what a launch asks before it compiles."""

    def __init__(self, target: Target) -> None:
        self._target = gpu_target(target)

    def get_current_target(self) -> GpuTarget:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0


def triton_folder() -> str:
    return os.path.dirname(str(triton.__file__))


def files_key() -> str:
    """Return Triton's digest of its own files, which moved in 3.5. Where it has gone, return ours."""
    digest = getattr(triton.runtime.cache, "triton_key", None) or getattr(compiler, "triton_key", None)
    return files.package_digest(triton_folder()) if digest is None else str(digest())


@functools.cache
def build_name() -> str:
    """Name this build, as in "3.6.0 1a2b3c4d". The version is only for the reader, since forks reuse them."""
    return f"{triton.__version__} {hashlib.sha256(files_key().encode()).hexdigest()[:8]}"


def toolchain(target: Target) -> str:
    """Name the builds of Triton and its assembler."""
    ptxas = None
    if target.backend == "cuda":
        ptxas = re.search(r"\bV(\d+(\.\d+)+)", backend_for(target).hash())
    return f"Triton {build_name()}" + (f", ptxas {ptxas[1]}" if ptxas else "")


def forget_toolchain(target: Target) -> None:
    """In a fork: have Triton look for its assembler again, as a new process would."""
    backend = type(backend_for(target))
    module_globals = inspect.unwrap(backend.parse_options).__globals__  # a polyfill may have wrapped the method
    for member in (*vars(backend).values(), *module_globals.values()):
        if hasattr(type(member), "cache_clear"):
            member.cache_clear()


def compile_variables() -> dict[str, str]:
    """Return the environment variables that are set and are part of Triton's keys."""
    return dict(getattr(libtriton, "get_cache_invalidating_env_vars", knobs.variables)())
