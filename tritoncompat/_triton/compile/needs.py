"""Read from a kernel's TTGIR what its launch must provide, and whether it is bound to fault."""

from __future__ import annotations

import re

from tritoncompat._model.compiles import LaunchNeeds

_CONSTANT = re.compile(r"(%[\w$.-]+) = arith\.constant (-?\d+) : i32")
# A copy's coordinates, and then the width of its elements, which the first shaped type on the line has.
_TMA_COPY = re.compile(r"async_tma_(?:copy_\w+|reduce \w+,) %\S+\[([^\]]*)\].*? : .*?<(?:\d+x)+[a-z]+(\d+)")


def of_code(ttgir: str) -> LaunchNeeds:
    return LaunchNeeds("global_scratch_alloc" in ttgir, _misaligned_offset(ttgir) if "async_tma_" in ttgir else 0)


def _misaligned_offset(ttgir: str) -> int:
    for function in ttgir.split("tt.func"):  # each names its values anew
        constants = dict(_CONSTANT.findall(function))
        for coordinates, bits in _TMA_COPY.findall(function):
            offset = int(constants.get(coordinates.rpartition(",")[2].strip(), 0)) * int(bits) // 8
            if offset % 16:
                return offset
    return 0
