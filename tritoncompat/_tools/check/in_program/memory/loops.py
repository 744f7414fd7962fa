"""Work out the values that a loop carries into any iteration, without running the iterations before it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from tritoncompat._tools.check.in_program.memory import elements, ir_text, tensors
from tritoncompat._tools.check.in_program.memory.elements import Element, Known, exactly
from tritoncompat._tools.check.in_program.memory.faults import Lanes
from tritoncompat._triton.compile.mlir import Operation, Region, Value

Step = tuple[Operation, Value]
"""An operation that adds to a carried value in each iteration, and the amount, which is the same each time."""


class LoopBody:
    """The region of a loop that is repeated. `carried` are its parameters that its `scf.yield` gives new values."""

    def __init__(self, region: Region, carried: Sequence[Value]) -> None:
        self._made_by = {result: operation for operation in region.operations for result in operation.results}
        self._varying = set(region.parameters)
        for operation in region.operations:
            if operation.regions or not self._varying.isdisjoint(operation.operands):
                self._varying.update(operation.results)
        # A loop that carries nothing prints no `scf.yield`.
        yielded = region.operations[-1].operands if carried else []
        self.steps = [self._steps(parameter, value) for parameter, value in zip(carried, yielded, strict=True)]

    def after(self, iterations: Element, initial: Sequence[Lanes], values: Mapping[Value, Lanes]) -> list[Lanes]:
        """Return the carried values after some iterations. `values` are those of an iteration that has been run."""
        carried = []
        for steps, value in zip(self.steps, initial, strict=True):
            if steps is None:
                value = tensors.elementwise(elements.forgotten, value)
            for operation, amount in steps or ():
                value = tensors.elementwise(_repeated(operation, iterations), value, values[amount])
            carried.append(value)
        return carried

    def _steps(self, parameter: Value, yielded: Value) -> list[Step] | None:
        """Return how an iteration changes a carried value, or None unless it only adds the same amounts each time."""
        steps: list[Step] = []
        while yielded is not parameter:
            operation = self._made_by.get(yielded)
            if operation is not None and operation.name == "tt.advance":  # which leaves a block pointer's base alone
                yielded = operation.operands[0]
                continue
            if operation is None or operation.name not in ("arith.addi", "arith.subi", "tt.addptr"):
                return None
            yielded, amount = operation.operands
            if operation.name == "arith.addi" and amount in self._varying:
                yielded, amount = reversed(operation.operands)
            if amount in self._varying:
                return None
            steps.append((operation, amount))
        return steps


def _repeated(operation: Operation, times: Element) -> Callable[[Element, Element], Element]:
    """Return a function that does to a value what an addition does when it is repeated."""
    given = ir_text.operand_type(operation)

    def apply(value: Element, amount: Element) -> Element:
        total = elements.binary("muli", 64, amount, times, operation)
        if operation.name == "tt.addptr":
            return elements.add_to_pointer(value, total, ir_text.pointee_bytes(given), operation)
        return elements.binary(operation.name.removeprefix("arith."), ir_text.bits_of(given), value, total, operation)

    return apply


def count_iterations(start: Element, end: Element, step: Element) -> int | None:
    """Return the length of `range(start, end, step)` on the GPU, or None if it is not known."""
    if not (isinstance(start, Known) and isinstance(end, Known) and isinstance(step, Known)) or step.actual <= 0:
        return None
    return len(range(start.actual, end.actual, step.actual))


def iterations_to_run(count: int) -> list[Known]:
    """Return the iterations after the first that reach furthest. A mask may leave nothing of the very last."""
    return [exactly(iteration) for iteration in (count - 2, count - 1) if iteration > 0]
