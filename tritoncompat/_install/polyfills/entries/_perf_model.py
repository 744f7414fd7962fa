"""What `triton.ops.matmul_perf_model` offered: a roofline estimate of a tiled matmul's time, and a pruner.

The constants are those of the releases that had the module, so a tuner is left with the same configs as there.
"""

from __future__ import annotations

import functools
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import triton
import triton.testing

from tritoncompat._triton.protocols import ConfigLike, TensorLike

__all__ = [
    "early_config_prune",
    "estimate_matmul_time",
    "get_clock_rate_in_khz",
    "get_simd_tflops",
    "get_tensorcore_tflops",
    "get_tflops",
]

_MIB = 2**20
_SCHEDULERS_PER_SM = 4
_AMPERE = 8

# The first 32 blocks reach 95% of the memory's bandwidth, and the next 76 the rest.
_FIRST_BLOCKS = 32
_FURTHER_BLOCKS = 76
_SHARE_OF_FIRST_BLOCKS = 0.95
_L2_HIT_RATE = 0.8
_L2_SPEEDUP = 4
_STORE_EFFICIENCY = 0.6

_MULTIPLIES_PER_MMA = 16 * 8 * 16
_CYCLES_PER_MMA = 8
_CYCLES_PER_LOAD = 300
_PENALTY_FOR_TOO_FEW_STAGES = 10


def _device() -> int:
    return int(triton.runtime.driver.active.get_current_device())


def _property(device: int, name: str) -> int:
    return int(triton.runtime.driver.active.utils.get_device_properties(device)[name])


def _is_before_ampere(device: int) -> bool:
    import torch

    return bool(torch.cuda.get_device_capability(device)[0] < _AMPERE)


@functools.cache
def get_clock_rate_in_khz() -> float:
    """Return the highest clock rate of the GPU's cores."""
    try:
        return float(triton.testing.nvsmi(["clocks.max.sm"])[0]) * 1000
    except (OSError, subprocess.CalledProcessError, ValueError):  # AMD and many containers have no nvidia-smi
        return float(_property(_device(), "sm_clock_rate"))


def _busy_share(device: int, num_ctas: int, num_warps: int) -> float:
    """Return the share of the GPU's warp schedulers that a launch keeps busy."""
    schedulers = _property(device, "multiprocessor_count") * _SCHEDULERS_PER_SM
    return min(num_ctas * min(num_warps, _SCHEDULERS_PER_SM) / schedulers, 1.0)


def get_tensorcore_tflops(device: int, num_ctas: int, num_warps: int, dtype: object) -> float:
    """Return the TFLOPS that a launch can reach on the tensor cores."""
    peak: float = triton.testing.get_max_tensorcore_tflops(dtype, get_clock_rate_in_khz(), device)
    return peak * _busy_share(device, num_ctas, num_warps)


def get_simd_tflops(device: int, num_ctas: int, num_warps: int, dtype: object) -> float:
    """Return the TFLOPS that a launch can reach without the tensor cores."""
    peak: float = triton.testing.get_max_simd_tflops(dtype, get_clock_rate_in_khz(), device)
    return peak * _busy_share(device, num_ctas, num_warps)


def get_tflops(device: int, num_ctas: int, num_warps: int, dtype: object) -> float:
    """Return the TFLOPS that a launch can reach, on the units that multiply this type."""
    if str(dtype) == "torch.float32" and _is_before_ampere(device):
        return get_simd_tflops(device, num_ctas, num_warps, dtype)
    return get_tensorcore_tflops(device, num_ctas, num_warps, dtype)


def _bandwidth(device: int, blocks: int) -> float:
    """Return the GB/s of memory traffic that this many blocks can sustain."""
    first = min(blocks, _FIRST_BLOCKS) / _FIRST_BLOCKS
    further = min(max(blocks - _FIRST_BLOCKS, 0), _FURTHER_BLOCKS) / _FURTHER_BLOCKS
    peak: float = triton.testing.get_dram_gbps(device)
    return peak * (first * _SHARE_OF_FIRST_BLOCKS + further * (1 - _SHARE_OF_FIRST_BLOCKS))


