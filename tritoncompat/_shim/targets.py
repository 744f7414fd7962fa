"""Find out which GPU is meant, and its limits."""

from __future__ import annotations

from tritoncompat._shim.tracing import constant
from tritoncompat._triton import cards, driver, hardware, knobs
from tritoncompat._triton.cards import Gpu
from tritoncompat._triton.targets import Limits, Target, TargetLike, live_target, no_gpu, parse_device
from tritoncompat.errors import UnsupportedError

# Dynamo cannot trace a question to the driver. The mark is set here because the Triton adapter knows nothing of torch.
constant(Target.parse)

_WARPS_IN_THE_INTERPRETER = 32  # which ignores the count


@constant
def current_target(device: object = None) -> Target | None:
    """Return the target of a live device (an index, "cuda:1" or a `torch.device`; by default the current one).

    It is None when the machine has no GPU.
    """
    return live_target(device)


@constant
def limits(target: TargetLike = None) -> Limits:
    """Return the limits that a live device reports, or that its vendor documents for a named architecture."""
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
def max_num_warps(target: TargetLike = None) -> int:
    """Return the most warps that one block can have: 32 on NVIDIA, and 16 on AMD's GPUs with warps of 64 threads."""
    if may_be_interpreter(target) and knobs.is_on("runtime.interpret", "TRITON_INTERPRET"):
        return _WARPS_IN_THE_INTERPRETER
    resolved = resolve(target)
    threads = limits(resolved).threads
    if threads is None:
        raise UnsupportedError(f"The most threads in a block of {resolved} are not known. Ask its vendor's driver.")
    return threads // resolved.warp_size


@constant
def gpu(target: TargetLike = None) -> Gpu:
    """Return the name and multiprocessors of a live device or a named product. A bare architecture has neither."""
    resolved = resolve(target)
    live = None if resolved.device is None else driver.device(resolved.device)
    if live is not None:
        return Gpu(live.name, live.multiprocessors)
    card = cards.named(resolved, target) if isinstance(target, str) else None
    return Gpu(None, None) if card is None else Gpu(card.name, card.multiprocessors)


def resolve(target: TargetLike) -> Target:
    """Return the target that a `target` argument means. If it is left out, that is the current device's."""
    if target is None:
        return current_target() or no_gpu("No target was given")
    return Target.parse(target)


def is_live(target: TargetLike) -> bool:
    """Say whether a `target` argument means a device of this machine, and not an architecture or a product."""
    return target is None or parse_device(str(target)) is not None


def may_be_interpreter(target: TargetLike) -> bool:
    """Say whether a `target` argument would mean the interpreter, if that is on: it is None, or names the CPU."""
    return target is None or str(target) == "cpu"
