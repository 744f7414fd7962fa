"""Read from a kernel's IR which memory it reads, writes and updates atomically.

Each value has two sets of places: those that it points to, and those whose contents it was computed from. The sets
flow from operands to results, through loops, branches and calls, until none grows. An operation that is not known here
counts as reading and writing all that its operands point to.
"""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from tritoncompat._triton.compile import mlir
from tritoncompat._triton.compile.mlir import Operation, Region, Value


@dataclass(frozen=True)
class Place:
    """Memory that a kernel can reach. `pointer` counts the kernel's pointer and descriptor parameters from 0.

    - "argument": the memory of that parameter.
    - "table": memory whose addresses that parameter holds as integers.
    - "descriptor": memory that a raw TMA descriptor in that parameter describes.
    - "scalar": memory whose address is a scalar argument or a constant.
    - "unknown": anything else, such as memory behind a table of tables.
    """

    kind: Literal["argument", "table", "descriptor", "scalar", "unknown"]
    pointer: int = -1


@dataclass(frozen=True)
class Accesses:
    """The places that a kernel may read and write. An atomic update counts as both.

    - `steering` are the places whose contents decide an address, a mask or a branch.
    - `stored_types` has the element type of each store, such as "f16", with its place.
    - `constants` are the integers in the code that are large enough to be addresses.
    - With `has_foreign_pointers`, some pointer is made from integers that come from no pointer argument.
    """

    pointers: int
    read: frozenset[Place]
    written: frozenset[Place]
    atomic: frozenset[Place]
    steering: frozenset[Place]
    stored_types: frozenset[tuple[Place, str]]
    constants: frozenset[int]
    has_foreign_pointers: bool

    def types_stored_in(self, places: Collection[Place]) -> set[str]:
        return {element for place, element in self.stored_types if place in places}

    @property
    def reaches_other_memory(self) -> bool:
        """Whether it may read or write memory that is not among its arguments."""
        return any(place.kind != "argument" for place in self.read | self.written)


_SCALAR = Place("scalar")
_UNKNOWN = Place("unknown")

# In each of these, the first operand is the address.
_LOADS = re.compile(r"tt\.(load|(experimental_)?descriptor_(load|gather))$|global_to_local$|\.buffer_load$")
_STORES = re.compile(r"tt\.(store|(experimental_)?descriptor_(store|scatter))$|tma_copy_local_to_global$")
_ATOMICS = re.compile(r"tt\.(atomic_(rmw|cas)|descriptor_reduce)$|tma_reduce$")
# These touch no global memory, whatever their operands are.
_COMPUTATIONS = re.compile(
    r"(arith|math|ub|builtin)\.|llvm\.intr\.assume$|\.convert_layout$|\.experimental_tensormap_fenceproxy_acquire$"
    r"|tt\.(addptr|advance|bitcast|broadcast|cat|expand_dims|gather|join|make_tensor_descriptor|make_tensor_ptr|print"
    r"|ptr_to_int|reshape|splat|split|trans|unsplat)$"
)
_POINTER_TYPE = re.compile(r"!\w+\.(ptr|tensordesc)")
_ELEMENT_TYPE = re.compile(r"(?:ptr|tensordesc)<(?:tensor<)?(?:\d+x)*(\w+)")
_ASSEMBLY_THAT_WRITES = re.compile(r"\b(st|atom|red|cp|multimem)\.(?!shared)|\b(global|flat|buffer)_(store|atomic)")
_ASSEMBLY_THAT_READS = re.compile(r"\bld\.(?!shared)|\b(global|flat|buffer)_load")
_ATOMIC_ASSEMBLY = re.compile(r"\b(atom|red)\.|_atomic")
_BRANCH_TARGET = re.compile(r"(\^[\w$.-]+)(?:\(([^:]*):)?")
_LARGE_CONSTANT = re.compile(r"arith\.constant (?:dense<)?(\d{8,})\b")


@functools.lru_cache(64)
def of_ir(text: str | None) -> Accesses | None:
    """Return what the kernel in this TTIR, or in Gluon's TTGIR, does. Return None with no text that can be followed."""
    if not text:
        return None
    try:
        analysis = _Analysis(mlir.parse(text))
        analysis.run()
    except (mlir.ParseError, LookupError):
        return None
    return Accesses(
        analysis.pointers,
        frozenset(analysis.read),
        frozenset(analysis.written),
        frozenset(analysis.atomic),
        frozenset(analysis.steering),
        frozenset(analysis.stored_types),
        frozenset(map(int, _LARGE_CONSTANT.findall(text))),
        analysis.has_foreign_pointers,
    )


