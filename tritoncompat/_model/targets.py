"""GPUs to compile for, and their limits."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, NoReturn

from tritoncompat._host import driver
from tritoncompat._model import spelling
from tritoncompat.errors import TargetError

TargetLike = Any
"""Whatever `Target.parse` takes. The types of Triton and torch among them cannot be named without importing both."""


@dataclass(frozen=True)
class Target:
    """A GPU architecture. Targets are equal when Triton compiles alike for them, whichever device they came from."""

    backend: str
    arch: int | str
    warp_size: int
    device: int | None = field(default=None, compare=False)

    @staticmethod
    def parse(spec: TargetLike) -> Target:
        """Read an architecture, a product name, a Triton `GPUTarget` or a live device.

        >>> Target.parse("NVIDIA H100 80GB HBM3") == Target.parse((9, 0))
        True
        >>> str(Target.parse("gfx942:sramecc+:xnack-"))
        'gfx942'
        """
        if isinstance(spec, Target):
            return spec
        if all(hasattr(spec, name) for name in ("backend", "arch", "warp_size")):
            return _from_triton(spec.backend, spec.arch, spec.warp_size)
        if not isinstance(spec, str | int | float | tuple | list) and type(spec).__name__ != "device":
            raise TargetError(f"Cannot read a target from {spec!r}. Pass a name such as 'sm_90', 'MI300X' or 'cuda:0'.")
        if spelling.device(str(spec)) is None:
            return Target(*spelling.architecture(str(spec)))
        return live_target(spec) or no_gpu(f"{str(spec).strip()!r} means a live device")

    def __str__(self) -> str:
        if self.backend == "cuda":
            return f"sm_{self.arch}"
        return str(self.arch) if self.backend == "hip" else f"{self.backend}:{self.arch}"


@dataclass(frozen=True)
class Limits:
    """What one block may use: bytes, columns of tensor memory (0 where there is none) and threads. None is unknown."""

    shared_memory: int | None
    tensor_memory: int | None
    threads: int | None
    source: str = field(compare=False)


def live_target(device: object) -> Target | None:
    """Return the target of a live device, or None when the machine has no GPU."""
    kind, index = None, device if type(device) is int else None
    if device is not None and index is None:
        named = spelling.device(str(device))
        if named is None:
            raise TargetError(f"{device!r} is not a GPU device. Pass an index, 'cuda:1' or a torch.device of a GPU.")
        kind, index = named
    live = driver.device(index)
    if live is None or (kind is not None and (kind == "xpu") != (live.backend == "xpu")):
        return None
    return _from_triton(live.backend, live.arch, live.warp_size, live.index)


def no_gpu(problem: str) -> NoReturn:
    raise TargetError(f"{problem}, and no GPU was found. Name a target, such as 'sm_90' or 'gfx942'.")


def _from_triton(backend: str, arch: object, warp_size: int, device: int | None = None) -> Target:
    if backend in ("cuda", "hip"):
        return Target(*spelling.architecture(f"{backend}:{arch}"), device)
    if not isinstance(arch, int | str):  # XPU describes its architecture with a dict
        arch = json.dumps(arch, sort_keys=True, default=str)
    return Target(backend, arch, warp_size, device)
