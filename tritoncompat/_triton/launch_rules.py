"""What Triton's launchers and the vendors' drivers refuse at a launch, once a kernel has compiled and fits."""

from __future__ import annotations

import functools
import inspect
import math
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triton.runtime.errors import OutOfResources

from tritoncompat._base.messages import summary
from tritoncompat._triton import allocation, arguments, hardware
from tritoncompat._triton.cards import Card
from tritoncompat._triton.compile import keys
from tritoncompat._triton.protocols import Arguments, HostDescriptor, JitFunction
from tritoncompat._triton.results import CompileResult
from tritoncompat._triton.targets import Target

Grid = tuple[int, int, int]

_INT32 = 2**31
_MOST_BLOCKS = (_INT32 - 1, 65_535, 65_535)  # NVIDIA's, for each axis
_PORTABLE_CLUSTER = 8
_LARGEST_CLUSTER = 16
_TMA_ALIGNMENT = 16


@dataclass(frozen=True)
class Refusal:
    """Why a launch fails, and what to change.

    `error` is of the type that a real launch raises. A fault reaches the program later, if at all, and so `is_fault`
    means that no handler around the launch would catch it. One that `is_early` comes before the kernel is loaded.
    """

    error: Exception
    cure: str
    is_fault: bool = False
    is_early: bool = False


def of_kernel(function: JitFunction) -> Refusal | None:
    """Do what a launch does before it compiles: hash the kernel, and see that its globals are as they were then."""
    try:
        keys.hash_in_order(function)
    except Exception as error:
        return Refusal(error, "Call only jitted functions and Triton's builtins in a kernel.", is_early=True)
    for (name, _), (value, scope) in vars(function).get("used_global_vals", {}).items():
        if name not in scope or scope[name] != value:
            text = (
                f"Global variable {name} has changed since this kernel was compiled, from {value} to {scope.get(name)}"
            )
            return Refusal(RuntimeError(text), "Pass it as a constexpr argument.", is_early=True)
    return None


def grid_of(grid: object, named: Arguments) -> Grid | Refusal:
    """Return the three counts of blocks. `named` has the kernel's arguments, for a grid that is a function."""
    try:
        given: Any = grid(named) if callable(grid) else grid
    except Exception as error:
        return Refusal(error, "Its grid function raises this. It gets the kernel's arguments by name.", is_early=True)
    try:
        x, y, z = (operator.index(given[axis]) if axis == 0 or axis < len(given) else 1 for axis in range(3))
    except Exception as error:
        kind = IndexError if isinstance(error, IndexError) else TypeError
        cure = "Give a tuple of one to three integers, and divide with // or triton.cdiv."
        return Refusal(kind(f"the grid is {given!r} ({summary(error)})"), cure)
    if not all(-_INT32 <= count < _INT32 for count in (x, y, z)):
        return Refusal(OverflowError(f"the grid {(x, y, z)} does not fit 32-bit integers"), "Use larger blocks.")
    return x, y, z


