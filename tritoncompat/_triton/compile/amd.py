"""What AMD's backend needs of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from triton._C import libtriton
from triton.compiler import make_backend

from tritoncompat._triton import knobs
from tritoncompat._triton.backends import gpu_target
from tritoncompat._triton.targets import Target

BUFFER_OPS = "AMDGCN_USE_BUFFER_OPS"


def assemble_and_link(backend: Any, stage: Callable[[str, Any], bytes], assembly: str, metadata: Any) -> None:
    """Run as much of the last stage as this machine can. Up to 3.4, linking needs an external program."""
    if hasattr(backend, "path_to_rocm_lld"):
        # That assembler prints its errors and returns nothing, which in a launch only the linker notices.
        features = "+xnack" if knobs.is_on("compilation.enable_asan", "TRITON_ENABLE_ASAN") else ""
        if not libtriton.amd.assemble_amdgcn(assembly, metadata["arch"], features).startswith(b"\x7fELF"):
            raise RuntimeError(f"AMD's assembler rejects the code of {metadata['name']}")
    if _can_link(backend):
        stage(assembly, metadata)


def can_link(target: Target) -> bool:
    return _can_link(make_backend(gpu_target(target)))


def _can_link(backend: Any) -> bool:
    try:
        getattr(backend, "path_to_rocm_lld", str)()
    except Exception:  # Triton raises the base class
        return False
    return True
