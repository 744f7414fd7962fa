"""Find out which GPU is meant, and its limits."""

from __future__ import annotations

from typing import Any

from tritoncompat._shim.tracing import constant
from tritoncompat._triton import cards, driver, hardware
from tritoncompat._triton.cards import Gpu
from tritoncompat._triton.targets import Limits, Target, TargetLike, live_target, no_gpu

# Dynamo cannot trace a question to the driver. The mark is set here because `_model` knows nothing of torch.
constant(Target.parse)


@constant
def current_target(device: Any = None) -> Target | None:
    """The target of a live device (an index, "cuda:1" or a `torch.device`; by default the current one).

    It is None when the machine has no GPU.
    """
    return live_target(device)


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
        return current_target() or no_gpu("No target was given")
    return Target.parse(target)


def may_be_interpreter(target: TargetLike) -> bool:
    """Whether a `target` argument means the interpreter while that is on: it is left out, or a CPU tensor's device."""
    return target is None or str(target) == "cpu"
