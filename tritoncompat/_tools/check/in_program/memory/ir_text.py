"""Read types, attributes and source lines from the text of an operation, which the parser of the IR leaves as it is."""

from __future__ import annotations

import functools
import re

from tritoncompat._triton.compile.mlir import Operation, ParseError
from tritoncompat._triton.launches import Place

_TENSOR_SHAPE = re.compile(r"\(?tensor<((?:\d+x)*)")
_INTEGER_TYPE = re.compile(r"(?:tensor<(?:\d+x)*)?i(\d+)\b")
_POINTEE_BITS = re.compile(r"ptr<[a-z]+(\d+)")
_LOCATION_ALIAS = re.compile(r"^(#loc\d*) = (.*)$", re.MULTILINE)
_LOCATION_PART = re.compile(r'(#loc\d*)|"([^"]*)":(\d+)')
_POINTER_BYTES = 8


def _types(operation: Operation) -> str:
    """Return what follows the last colon of an operation, such as "tensor<8xi32> to tensor<8xi64>"."""
    return operation.text.partition(" loc(")[0].rpartition(" : ")[2].strip()


def operand_type(operation: Operation) -> str:
    """Return the first type that an operation names. For most, that is the type of their first operand."""
    return re.split(" -> | to ", _types(operation))[0]


def result_type(operation: Operation) -> str:
    return re.split(" -> | to ", _types(operation))[-1]


def stored_type(operation: Operation) -> str:
    """Return the type of the block that a store through a descriptor writes."""
    return "tensor<" + _types(operation).rpartition("tensor<")[2]


@functools.cache
def shape_of(type: str) -> tuple[int, ...]:
    """Return the sizes of a tensor type, and () for a scalar.

    >>> shape_of("tensor<8x4x!tt.ptr<f32>>"), shape_of("i32")
    ((8, 4), ())
    """
    found = _TENSOR_SHAPE.match(type)
    return () if found is None else tuple(int(size) for size in found[1].split("x")[:-1])


@functools.cache
def bits_of(type: str) -> int:
    """Return the width of an integer type or of a tensor of one, and 0 for any other type."""
    found = _INTEGER_TYPE.match(type)
    return 0 if found is None else int(found[1])


def pointee_bytes(type: str) -> int:
    """Return the size of what the first pointer in a type points to."""
    if "ptr<!" in type:
        return _POINTER_BYTES
    found = _POINTEE_BITS.search(type)
    if found is None:
        raise ParseError(f"{type} is no pointer to a number")
    return max(int(found[1]) // 8, 1)


def attribute(operation: Operation, name: str) -> list[int]:
    """Return the integers of an attribute, which is written as `name = 1 : i32` or as `name = array<i32: 1, 0>`."""
    found = re.search(rf"\b{name} = (?:array<i32: )?(-?\d+(?:, \d+)*)", operation.text)
    if found is None:
        raise ParseError(f"{operation.name} has no {name}")
    return [int(number) for number in found[1].split(", ")]


def first_word(operation: Operation) -> str:
    """Return the word after an operation's name, such as the predicate of a comparison or the axis of a program id."""
    return operation.text.split()[0].rstrip(",")


class SourceLines:
    """Finds the lines of Python that the operations of one IR come from."""

    def __init__(self, text: str) -> None:
        self._aliases = dict(_LOCATION_ALIAS.findall(text))

    def of(self, operation: Operation) -> list[Place]:
        """Return an operation's own line, and then those of the calls that lead to it. An IR may have none."""
        return self._resolve(operation.text.rpartition(" loc(")[2] if " loc(" in operation.text else "")

    def _resolve(self, location: str) -> list[Place]:
        places = []
        for alias, file, line in _LOCATION_PART.findall(location):
            places += self._resolve(self._aliases.get(alias, "")) if alias else [Place(file, int(line))]
        return places
