"""Put the faults of a launch into words, with the user's lines and the change that cures them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

import tritoncompat
from tritoncompat._tools.check.in_program.memory import ir_text
from tritoncompat._tools.check.in_program.memory.faults import Overruns, Wraps
from tritoncompat._tools.check.in_program.memory.program import Grid, KernelIr
from tritoncompat._tools.check.in_program.memory.search import Finding
from tritoncompat._triton import backends
from tritoncompat._triton.compile.mlir import Operation, Value
from tritoncompat._triton.launches import Place

_LIBRARIES = (backends.triton_folder() + os.sep, os.path.join(os.path.dirname(tritoncompat.__file__), "_"))
# The operations through which a result becomes 64 bits wide once an operand is.
_PROMOTING = ("addi", "subi", "muli", "divsi", "remsi", "minsi", "maxsi", "shli", "splat", "broadcast", "expand_dims")


@dataclass(frozen=True)
class Message:
    """A fault in words. `kind` is "offset" or "overrun". Only a certain fault has a `cure`."""

    kind: str
    text: str
    place: Place
    cure: str = ""


class Wording:
    """Words the faults of one kernel, whose `def` is at `place`."""

    def __init__(self, kernel: KernelIr, place: Place) -> None:
        self._kernel = kernel
        self._place = place

    def failures(self, findings: Sequence[Finding]) -> list[Message]:
        """Return one message for all offsets that must wrap, and one for each store that must overrun."""
        certain = [finding for finding in findings if finding.fault.is_certain]
        messages = [self._of_overrun(each.fault) for each in certain if isinstance(each.fault, Overruns)]
        wraps = [(each.fault, each.program_id) for each in certain if isinstance(each.fault, Wraps)]
        if wraps:
            first, program_id = wraps[0]
            messages.insert(0, self._of_wraps(first, program_id, [fault.operation for fault, _ in wraps]))
        return list(dict.fromkeys(messages))

    def doubts(self, findings: Sequence[Finding]) -> list[Message]:
        """Return a message for each fault that may happen, unless its load or store has a certain one."""
        failing = {finding.fault.access for finding in findings if finding.fault.is_certain}
        messages = [
            Message("offset", fault.memory.name, self._line_of(fault.operation))
            if isinstance(fault, Wraps)
            else Message("overrun", fault.memory.name, self._line_of(fault.access))
            for fault in (finding.fault for finding in findings)
            if fault.access not in failing
        ]
        return list(dict.fromkeys(messages))

    def _of_wraps(self, first: Wraps, program_id: Grid, operations: Sequence[Operation]) -> Message:
        verb = "reads" if "load" in first.access.name or "gather" in first.access.name else "writes"
        text = (
            f"an offset into {first.memory.name} wraps in 32 bits: it should reach {first.value:,} in program "
            f"{program_id}, which then {verb} the wrong memory"
        )
        casts = dict.fromkeys(map(self._cast_for, operations))
        return Message("offset", text, self._line_of(first.operation), f"Compute it in 64 bits: {'; '.join(casts)}.")

    def _of_overrun(self, fault: Overruns) -> Message:
        text = (
            f"a store through a descriptor of {fault.memory.name} also overwrites the {fault.extra} elements after "
            f"each row of {fault.width:,}, since TMA writes whole groups of 16 bytes"
        )
        cure = (
            "Make the rows a multiple of 16 bytes, or use tritoncompat.language.make_tensor_descriptor, which stops "
            "at the edge."
        )
        return Message("overrun", text, self._line_of(fault.access), cure)

    def _cast_for(self, operation: Operation) -> str:
        """Say which cast widens an operation that wraps."""
        if operation.name == "arith.trunci":
            return f"leave out the cast to tl.int32 {self._where(operation)}"
        source = self._find_source(operation.operands, "tt.get_program_id")
        if source is not None:
            axis = "xyz".index(ir_text.first_word(source))
            return f"write tl.program_id({axis}).to(tl.int64) {self._where(source)}"
        return f"add .to(tl.int64) to an operand {self._where(operation)}, before the arithmetic"

    def _find_source(self, operands: Sequence[Value], name: str) -> Operation | None:
        """Return the nearest operation of this name whose type the operands have taken on."""
        pending = list(operands)
        for value in pending:  # which grows
            operation = self._kernel.made_by.get(value)
            if operation is not None and operation.name == name:
                return operation
            if operation is not None and operation.name.partition(".")[2] in _PROMOTING:
                pending += [operand for operand in operation.operands if operand not in pending]
        return None

    def _where(self, operation: Operation) -> str:
        place = self._line_of(operation)
        return f"on line {place.line}" if place.file == self._place.file else f"at {place}"

    def _line_of(self, operation: Operation) -> Place:
        """Return the innermost line of the user's behind an operation, or the kernel's if the IR has no lines."""
        lines = self._kernel.lines
        place = next((each for each in lines.of(operation) if not each.file.startswith(_LIBRARIES)), self._place)
        # Triton's cache may hold the same kernel from a copy of its file, whose path the IR then names.
        files_of_kernel = {each.file for each in lines.of(self._kernel.function)}
        return Place(self._place.file, place.line) if place.file in files_of_kernel else place