def of_grid(grid: Grid, options: Arguments, target: Target) -> Refusal | None:
    """Hold a grid and its clusters to the driver's limits. `options` are the launch's."""
    if not _is_launched(grid, target):
        return None
    cluster = options.get("num_ctas") or 1
    threads = (options.get("num_warps") or 4) * target.warp_size
    if min(grid) < 0:
        return Refusal(RuntimeError(f"invalid argument: the grid {grid} is negative"), "Give counts of 0 or more.")
    if target.backend == "hip":  # which counts the threads along each axis in 32 bits
        limits = ((2**32 - 1) // (threads * cluster), _INT32, _INT32)
    else:
        limits = (_MOST_BLOCKS[0] // cluster, *_MOST_BLOCKS[1:])
    for axis, (count, limit) in enumerate(zip(grid, limits, strict=True)):
        if count > limit:
            error = RuntimeError(f"invalid argument: the grid {grid} exceeds {limit:,} blocks on axis {axis}")
            return Refusal(error, "Put the large count on axis 0." if axis else "Use larger blocks.")
    if target.backend == "cuda" and cluster > (largest := _largest_cluster(target)):
        error = RuntimeError(f"invalid cluster size: num_ctas={cluster}, and the most is {largest}")
        return Refusal(error, f"Use num_ctas={largest} or less.")
    return None


def _is_launched(grid: Grid, target: Target) -> bool:
    """Say whether the launcher passes a grid on to the driver.

    It skips an empty one. NVIDIA's also skips one whose product is negative as a 32-bit integer.
    """
    blocks = (math.prod(grid) + _INT32) % (2 * _INT32) - _INT32
    return blocks != 0 if target.backend == "hip" else blocks > 0


@functools.cache
def _largest_cluster(target: Target) -> int:
    """Return the most blocks in a cluster. More than 8 need a launcher that asks, and a GPU for data centres."""
    folder = Path(inspect.getfile(sys.modules["triton.backends"])).parent / "nvidia"
    # The function that gives a kernel's occupancy asks on every release, and has no effect on a launch.
    sources = [file.read_text() for pattern in ("driver.*", "*.h") for file in folder.glob(pattern)]
    functions = [function for text in sources for function in text.split("\n}")]
    asks = any("NON_PORTABLE_CLUSTER_SIZE" in each and "cuLaunchKernelEx" in each for each in functions)
    return _LARGEST_CLUSTER if asks and int(target.arch) < 120 else _PORTABLE_CLUSTER


def of_pointers(named: Arguments, target: Target, is_reachable: Callable[[object], bool]) -> Refusal | None:
    """Check each tensor and host descriptor among the arguments that are no constexprs."""
    has_tma = target.backend == "cuda" and int(target.arch) >= 90
    for name, value in arguments.leaves(named):
        is_descriptor = arguments.is_host_descriptor(value)
        if not is_reachable(arguments.unwrapped(value)):
            error = ValueError(f"the pointer argument {name} cannot be accessed from Triton: it is a CPU tensor")
            return Refusal(error, "Move it to the GPU, or pin it.", is_fault=is_descriptor and has_tma)
        if is_descriptor and has_tma and (problem := _tensor_map_problem(value)):
            error_of_driver = RuntimeError(f"invalid argument: in the descriptor {name}, {problem}")
            return Refusal(error_of_driver, "tritoncompat.descriptor_problems lists the rules.")
    return None


def _tensor_map_problem(descriptor: HostDescriptor) -> str:
    """Say why the driver would refuse a descriptor, or return "".

    Only some releases check this when the descriptor is made, and a hook may have changed it since.
    """
    size = descriptor.base.element_size()
    if descriptor.base.data_ptr() % _TMA_ALIGNMENT:
        return "the base is no multiple of 16 bytes"
    if any(step * size % _TMA_ALIGNMENT or not 0 <= step * size < 2**40 for step in descriptor.strides[:-1]):
        return "a stride is no multiple of 16 bytes, or too large"
    return "" if all(0 < length <= 2**32 for length in descriptor.shape) else "a size is not between 1 and 2**32"


def of_scratch(size: int, is_reachable: Callable[[object], bool]) -> Refusal | None:
    """Ask the program's allocator for memory, as the launcher does for a kernel that makes descriptors."""
    cure = "Call triton.set_allocator in this thread with a function that returns GPU memory."
    allocator = allocation.current()
    if allocator is None:  # this release has none to ask
        return None
    try:
        memory = allocator(size, 128, 0)
    except Exception as error:
        return Refusal(error, cure)
    if is_reachable(memory):
        return None
    return Refusal(ValueError("the allocator's memory cannot be accessed from Triton: it is a CPU tensor"), cure)


def of_binary(result: CompileResult, target: Target) -> Refusal | None:
    """Check that a block's registers fit, which loading the kernel tells."""
    if result.resources is None or result.registers is None or target.backend != "cuda":
        return None
    threads = result.resources.threads
    most = _threads_by_registers(result.registers)
    if threads <= most:
        return None
    cure = f"Its {result.registers} registers a thread allow {most} threads. Use fewer warps, or a lower maxnreg."
    return Refusal(OutOfResources(threads, most, "threads"), cure)


def _threads_by_registers(registers: int) -> int:
    """Return how many threads with this many registers a multiprocessor holds."""
    # Registers are given out 8 a thread at a time, from four files that each hold a quarter of the warps.
    per_warp = math.ceil(max(registers, 1) / 8) * 8 * 32
    return hardware.REGISTERS_PER_MULTIPROCESSOR // 4 // per_warp * 4 * 32


def of_code(result: CompileResult, grid: Grid, options: Arguments, target: Target, card: Card) -> Refusal | None:
    """Check what goes wrong only once blocks start."""
    if not _is_launched(grid, target):
        return None
    if offset := result.needs.misaligned_offset:
        error = RuntimeError(f"the GPU faults: a descriptor's last offset is {offset} bytes, and no multiple of 16")
        return Refusal(error, "Make that offset a multiple of 16 bytes, or use plain pointers.", is_fault=True)
    if not options.get("launch_cooperative_grid") or result.resources is None:
        return None
    most = card.multiprocessors * min(_resident_blocks(result, target))
    if (blocks := math.prod(grid) * (options.get("num_ctas") or 1)) <= most:
        return None
    error = RuntimeError(f"too many blocks in cooperative launch: {blocks:,}, and {card.name} holds {most:,} at once")
    return Refusal(error, f"Launch at most {most:,} blocks, and loop over the work.")


def _resident_blocks(result: CompileResult, target: Target) -> Sequence[int]:
    """Return each bound on the blocks that one multiprocessor can hold."""
    assert result.resources is not None
    name = str(target)
    threads = result.resources.threads
    shared = result.resources.shared_memory
    bounds = [hardware.threads_per_multiprocessor(name) // threads]
    if target.backend == "cuda":
        bounds.append(hardware.blocks_per_multiprocessor(name))
        bounds.append(_threads_by_registers(result.registers or 1) // threads)
        reserved = hardware.reserved_shared_memory(name)
        bounds.append((hardware.SHARED_MEMORY[name] + reserved) // max(1, shared + reserved))
    elif target.warp_size == 64 and shared:
        bounds.append(hardware.SHARED_MEMORY[name] // shared)
    return bounds
