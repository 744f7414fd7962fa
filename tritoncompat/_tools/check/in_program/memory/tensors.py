"""Evaluate the operations of the IR that only compute. A tensor's element is worked out when it is first asked for."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence

from tritoncompat._tools.check.in_program.memory import elements, ir_text
from tritoncompat._tools.check.in_program.memory.elements import UNKNOWN, Descriptor, Element, exactly
from tritoncompat._tools.check.in_program.memory.faults import Index, Lanes
from tritoncompat._triton.compile.mlir import Operation

_CONSTANT = re.compile(r" (?:dense<)?(-?\d+|true|false)>?(?: |$)")
# These give their first operand's elements. Of a block pointer only the base matters, since its offsets are widened.
_PASS_ON = ("splat", "unsplat", "convert_layout", "make_tensor_ptr", "advance")


def uniform(element: Element) -> Lanes:
    """Return a scalar, or a tensor whose elements are all the same."""
    return lambda index: element


def elementwise(function: Callable[..., Element], *operands: Lanes) -> Lanes:
    return functools.cache(lambda index: function(*(operand(index) for operand in operands)))


def compute(operation: Operation, operands: Sequence[Lanes]) -> Lanes:
    """Return an operation's result. It is unknown for all that has no bearing on integers or pointers."""
    name = operation.name.partition(".")[2]
    if name in _PASS_ON:
        return operands[0]
    if name == "constant":
        return uniform(_constant(operation))
    if name == "make_range":
        (start,) = ir_text.attribute(operation, "start")
        return lambda index: exactly(start + index[0])
    if name in ("expand_dims", "broadcast", "trans", "reshape"):
        source_of = _source_index(name, operation)
        return lambda index: operands[0](source_of(index))
    if name == "make_tensor_descriptor":
        return uniform(_descriptor(operation, [operand(()) for operand in operands]))
    function = _function_of_elements(name, operation)
    if function is None:
        return uniform(UNKNOWN)
    if "tensor<" not in ir_text.operand_type(operation) and name != "select":
        # A scalar is computed at once, which keeps long chains of them off Python's stack.
        return uniform(function(*(operand(()) for operand in operands)))
    return elementwise(function, *operands)


def _function_of_elements(name: str, operation: Operation) -> Callable[..., Element] | None:
    """Return what an elementwise operation does to the elements of its operands, if it is one that is followed."""
    given = ir_text.operand_type(operation)
    if name == "addptr":
        size = ir_text.pointee_bytes(given)
        return lambda pointer, offset: elements.add_to_pointer(pointer, offset, size, operation)
    if name == "select":
        return elements.select
    if name == "bitcast":
        return (lambda pointer: pointer) if "ptr<" in given else None
    bits = ir_text.bits_of(given)
    if not bits or not operation.name.startswith("arith."):
        return None
    if name in elements.BINARY:
        return lambda left, right: elements.binary(name, bits, left, right, operation)
    if name == "cmpi":
        return functools.partial(elements.compare, ir_text.first_word(operation), bits)
    if name in ("extsi", "extui", "trunci"):
        to_bits = ir_text.bits_of(ir_text.result_type(operation))
        return lambda value: elements.cast(name, bits, to_bits, value, operation)
    return None


def _constant(operation: Operation) -> Element:
    found = _CONSTANT.match(operation.text)
    if found is None:
        return UNKNOWN
    if found[1] in ("true", "false"):
        return exactly(int(found[1] == "true"))
    return exactly(int(found[1])) if ir_text.bits_of(ir_text.result_type(operation)) else UNKNOWN


def _source_index(name: str, operation: Operation) -> Callable[[Index], Index]:
    """Return a function that maps an index of the result to the index of the same element in the operand."""
    source = ir_text.shape_of(ir_text.operand_type(operation))
    if name == "expand_dims":
        (axis,) = ir_text.attribute(operation, "axis")
        return lambda index: index[:axis] + index[axis + 1 :]
    if name == "broadcast":
        return lambda index: tuple(position if size > 1 else 0 for position, size in zip(index, source, strict=False))
    if name == "trans":
        order = ir_text.attribute(operation, "order")
        return lambda index: tuple(index[order.index(axis)] for axis in range(len(order)))
    result = ir_text.shape_of(ir_text.result_type(operation))

    def reshaped(index: Index) -> Index:
        flat = sum(position * math.prod(result[axis + 1 :]) for axis, position in enumerate(index))
        return tuple(flat // math.prod(source[axis + 1 :]) % size for axis, size in enumerate(source))

    return reshaped


def _descriptor(operation: Operation, operands: Sequence[Element]) -> Descriptor:
    base, *numbers = operands
    rank = len(numbers) // 2
    # Its first type is the base's, which is printed without the word "ptr".
    pointer_type = ir_text.operand_type(operation).removeprefix("!tt.ptr")
    return Descriptor(base, tuple(numbers[:rank]), tuple(numbers[rank:]), ir_text.pointee_bytes(f"ptr{pointer_type}"))
