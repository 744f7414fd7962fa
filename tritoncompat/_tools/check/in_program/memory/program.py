"""Run a kernel's IR for one program of the grid, as far as its integers and pointers go."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tritoncompat._tools.check.in_program.memory import elements, faults, ir_text, loops, tensors
from tritoncompat._tools.check.in_program.memory.elements import UNKNOWN, Descriptor, Element, Known, exactly
from tritoncompat._tools.check.in_program.memory.faults import Fault, Lanes
from tritoncompat._tools.check.in_program.memory.loops import LoopBody
from tritoncompat._triton.compile import mlir
from tritoncompat._triton.compile.mlir import Operation, Region, Value

Grid = tuple[int, int, int]

_MOST_OPERATIONS = 200_000  # for one program, which takes a few seconds
_MASK_POSITIONS = {"tt.load": 1, "tt.store": 2, "tt.atomic_rmw": 2, "tt.atomic_cas": None}
_THROUGH_DESCRIPTOR = re.compile(r"tt\.(experimental_)?descriptor_(?P<kind>load|gather|store|scatter|reduce)")
_BRANCH_TARGET = re.compile(r"(\^[\w$.-]+)(?:\(([^:]*):)?")
_ENABLED = tensors.uniform(exactly(1))
_UNKNOWN = tensors.uniform(UNKNOWN)


class TooLongError(Exception):
    """The kernel has too many nested loops, or branches on values from memory, to be followed."""


class KernelIr:
    """The parsed IR of a kernel."""

    def __init__(self, text: str) -> None:
        operations = list(mlir.parse(text).walk())
        functions = [operation for operation in operations if operation.name == "tt.func"]
        self.function = next(function for function in functions if function.text.lstrip().startswith("public"))
        self.bodies = {function.symbol: function.regions[0] for function in functions}
        self.made_by = {result: operation for operation in operations for result in operation.results}
        self.has_descriptors = any(_THROUGH_DESCRIPTOR.fullmatch(operation.name) for operation in operations)
        self.lines = ir_text.SourceLines(text)

    @property
    def parameters(self) -> list[Value]:
        return self.function.regions[0].parameters


class Program:
    """One run. `faults` has what it meets, and `active` the loads and stores of which some lane may be enabled.

    A loop is run for its first iteration and its last two. A branch on a value that is not known is run both ways.
    """

    def __init__(self, kernel: KernelIr, arguments: Sequence[Element], grid: Grid, program_id: Grid) -> None:
        self.faults: list[Fault] = []
        self.active: set[Operation] = set()
        self._kernel = kernel
        self._grid = grid
        self._id = program_id
        self._values: dict[Value, Lanes] = {}
        self._operations_run = 0
        self._run(kernel.function.regions[0], [tensors.uniform(argument) for argument in arguments])

    def _run(self, region: Region, arguments: Sequence[Lanes]) -> list[Lanes]:
        """Run a region, and return the operands of the operation that ends it."""
        self._values.update(zip(region.parameters, arguments, strict=True))
        return self._run_from(region, 0)

    def _run_from(self, region: Region, start: int) -> list[Lanes]:
        for operation in region.operations[start:]:
            self._operations_run += 1
            if self._operations_run > _MOST_OPERATIONS:
                raise TooLongError("it has too many loops or branches")
            operands = [self._values[operand] for operand in operation.operands]
            if operation.name in ("scf.yield", "scf.condition", "tt.return"):
                return operands
            if operation.name in ("cf.br", "cf.cond_br"):
                return self._branch(operation, operands)
            results = self._results(operation, operands)
            # What is not followed, such as a reduction or a load, has results that are not known.
            results += [_UNKNOWN] * (len(operation.results) - len(results))
            self._values.update(zip(operation.results, results, strict=False))
        return []

    def _results(self, operation: Operation, operands: list[Lanes]) -> list[Lanes]:
        name = operation.name
        if name in ("tt.get_program_id", "tt.get_num_programs"):
            counts = self._id if name == "tt.get_program_id" else self._grid
            return [tensors.uniform(exactly(counts["xyz".index(ir_text.first_word(operation))]))]
        if name == "scf.if":
            ways = [functools.partial(self._run, region, []) for region in operation.regions]
            return self._choose(operands[0](()), *ways)
        if name == "scf.for":
            return self._for(operation, operands)
        if name == "scf.while":
            return self._while(operation, operands)
        if name == "tt.call":
            return self._run(self._kernel.bodies[operation.symbol], operands)
        if name in _MASK_POSITIONS:
            self._access(operation, operands)
        elif found := _THROUGH_DESCRIPTOR.fullmatch(name):
            self._access_by_descriptor(operation, operands, writes=found["kind"] not in ("load", "gather"))
        elif len(operation.results) == 1 and not operation.regions:
            return [tensors.compute(operation, operands)]
        return []

    # Memory

    def _access(self, operation: Operation, operands: Sequence[Lanes]) -> None:
        position = _MASK_POSITIONS[operation.name]
        mask = operands[position] if position is not None and position < len(operands) else _ENABLED
        shape = ir_text.shape_of(ir_text.operand_type(operation))
        is_active, found = faults.of_access(operation, shape, operands[0], mask)
        self.faults += found
        if is_active:
            self.active.add(operation)

    def _access_by_descriptor(self, operation: Operation, operands: Sequence[Lanes], *, writes: bool) -> None:
        descriptor = operands[0](())
        if not isinstance(descriptor, Descriptor):
            return
        self.active.add(operation)
        self.faults += faults.of_access(operation, (), tensors.uniform(descriptor.base), _ENABLED)[1]
        if not writes:
            return
        # A scatter has a tensor of rows, of which the first stands for all.
        offsets = [offset((0,)) for offset in operands[1:-1]]
        block_width = ir_text.shape_of(ir_text.stored_type(operation))[-1]
        # The portable descriptors of `tritoncompat.language` select an offset past the edge, where TMA writes nothing.
        source = self._kernel.made_by.get(operation.operands[-2])
        may_vary = source is None or source.name not in ("arith.constant", "arith.select")
        if fault := faults.of_tma_store(operation, descriptor, offsets, block_width, may_vary=may_vary):
            self.faults.append(fault)

    # Branches

    def _branch(self, operation: Operation, operands: Sequence[Lanes]) -> list[Lanes]:
        """Follow a jump between the blocks of a function, which an early `return` makes, to the function's end."""
        region = operation.parent
        targets = _BRANCH_TARGET.findall(operation.text)
        ways = [functools.partial(self._jump, region, label, operation.values_in(given)) for label, given in targets]
        return ways[0]() if operation.name == "cf.br" else self._choose(operands[0](()), *ways)

    def _jump(self, region: Region, label: str, arguments: Sequence[Value]) -> list[Lanes]:
        values = [self._values[argument] for argument in arguments]
        self._values.update(zip(region.blocks[label], values, strict=True))
        return self._run_from(region, _start_of_block(region, label))

    def _choose(
        self, condition: Element, if_true: Callable[[], list[Lanes]], if_false: Callable[[], list[Lanes]] = list
    ) -> list[Lanes]:
        """Take one way, or both if the condition is not known. A fault is then certain only if each way has one."""
        if isinstance(condition, Known):
            return if_true() if condition.actual else if_false()
        before = len(self.faults)
        first = if_true()
        between = len(self.faults)
        second = if_false()
        ways = (self.faults[before:between], self.faults[between:])
        if not all(any(fault.is_certain for fault in way) for way in ways):
            self._doubt_from(before)
        return [tensors.elementwise(elements.either, *pair) for pair in zip(first, second, strict=True)]

    @contextlib.contextmanager
    def _perhaps(self) -> Iterator[None]:
        """In the block, run code that the GPU may never reach."""
        before = len(self.faults)
        yield
        self._doubt_from(before)

    def _doubt_from(self, start: int) -> None:
        self.faults[start:] = [replace(fault, is_certain=False) for fault in self.faults[start:]]

    # Loops

    def _for(self, operation: Operation, operands: Sequence[Lanes]) -> list[Lanes]:
        (region,) = operation.regions
        start, end, step = (operand(()) for operand in operands[:3])
        initial = list(operands[3:])
        count = loops.count_iterations(start, end, step)

        def run(iteration: Element, carried: Sequence[Lanes]) -> list[Lanes]:
            distance = elements.binary("muli", 64, iteration, step, operation)
            variable = elements.binary("addi", 64, start, distance, operation)
            return self._run(region, [tensors.uniform(variable), *carried])

        return self._loop(LoopBody(region, region.parameters[1:]), initial, count, run)

    def _while(self, operation: Operation, initial: list[Lanes]) -> list[Lanes]:
        test, region = operation.regions
        condition, *forwarded = self._run(test, initial)
        goes_on = condition(())
        if isinstance(goes_on, Known) and not goes_on.actual:
            return forwarded
        passes_all_on = test.operations[-1].operands[1:] == test.parameters
        if not passes_all_on:
            with self._perhaps():
                self._run(region, forwarded)
                unknown = [tensors.elementwise(elements.forgotten, value) for value in forwarded]
                self._run(region, unknown)
            return unknown
        body = LoopBody(region, region.parameters)
        count = self._count_of_while(test, region, body, initial)
        return self._loop(body, initial, count, lambda iteration, carried: self._run(region, carried))

    def _count_of_while(self, test: Region, region: Region, body: LoopBody, initial: Sequence[Lanes]) -> int | None:
        """Return the iterations of a loop such as `while tile < tiles: tile += step`, or None for any other."""
        comparison = self._kernel.made_by.get(test.operations[-1].operands[0])
        if comparison is None or comparison.name != "arith.cmpi" or ir_text.first_word(comparison) != "slt":
            return None
        variable, bound = comparison.operands
        if variable not in test.parameters or bound in test.values.values():  # the bound must come from outside
            return None
        position = test.parameters.index(variable)
        steps = body.steps[position]
        if not steps or len(steps) > 1 or steps[0][0].name != "arith.addi":
            return None
        # The step may be computed in the body, so that is run once for its values alone.
        before = len(self.faults)
        self._run(region, initial)
        del self.faults[before:]
        return loops.count_iterations(initial[position](()), self._values[bound](()), self._values[steps[0][1]](()))

    def _loop(
        self,
        body: LoopBody,
        initial: list[Lanes],
        count: int | None,
        run: Callable[[Element, Sequence[Lanes]], list[Lanes]],
    ) -> list[Lanes]:
        """Run some iterations of a loop of `count`, and return the values that it ends with."""
        if count == 0:
            return initial
        if count is None:
            with self._perhaps():
                run(exactly(0), initial)
                carried = body.after(UNKNOWN, initial, self._values)
                run(UNKNOWN, carried)
            return carried
        results = run(exactly(0), initial)
        previous = 0
        for iteration in loops.iterations_to_run(count):
            follows_on = iteration.actual == previous + 1
            results = run(iteration, results if follows_on else body.after(iteration, initial, self._values))
            previous = iteration.actual
        return results


def _start_of_block(region: Region, label: str) -> int:
    """Return the position of a block's first operation. Each block before it ends in a jump or a return."""
    ends = [position for position, each in enumerate(region.operations) if each.name.startswith(("cf.", "tt.return"))]
    # A function's first block has no label.
    return ends[list(region.blocks).index(label)] + 1
