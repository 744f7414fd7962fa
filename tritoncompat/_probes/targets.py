"""Find out which GPU is meant, and its limits."""

from __future__ import annotations

import json
from typing import Any

from tritoncompat._host import driver
from tritoncompat._model import cards, hardware, spelling
from tritoncompat._model.cards import Gpu
from tritoncompat._model.targets import Limits, Target, TargetLike
from tritoncompat._torch.tracing import constant
from tritoncompat.errors import TargetError


@constant
def parse(spec: TargetLike) -> Target:
    """`Target.parse`."""
    if isinstance(spec, Target):
        return spec
    if all(hasattr(spec, name) for name in ("backend", "arch", "warp_size")):
        return _from_triton(spec.backend, spec.arch, spec.warp_size)
    if not isinstance(spec, str | int | float | tuple | list) and type(spec).__name__ != "device":
        raise TargetError(f"Cannot read a target from {spec!r}. Pass a name such as 'sm_90', 'MI300X' or 'cuda:0'.")
    if spelling.device(str(spec)) is None:
        return Target(*spelling.architecture(str(spec)))
    return current_target(spec) or _no_gpu(f"{str(spec).strip()!r} means a live device")


@constant
def current_target(device: Any = None) -> Target | None:
    """The target of a live device (an index, "cuda:1" or a `torch.device`; by default the current one).

    It is None when the machine has no GPU.
    """
    kind, index = None, device
    if device is not None and type(device) is not int:
        named = spelling.device(str(device))
        if named is None:
            raise TargetError(f"{device!r} is not a GPU device. Pass an index, 'cuda:1' or a torch.device of a GPU.")
        kind, index = named
    live = driver.device(index)
    if live is None or (kind is not None and (kind == "xpu") != (live.backend == "xpu")):
        return None
    return _from_triton(live.backend, live.arch, live.warp_size, live.index)


@constant
def limits(target: TargetLike = None) -> Limits:
    """The limits of a live device as it reports them, or of a named architecture as its vendor documents them."""
    target = resolve(target)
    name = str(target)
    known = name in hardware.SHARED_MEMORY
    tensor_memory = hardware.TENSOR_MEMORY.get(name, 0) if known else None
    threads = hardware.THREADS_PER_BLOCK if target.backend in ("cuda", "hip") else None
    live = None if target.device is None else driver.device(target.device)
    if live is not None and live.shared_memory is not None:
        return Limits(live.shared_memory, tensor_memory, threads, f"device {live.index}")
    source = "hardware table" if known else f"unknown: {name} is not in the hardware table, and no device was named"
    return Limits(hardware.SHARED_MEMORY.get(name), tensor_memory, threads, source)


@constant
def gpu(target: TargetLike = None) -> Gpu:
    """The name and multiprocessors of a live device or a named product. A bare architecture has neither."""
    resolved = resolve(target)
    live = None if resolved.device is None else driver.device(resolved.device)
    if live is not None:
        return Gpu(live.name, live.multiprocessors)
    card = cards.named(resolved, target) if isinstance(target, str) else None
    return Gpu(None, None) if card is None else Gpu(card.name, card.multiprocessors)


def resolve(target: TargetLike) -> Target:
    """What a `target` argument means: left out, the current device."""
    if target is None:
        return current_target() or _no_gpu("No target was given")
    return parse(target)


def _no_gpu(problem: str) -> Target:
    raise TargetError(f"{problem}, and no GPU was found. Name a target, such as 'sm_90' or 'gfx942'.")


def _from_triton(backend: str, arch: object, warp_size: int, device: int | None = None) -> Target:
    if backend in ("cuda", "hip"):
        return Target(*spelling.architecture(f"{backend}:{arch}"), device)
    if not isinstance(arch, int | str):  # XPU describes its architecture with a dict
        arch = json.dumps(arch, sort_keys=True, default=str)
    return Target(backend, arch, warp_size, device)
