"""Assembling and linking for AMD, where up to 3.4 Triton needs a linker that the machine may lack."""

from __future__ import annotations

from collections.abc import Callable

from triton._C import libtriton

from tritoncompat._triton import knobs
from tritoncompat._triton.backends import backend_for
from tritoncompat._triton.protocols import Arguments, Backend
from tritoncompat._triton.targets import Target

BUFFER_OPS = "AMDGCN_USE_BUFFER_OPS"


def assemble_and_link(
    backend: Backend, stage: Callable[[str, Arguments], object], assembly: str, metadata: Arguments
) -> None:
    """Run as much of the last stage as this machine can."""
    if hasattr(backend, "path_to_rocm_lld"):
        # That assembler prints its errors and returns nothing, which in a launch only the linker notices.
        features = "+xnack" if knobs.is_on("compilation.enable_asan", "TRITON_ENABLE_ASAN") else ""
        if not libtriton.amd.assemble_amdgcn(assembly, metadata["arch"], features).startswith(b"\x7fELF"):
            raise RuntimeError(f"AMD's assembler rejects the code of {metadata['name']}")
    if _can_link(backend):
        stage(assembly, metadata)


def can_link(target: Target) -> bool:
    return _can_link(backend_for(target))


def _can_link(backend: Backend) -> bool:
    if not hasattr(backend, "path_to_rocm_lld"):  # the linker is built in
        return True
    try:
        backend.path_to_rocm_lld()
    except Exception:  # Triton raises the base class
        return False
    return True
