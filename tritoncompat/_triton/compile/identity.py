"""Names for the things that decide which binary a kernel becomes."""

from __future__ import annotations

import functools
import hashlib
import os
import re

import triton
from triton._C import libtriton
from triton.compiler import compiler, make_backend

from tritoncompat._host import digests
from tritoncompat._model.targets import Target
from tritoncompat._triton import backends, knobs


def path() -> str:
    return os.path.dirname(str(triton.__file__))


def files_key() -> str:
    """Return Triton's digest of its own files, which moved in 3.5. Where it has gone, return ours."""
    digest = getattr(triton.runtime.cache, "triton_key", None) or getattr(compiler, "triton_key", None)
    return digests.of_package(path()) if digest is None else str(digest())


@functools.cache
def build_name() -> str:
    """Such as "3.6.0 1a2b3c4d". The version is only for the reader, since forks reuse them."""
    return f"{triton.__version__} {hashlib.sha256(files_key().encode()).hexdigest()[:8]}"


def toolchain(target: Target) -> str:
    """Name the builds of Triton and its assembler."""
    ptxas = None
    if target.backend == "cuda":
        ptxas = re.search(r"\bV(\d+(\.\d+)+)", make_backend(backends.gpu_target(target)).hash())
    return f"Triton {build_name()}" + (f", ptxas {ptxas[1]}" if ptxas else "")


def forget_toolchain(target: Target) -> None:
    """In a fork: have Triton look for its assembler again, as a new process would."""
    backend = type(make_backend(backends.gpu_target(target)))
    for member in (*vars(backend).values(), *backend.parse_options.__globals__.values()):
        if isinstance(member, functools._lru_cache_wrapper):
            member.cache_clear()


def variables() -> dict[str, str]:
    """Return the environment variables that are set and are part of Triton's keys."""
    return dict(getattr(libtriton, "get_cache_invalidating_env_vars", knobs.variables)())
