"""Pick the programs of a grid that reach furthest into memory, and gather what they meet."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from tritoncompat._tools.check.in_program.memory.elements import Element
from tritoncompat._tools.check.in_program.memory.faults import Fault, last_true
from tritoncompat._tools.check.in_program.memory.program import Grid, KernelIr, Program
from tritoncompat._triton.compile.mlir import Operation

_PROGRAMS_FOR_EDGES = 16


@dataclass(frozen=True)
class Finding:
    """A fault, and a program that meets it."""

    fault: Fault
    program_id: Grid


def find(kernel: KernelIr, arguments: Sequence[Element], grid: Grid) -> list[Finding]:
    """Return the faults of one launch, in the order in which they are met. `arguments` are the IR's own."""
    if min(grid) <= 0:
        return []
    runs: dict[Grid, Program] = {}

    def run(program_id: Grid) -> Program:
        if program_id not in runs:
            runs[program_id] = Program(kernel, arguments, grid, program_id)
        return runs[program_id]

    def last_that_makes(access: Operation, axis: int) -> int:
        """A grid may be larger than its work, and then an early return or a mask leaves its last programs idle."""
        return last_true(lambda position: access in run(_on_axis(axis, position)).active, grid[axis])

    accesses = run((0, 0, 0)).active
    positions = [
        sorted({0, count - 1, *(last_that_makes(access, axis) for access in accesses)})
        for axis, count in enumerate(grid)
    ]
    for x, y, z in itertools.product(*positions):
        run((x, y, z))
    if kernel.has_descriptors:  # in a persistent kernel, any program may have the tile at the end of a row
        for position in range(min(grid[0], _PROGRAMS_FOR_EDGES)):
            run((position, 0, 0))
    # The furthest programs come first, since they show best how far an offset goes.
    return [Finding(fault, where) for where in sorted(runs, reverse=True) for fault in runs[where].faults]


def _on_axis(axis: int, position: int) -> Grid:
    x, y, z = (position if each == axis else 0 for each in range(3))
    return x, y, z
