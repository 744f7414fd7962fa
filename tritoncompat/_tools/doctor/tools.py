"""Tell whether a tool that does not know a GPU is too old for it or too new. Each direction needs its own evidence."""

from __future__ import annotations

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tritoncompat._base import settings
from tritoncompat._shim.probes.session import Session
from tritoncompat._tools.doctor.installation import Installation
from tritoncompat._triton import hardware
from tritoncompat._triton.targets import Target

_UNKNOWN_TO_PTXAS = re.compile(r"not defined for option 'gpu-name'|Unsupported gpu architecture")
_LATER_PTX = re.compile(r"Unsupported \.version|PTX \.?version")
_UNKNOWN_TO_TRITON = re.compile(r"Triton only support CUDA")
_UNKNOWN_TO_LLVM = re.compile(
    r"not a recognized processor|[Uu]nsupported target|[Uu]nknown (GPU|arch)|unsupported AMDGPU"
)

# Names that the vendors have withdrawn, and the ones that took their place.
_SUCCESSORS = {"sm_101": "sm_110", "gfx940": "gfx942", "gfx941": "gfx942"}
_EARLIEST = {"cuda": "sm_70", "hip": "gfx908"}


@dataclass(frozen=True)
class Mismatch:
    """A tool of the wrong age. The compiler's error follows `finding`, after a colon."""

    finding: str
    cure: str


@dataclass(frozen=True)
class _Ptxas:
    """The CUDA release of a ptxas, and the compute capabilities that it lists."""

    release: tuple[int, ...]
    gpus: frozenset[int]


def mismatch(evidence: str, gpu: Target, installation: Installation) -> Mismatch | None:
    """Explain a compiler's error by the age of a tool. Return None if the error does not point at that."""
    is_unknown_cuda = _UNKNOWN_TO_TRITON.search(evidence)
    if is_unknown_cuda and _used_ptxas(gpu, installation).release >= (11,):  # the message speaks only of old ones
        cure = "Set TRITON_PTXAS_PATH to the ptxas of an earlier CUDA, or upgrade Triton."
        return Mismatch("The ptxas is too new for this Triton", cure)
    if _UNKNOWN_TO_PTXAS.search(evidence) and gpu.backend == "cuda":
        return _of_ptxas(gpu, installation)
    if is_unknown_cuda or _LATER_PTX.search(evidence):
        return _too_old("ptxas", gpu, installation)
    return _of_llvm(gpu, installation) if _UNKNOWN_TO_LLVM.search(evidence) else None


def _of_ptxas(gpu: Target, installation: Installation) -> Mismatch:
    used = _used_ptxas(gpu, installation)
    arch = int(gpu.arch)
    is_too_new = None
    if used.gpus:
        successor = _SUCCESSORS.get(str(gpu))
        is_too_new = arch < min(used.gpus) or (successor is not None and Target.parse(successor).arch in used.gpus)
    elif used.release:  # it does not list its GPUs, so compare it with one of Triton's own that knows this one
        own = map(_ask, Path(str(installation.found.path)).glob("backends/nvidia/bin/ptxas*"))
        is_too_new = next((each.release < used.release for each in own if arch in each.gpus), None)
    cure = f"Use a Triton whose ptxas knows {gpu}, or name such a ptxas in TRITON_PTXAS_PATH."
    if is_too_new is None:
        return Mismatch(f"The ptxas does not know {gpu}", cure)
    if not is_too_new:
        return _too_old("ptxas", gpu, installation)
    earlier = f"a CUDA before {used.release[0]}" if used.release else "an earlier CUDA"
    cure = f"Install an earlier Triton, or have this one use the ptxas of {earlier}."
    return Mismatch(f"The ptxas is too new for {gpu}", _with_successor(gpu, cure))


def _of_llvm(gpu: Target, installation: Installation) -> Mismatch:
    if str(gpu) in _SUCCESSORS and _compiles(_SUCCESSORS[str(gpu)]):
        return Mismatch(f"The LLVM is too new for {gpu}", _with_successor(gpu, "Install an earlier Triton."))
    earliest = _EARLIEST[gpu.backend]
    if _number(str(gpu)) < _number(earliest) and _compiles(earliest):
        # Releases have both dropped and added such GPUs.
        cure = f"Use a Triton, earlier or later, for which `tritoncompat report --target {gpu}` shows features."
        return Mismatch(f"This Triton compiles for the later {earliest}, but not for {gpu}", cure)
    return _too_old("LLVM", gpu, installation)


def _too_old(tool: str, gpu: Target, installation: Installation) -> Mismatch:
    unheard_of = f"Check the name {gpu}. If it is right, only a later Triton can know it."
    cure = installation.upgrade() if str(gpu) in hardware.SHARED_MEMORY else unheard_of
    return Mismatch(f"The {tool} is too old for {gpu}", cure)


def _with_successor(gpu: Target, cure: str) -> str:
    return f"{cure} Later tools have {_SUCCESSORS[str(gpu)]} in its place." if str(gpu) in _SUCCESSORS else cure


def _number(name: str) -> int:
    """Return a number that orders one vendor's GPUs. It is hexadecimal, for names such as gfx90a."""
    return int(re.sub(r"^(sm_|gfx)|-.*", "", name), 16)


def _compiles(name: str) -> bool:
    with Session(Target.parse(name)) as session:
        return bool(session.control()["status"] == "native")


def _used_ptxas(gpu: Target, installation: Installation) -> _Ptxas:
    with installation.child() as child:
        return _ask(child.call("tritoncompat._tools.doctor.in_child.nvidia:ptxas_for", gpu.arch).value)


def _ask(path: str | Path | None) -> _Ptxas:
    """Ask a ptxas for its release and its GPUs. What it does not tell is left empty."""
    release = re.search(r"release (\d+)\.(\d+)", _output(path, "--version"))
    gpus = re.findall(r"'sm_(\d+)", _output(path, "--help"))
    return _Ptxas(tuple(map(int, release.groups())) if release else (), frozenset(map(int, gpus)))


def _output(path: str | Path | None, option: str) -> str:
    if path is None:
        return ""
    try:
        done = subprocess.run([path, option], capture_output=True, timeout=settings.probe_timeout())
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout.decode(errors="replace")