class _Analysis:
    """Visits every operation in rounds, until no value gains a place. The last round's findings are the result."""

    def __init__(self, top: Region) -> None:
        self._operations = list(top.walk())
        functions = [operation for operation in self._operations if operation.name == "tt.func"]
        self._bodies = {function.symbol: function.regions[0] for function in functions}
        self._points_to: defaultdict[Value, set[Place]] = defaultdict(set)
        self._computed_from: defaultdict[Value, set[Place]] = defaultdict(set)
        self._has_grown = True
        self._makes_raw_descriptors = any(each.name.endswith("tensormap_create") for each in self._operations)
        self._start_round()

        kernels = [function for function in functions if function.text.lstrip().startswith("public")]
        pointers = [value for value in kernels[0].regions[0].parameters if _POINTER_TYPE.match(value.type)]
        self.pointers = len(pointers)
        for number, value in enumerate(pointers):
            self._points_to[value].add(Place("argument", number))

    def run(self) -> None:
        while self._has_grown:
            self._has_grown = False
            self._start_round()
            for operation in self._operations:
                self._visit(operation)

    def _start_round(self) -> None:
        """Forget the findings. Until the last round, a pointer may lack its origin only because that comes later."""
        self.read: set[Place] = set()
        self.written: set[Place] = set()
        self.atomic: set[Place] = set()
        self.steering: set[Place] = set()
        self.stored_types: set[tuple[Place, str]] = set()
        self.has_foreign_pointers = False

    def _visit(self, operation: Operation) -> None:
        name = operation.name
        if name in ("module", "tt.func", "tt.return", "scf.yield", "scf.condition"):
            return  # the operation around a terminator, or its caller, hands on its operands
        if name in ("scf.for", "scf.while", "scf.if", "cf.br", "cf.cond_br", "tt.call", "tt.assert"):
            self._visit_control_flow(operation)
        elif _LOADS.search(name):
            self._access(operation, reads=True, writes=False)
        elif _STORES.search(name):
            self._access(operation, reads=False, writes=True)
        elif _ATOMICS.search(name):
            self._access(operation, reads=True, writes=True)
        elif name == "tt.int_to_ptr":
            self._add(self._points_to, operation.results, self._addressed_by(operation.operands))
            self._flow(operation.operands, operation.results)
        elif name.endswith("reinterpret_tensor_descriptor"):
            self._add(self._points_to, operation.results, self._described_by(operation.operands[0]))
        elif name.startswith("arith.cmp"):
            self._add(self._computed_from, operation.results, self._sources(operation.operands))
        elif _COMPUTATIONS.search(name):
            self._flow(operation.operands, operation.results)
        else:
            self._visit_unknown(operation)

    def _visit_control_flow(self, operation: Operation) -> None:
        name = operation.name
        operands = operation.operands
        if name == "scf.for":
            (body,) = operation.regions
            self._steer(operands[:3])  # the start, the end and the step
            for carried in (operands[3:], _terminator(body, "scf.yield")):
                self._pass(carried, body.parameters[1:])
                self._pass(carried, operation.results)
        elif name == "scf.while":
            before, after = operation.regions
            condition, *forwarded = _terminator(before, "scf.condition")
            self._steer([condition])
            self._pass(operands, before.parameters)
            self._pass(forwarded, after.parameters)
            self._pass(forwarded, operation.results)
            self._pass(_terminator(after, "scf.yield"), before.parameters)
        elif name == "scf.if":
            self._steer(operands)
            for region in operation.regions:
                self._pass(_terminator(region, "scf.yield"), operation.results)
        elif name == "tt.call":
            body = self._bodies[operation.symbol]
            self._pass(operands, body.parameters)
            for inner in body.operations:
                if inner.name == "tt.return":
                    self._pass(inner.operands, operation.results)
        elif name == "tt.assert":
            self._steer(operands)
        else:
            if name == "cf.cond_br":
                self._steer(operands[:1])
            for label, arguments in _BRANCH_TARGET.findall(operation.text):
                self._pass(operation.values_in(arguments), operation.parent.blocks[label])

    def _access(self, operation: Operation, *, reads: bool, writes: bool) -> None:
        address, *others = operation.operands
        places = self._points_to[address] or {_UNKNOWN}
        if "experimental_descriptor" in operation.name and "!tt.ptr" in operation.text:  # up to 3.2
            places = self._described_by(address)
        if reads:
            self.read |= places
            self._add(self._computed_from, operation.results, places)
        if reads and "ptr<!tt.ptr" in operation.text:  # it loads pointers
            self._add(self._points_to, operation.results, map(_behind, places))
            self.has_foreign_pointers = True
        if writes:
            self.written |= places
            if element := _ELEMENT_TYPE.search(operation.text):
                self.stored_types |= {(place, element[1]) for place in places}
            # The value to write steers nothing. It follows a descriptor's offsets, and comes before a pointer's mask.
            has_offsets = "[" in operation.text.partition(" : ")[0]
            del others[-1 if has_offsets else 0]
        if reads and writes:
            self.atomic |= places
        self._steer([address, *others])

    def _visit_unknown(self, operation: Operation) -> None:
        """Count an operation, such as inline assembly, as reading and writing all that it could reach."""
        places = self._targets(operation.operands)
        is_assembly = operation.name == "tt.elementwise_inline_asm"
        if is_assembly and _ASSEMBLY_THAT_WRITES.search(operation.text):
            places = places or self._addressed_by(operation.operands)
        elif is_assembly and _ASSEMBLY_THAT_READS.search(operation.text) and not places:
            loaded = self._addressed_by(operation.operands)
            self.read |= loaded
            self._add(self._computed_from, operation.results, loaded)
        if places:
            self.read |= places
            self.written |= places
            self._steer(operation.operands)
            self._add(self._computed_from, operation.results, places)
        if "atomic" in operation.name or (is_assembly and _ATOMIC_ASSEMBLY.search(operation.text)):
            self.atomic |= places
        self._flow(operation.operands, operation.results)
        for region in operation.regions:  # as of a reduction
            self._flow(operation.operands, region.parameters)
            for terminator in region.operations[-1:]:
                self._flow(terminator.operands, operation.results)

    def _addressed_by(self, integers: Sequence[Value]) -> set[Place]:
        """Return the places that a pointer which is made from these integers may point to."""
        self.has_foreign_pointers |= not self._targets(integers)
        return {_SCALAR, *map(_behind, self._sources(integers))}

    def _described_by(self, descriptor: Value) -> set[Place]:
        """Return the places that a raw TMA descriptor may describe."""
        holders = self._points_to[descriptor] or {_UNKNOWN}
        if self._makes_raw_descriptors:  # what it describes is an operand there, and so counts as written
            return holders
        self.has_foreign_pointers = True
        return {Place("descriptor", each.pointer) if each.kind == "argument" else _UNKNOWN for each in holders}

    def _targets(self, values: Iterable[Value]) -> set[Place]:
        return {place for value in values for place in self._points_to[value]}

    def _sources(self, values: Iterable[Value]) -> set[Place]:
        return {place for value in values for place in self._computed_from[value]}

    def _steer(self, values: Iterable[Value]) -> None:
        """Note that these values decide an address, a mask or a branch."""
        self.steering |= self._sources(values)

    def _flow(self, sources: Sequence[Value], results: Sequence[Value]) -> None:
        """Give each result what any of the sources has."""
        self._add(self._points_to, results, self._targets(sources))
        self._add(self._computed_from, results, self._sources(sources))

    def _pass(self, arguments: Sequence[Value], parameters: Sequence[Value]) -> None:
        """Give each parameter what its own argument has."""
        if len(arguments) != len(parameters):
            raise mlir.ParseError("the arguments do not match the parameters")
        for argument, parameter in zip(arguments, parameters, strict=True):
            self._flow([argument], [parameter])

    def _add(self, facts: defaultdict[Value, set[Place]], values: Sequence[Value], places: Iterable[Place]) -> None:
        added = set(places)
        for value in values:
            if not added <= facts[value]:
                facts[value] |= added
                self._has_grown = True


def _behind(table: Place) -> Place:
    """Return the place whose addresses another place holds."""
    return Place("table", table.pointer) if table.kind == "argument" else _UNKNOWN


def _terminator(region: Region, name: str) -> list[Value]:
    """Return the operands of a region's terminator. One that has none is not printed."""
    return next((operation.operands for operation in region.operations[-1:] if operation.name == name), [])
