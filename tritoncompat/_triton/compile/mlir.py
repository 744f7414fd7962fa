"""Parse the text of Triton's IR into operations, regions and values.

The text is in Triton's cache for each kernel, and reading it needs neither an MLIR context nor the bindings, which
differ between releases. Only the structure is parsed: types and attributes stay in each operation's `text`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_VALUE = re.compile(r"%[\w$.-]+(?:#\d+)?")
_OPERATION = re.compile(r'(?:(?P<results>%[^=]*) = )?"?(?P<name>[\w.]+)')
_SYMBOL = re.compile(r'@("(?:[^"\\]|\\.)*"|[\w$.-]+)')
_PARAMETER = re.compile(r"(%[\w$.-]+): (\S+)")
# `%i = %start` of a loop. The name on the left belongs to the loop's region.
_LOOP_VARIABLE = re.compile(r"(%[\w$.-]+) = (%[\w$.-]+(?:#\d+)?)")


class ParseError(ValueError):
    """The text is not laid out as MLIR prints it."""


@dataclass(eq=False)
class Value:
    """An SSA value. Only a parameter has its `type`."""

    type: str = ""


@dataclass(eq=False)
class Region:
    """The operations between two braces, of all its blocks.

    `parameters` are those of its first block, and `blocks` has the parameters of each block that has a label.
    """

    parent: Region | None
    parameters: list[Value] = field(default_factory=list)
    blocks: dict[str, list[Value]] = field(default_factory=dict)
    operations: list[Operation] = field(default_factory=list)
    values: dict[str, Value] = field(default_factory=dict)

    def define(self, name: str, type: str = "") -> Value:
        self.values[name] = Value(type)
        return self.values[name]

    def find(self, name: str) -> Value:
        """Return the value that a name means here. Sibling regions use the same names for different values."""
        if name in self.values:
            return self.values[name]
        if self.parent is None:
            raise ParseError(f"{name} is not defined")
        return self.parent.find(name)

    def walk(self) -> Iterator[Operation]:
        """Yield each operation, and then those inside it."""
        for operation in self.operations:
            yield operation
            for region in operation.regions:
                yield from region.walk()


@dataclass(eq=False)
class Operation:
    """One operation, in the region `parent`. `text` is its first line, from its name on."""

    name: str
    text: str
    parent: Region
    results: list[Value] = field(default_factory=list)
    operands: list[Value] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)

    @property
    def symbol(self) -> str:
        """The name of the function that it defines or calls."""
        found = _SYMBOL.search(self.text)
        return found[1] if found else ""

    def values_in(self, part: str) -> list[Value]:
        """Return the values that a part of `text` names."""
        return [self.parent.find(name) for name in _VALUE.findall(part)]


def parse(text: str) -> Region:
    """Return the outermost region, which holds the module."""
    top = Region(None)
    region = top
    operand_names: dict[Operation, list[str]] = {}
    for raw_line in text.splitlines():
        raw_line = raw_line.strip()
        # A string or a comment may hold anything, braces too.
        line = _STRING.sub('""', raw_line).partition("//")[0].rstrip()
        if not line or line.startswith(("#", "!")):  # an alias of a location, an attribute or a type
            continue
        if line.startswith("^"):
            _add_block(region, line)
            continue
        loop_variables: list[str] = []
        if line.startswith("}"):
            if region.parent is None:
                raise ParseError("a brace closes nothing")
            region = region.parent
        else:
            operation = _add_operation(region, raw_line)
            body = _STRING.sub('""', operation.text)
            loop_variables = [name for name, _ in _LOOP_VARIABLE.findall(body)]
            operand_names[operation] = _VALUE.findall(_PARAMETER.sub("", _LOOP_VARIABLE.sub(r"\2", body)))
        if line.endswith("{"):
            region = _open_region(region, line, loop_variables)
    if region is not top:
        raise ParseError("a region is not closed")
    # A block may be printed before the one that defines its operands.
    for operation, names in operand_names.items():
        operation.operands = [operation.parent.find(name) for name in names]
    return top


def _add_operation(region: Region, line: str) -> Operation:
    found = _OPERATION.match(line)
    if found is None:
        raise ParseError(f"this is no operation: {line[:80]}")
    text = line[found.end() :].removeprefix('"')
    operation = Operation(found["name"], text, region)
    for group in filter(None, (found["results"] or "").split(", ")):
        # `%x:2` defines `%x#0` and `%x#1`.
        name, _, count = group.partition(":")
        names = [f"{name}#{number}" for number in range(int(count))] if count else [name]
        operation.results += map(region.define, names)
    region.operations.append(operation)
    return operation


def _open_region(parent: Region, line: str, loop_variables: list[str]) -> Region:
    region = Region(parent)
    region.parameters += map(region.define, loop_variables)
    region.parameters += _define_parameters(region, line)
    parent.operations[-1].regions.append(region)
    return region


def _add_block(region: Region, line: str) -> None:
    parameters = _define_parameters(region, line)
    region.blocks[re.split(r"[(:]", line)[0]] = parameters
    if not region.operations:
        region.parameters += parameters


def _define_parameters(region: Region, line: str) -> list[Value]:
    return [region.define(name, type) for name, type in _PARAMETER.findall(line)]