def estimate_matmul_time(
    num_warps: int,
    num_stages: int,
    A: TensorLike,
    B: TensorLike,
    C: TensorLike,
    M: int,
    N: int,
    K: int,
    BLOCK_M: int,
    BLOCK_N: int,
    BLOCK_K: int,
    SPLIT_K: int,
    debug: bool = False,
    **kwargs: object,
) -> float:
    """Estimate a config's milliseconds: the longer of computing and loading, and then storing."""
    device = _device()
    element_bytes = A.element_size()
    row_tiles = -(-M // BLOCK_M)
    column_tiles = -(-N // BLOCK_N)
    blocks = row_tiles * column_tiles * SPLIT_K
    # A matrix that is smaller than one tile costs as much as the tile.
    rows = max(M, BLOCK_M)
    columns = max(N, BLOCK_N)

    computing = 2 * rows * columns * K / 2**30 / get_tflops(device, blocks, num_warps, A.dtype)

    # Each operand comes from memory once. The other tiles that need it mostly find it in the L2 cache.
    bandwidth = _bandwidth(device, blocks)
    first_reads = (rows + columns) * K * element_bytes
    repeated_reads = (rows * (column_tiles - 1) + columns * (row_tiles - 1)) * K * element_bytes
    cost_of_repeat = (1 - _L2_HIT_RATE) + _L2_HIT_RATE / _L2_SPEEDUP
    loading = (first_reads + repeated_reads * cost_of_repeat) / _MIB / bandwidth

    written = rows * columns * element_bytes * SPLIT_K
    if SPLIT_K != 1:
        written += rows * columns * 2  # the sum is zeroed first, which the model counts at two bytes an element
    storing = written / _MIB / (bandwidth * _STORE_EFFICIENCY)

    total = max(computing, loading) + storing
    if debug:
        print(f"{total} ms in all: {computing} to compute, {loading} to load and {storing} to store")
    return total


def early_config_prune(
    configs: Iterable[ConfigLike], named_args: Mapping[str, Any], **kwargs: object
) -> list[ConfigLike]:
    """Keep the configs that fit in shared memory, and of each tiling the two whose stages best hide a load."""
    device = _device()
    operand = named_args["A"]
    shared_memory = _property(device, "max_shared_mem")
    can_split = str(operand.dtype) in ("torch.float16", "torch.float32")  # the others had no atomic addition

    tilings: defaultdict[tuple[int, ...], list[ConfigLike]] = defaultdict(list)
    for config in configs:
        rows, columns, depth, splits = (config.kwargs[name] for name in ("BLOCK_M", "BLOCK_N", "BLOCK_K", "SPLIT_K"))
        needed = (rows + columns) * depth * config.num_stages * operand.element_size()
        if needed <= shared_memory and (can_split or splits == 1):
            tilings[rows, columns, depth, splits, config.num_warps].append(config)

    kept = []
    for (rows, columns, depth, _, warps), variants in tilings.items():
        if _is_before_ampere(device):  # no load is asynchronous there, so more stages gain nothing
            variants[0].num_stages = 2
            kept.append(variants[0])
        else:
            cycles = rows * columns * depth / _MULTIPLIES_PER_MMA / min(warps, _SCHEDULERS_PER_SM) * _CYCLES_PER_MMA
            kept += sorted(variants, key=functools.partial(_distance, _CYCLES_PER_LOAD / cycles))[:2]
    return kept


def _distance(ideal_stages: float, config: ConfigLike) -> float:
    excess = (config.num_stages or 0) - ideal_stages
    return excess if excess >= 0 else _PENALTY_FOR_TOO_FEW_STAGES - excess
