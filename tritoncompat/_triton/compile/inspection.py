"""Read from a kernel's code and metadata what it uses, what its launch must provide, and whether it must fault."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping

from tritoncompat._triton.protocols import Arguments
from tritoncompat._triton.results import LaunchNeeds
from tritoncompat._triton.targets import Resources, Target

FIRST_STAGES = ("ttir", "ttgir")
"""The names of a kernel's earliest IR. Gluon has only the second."""

# The instructions of each kind of hardware, by the field that reports it. In PTX a predicate may come first.
INSTRUCTIONS = {
    "tensor_cores": r"(?m)^\s*(@\S+ +)?(mma\.s|wgmma\.mma_async|tcgen05\.mma|v_(s?mfma|s?wmma))",
    "tma": r"(?m)^\s*(@\S+ +)?(cp\.(reduce\.)?async\.bulk\.tensor|tensor_(load_to|store_from)_lds)",
}

_CONSTANT = re.compile(r"(%[\w$.-]+) = arith\.constant (-?\d+) : i32")
# A copy's coordinates, and then the width of its elements, which the first shaped type on the line has.
_TMA_COPY = re.compile(r"async_tma_(?:copy_\w+|reduce \w+,) %\S+\[([^\]]*)\].*? : .*?<(?:\d+x)+[a-z]+(\d+)")
_TMA_ALIGNMENT = 16


def usage(metadata: Arguments, target: Target) -> Resources:
    """Return what one block takes, by a compiled kernel's metadata."""
    threads = metadata["num_warps"] * target.warp_size
    return Resources(metadata["shared"], metadata.get("tmem_size") or 0, threads)


def digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()


def code_uses(hardware: str, asm: Mapping[str, str]) -> bool | None:
    """Say whether a kernel's assembly has one of the `INSTRUCTIONS`. Return None if there is no assembly."""
    assembly = asm.get("ptx") or asm.get("amdgcn")
    return re.search(INSTRUCTIONS[hardware], assembly) is not None if assembly else None


def launch_needs(ttgir: str) -> LaunchNeeds:
    misaligned_offset = _misaligned_offset(ttgir) if "async_tma_" in ttgir else 0
    return LaunchNeeds(scratch="global_scratch_alloc" in ttgir, misaligned_offset=misaligned_offset)


def _misaligned_offset(ttgir: str) -> int:
    """Return the first constant offset of a TMA copy, in bytes along the last dimension, that is misaligned, or 0."""
    for function in ttgir.split("tt.func"):  # each names its values anew
        constants = dict(_CONSTANT.findall(function))
        for coordinates, bits in _TMA_COPY.findall(function):
            last_coordinate = coordinates.rpartition(",")[2].strip()
            offset = int(constants.get(last_coordinate, 0)) * int(bits) // 8
            if offset % _TMA_ALIGNMENT:
                return offset
    return 0
