"""The value of one element of a kernel's tensor, and integer arithmetic on such values.

Each known integer is computed twice: as the GPU does, and as the kernel's author meant it, with no limit of 32 bits.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace

from tritoncompat._triton.compile.mlir import Operation

NARROW = 32
"""The width in which an overflow is taken for a mistake. One in 8 or 16 bits is taken to be meant."""


@dataclass(frozen=True)
class Wrap:
    """The first operation whose result has not fitted 32 bits, and the `value` that it should have had."""

    operation: Operation
    value: int


@dataclass(frozen=True)
class Risk:
    """An operation in 32 bits on a value that is not known. Its result has since been multiplied by `scale`."""

    operation: Operation
    scale: int = 1


@dataclass(frozen=True)
class Known:
    """An integer or a truth value. `actual` and `intended` differ only if there is a `wrap`."""

    actual: int
    intended: int
    wrap: Wrap | None = None


@dataclass(frozen=True)
class Unknown:
    """A value that comes from memory, is no integer, or is not followed.

    It has a `wrap` if one of its terms is known to have wrapped, and a `risk` if one may have. Its magnitude is at most
    `bound`, as after a remainder.
    """

    wrap: Wrap | None = None
    risk: Risk | None = None
    bound: float = math.inf


@dataclass(frozen=True)
class Memory:
    """The storage of the tensor argument `name`, in bytes. The tensor begins at `start`."""

    name: str
    start: int
    size: int

    def holds(self, offset: int) -> bool:
        """Say whether an offset in bytes from the tensor's first element lies in its storage."""
        return 0 <= self.start + offset < self.size


@dataclass(frozen=True)
class Pointer:
    """An address, as an `offset` in bytes from the first element of a tensor argument."""

    memory: Memory
    offset: Known | Unknown


@dataclass(frozen=True)
class Descriptor:
    """A tensor descriptor. Its `shape` and `strides` count elements."""

    base: Element
    shape: tuple[Element, ...]
    strides: tuple[Element, ...]
    element_bytes: int
    has_spare_padding: bool = False


Element = Known | Unknown | Pointer | Descriptor

UNKNOWN = Unknown()


def exactly(value: int) -> Known:
    return Known(value, value)


def _divide(left: int, right: int) -> int:
    """Divide as C does, towards zero."""
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


def _remainder(left: int, right: int) -> int:
    return left - right * _divide(left, right)


BINARY: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "shli": operator.lshift,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    **dict.fromkeys(("divsi", "divui"), _divide),
    **dict.fromkeys(("remsi", "remui"), _remainder),
    **dict.fromkeys(("shrsi", "shrui"), operator.rshift),
    **dict.fromkeys(("minsi", "minui"), min),
    **dict.fromkeys(("maxsi", "maxui"), max),
}
"""The operations on two integers, by their names in the dialect `arith`. A name that ends in "ui" is unsigned."""

_CAN_OVERFLOW = ("addi", "subi", "muli", "shli")
_PREDICATES: dict[str, Callable[[int, int], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


def binary(name: str, bits: int, left: Element, right: Element, operation: Operation) -> Known | Unknown:
    """Apply one of `BINARY` to integers of this width. `operation` is blamed if the result wraps."""
    if not isinstance(left, Known | Unknown) or not isinstance(right, Known | Unknown):
        return UNKNOWN
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return _partly_known(name, bits, left, right, operation)
    if name.endswith("ui"):
        left = _unsigned(left, bits)
        right = _unsigned(right, bits)
    is_undefined_shift = name.startswith("sh") and not (0 <= right.actual == right.intended < bits)
    if is_undefined_shift or (name.startswith(("div", "rem")) and 0 in (right.actual, right.intended)):
        return UNKNOWN
    function = BINARY[name]
    exact = Known(function(left.actual, right.actual), function(left.intended, right.intended), left.wrap or right.wrap)
    return _in_width(exact, bits, operation)


def compare(predicate: str, bits: int, left: Element, right: Element) -> Known | Unknown:
    """Apply a predicate such as "eq", "slt" or "uge"."""
    if not isinstance(left, Known) or not isinstance(right, Known):
        return UNKNOWN
    if predicate.startswith("u"):
        left = _unsigned(left, bits)
        right = _unsigned(right, bits)
    holds = _PREDICATES[predicate[-2:]]
    actual = int(holds(left.actual, right.actual))
    intended = int(holds(left.intended, right.intended))
    return Known(actual, intended, None if actual == intended else left.wrap or right.wrap)


def cast(name: str, from_bits: int, to_bits: int, value: Element, operation: Operation) -> Known | Unknown:
    """Apply "extsi", "extui" or "trunci"."""
    if isinstance(value, Unknown):
        if name != "trunci":
            return replace(value, bound=min(value.bound, 2**from_bits)) if from_bits < NARROW else value
        if to_bits != NARROW:
            return UNKNOWN
        return value if value.bound < 2**31 else Unknown(value.wrap, Risk(operation))
    if not isinstance(value, Known):
        return UNKNOWN
    if name == "trunci":
        return _in_width(value, to_bits, operation)
    if name == "extui":
        value = _unsigned(value, from_bits)
    elif from_bits == 1:  # whose only bit is its sign
        value = Known(-value.actual, -value.intended, value.wrap)
    return value if value.actual != value.intended else exactly(value.actual)


def select(condition: Element, if_true: Element, if_false: Element) -> Element:
    """Choose as the GPU does. Where the condition is not known, keep only what the two values share."""
    if isinstance(condition, Known):
        return if_true if condition.actual else if_false
    return either(if_true, if_false)


def either(first: Element, second: Element) -> Element:
    """Return what is known of a value that is one of these two."""
    if first == second:
        return first
    if isinstance(first, Pointer) and isinstance(second, Pointer) and first.memory == second.memory:
        return Pointer(first.memory, Unknown(risk=_greatest_risk(first.offset, second.offset)))
    return Unknown(risk=_greatest_risk(first, second))


def forgotten(value: Element) -> Element:
    """Return what is left of a value that has changed in a way that is not followed."""
    return Pointer(value.memory, UNKNOWN) if isinstance(value, Pointer) else UNKNOWN


def add_to_pointer(pointer: Element, elements: Element, element_bytes: int, operation: Operation) -> Element:
    """Move a pointer by a count of elements. The GPU does that in 64 bits."""
    if not isinstance(pointer, Pointer):
        return UNKNOWN
    distance = binary("muli", 64, elements, exactly(element_bytes), operation)
    return Pointer(pointer.memory, binary("addi", 64, pointer.offset, distance, operation))


def _in_width(exact: Known, bits: int, operation: Operation) -> Known:
    """Cut a result to its type. Truth values are 0 and 1, and other integers are signed."""
    if bits == 1:
        actual = exact.actual & 1
        intended = exact.intended & 1
    else:
        half = 1 << (bits - 1)
        actual = (exact.actual + half) % (2 * half) - half
        is_meant = bits != NARROW and exact.wrap is None
        intended = actual if is_meant else exact.intended
    if actual == intended:
        return exactly(actual)
    return Known(actual, intended, exact.wrap or Wrap(operation, intended))


def _unsigned(value: Known, bits: int) -> Known:
    """Read an integer as unsigned. An `intended` value that is too large for the type stays so."""
    limit = 1 << bits
    return Known(value.actual % limit, value.intended % limit if value.intended < 0 else value.intended, value.wrap)


def _partly_known(
    name: str, bits: int, left: Known | Unknown, right: Known | Unknown, operation: Operation
) -> Known | Unknown:
    """Apply an operation of which at least one operand is not known."""
    known = left if isinstance(left, Known) else right if isinstance(right, Known) else None
    decides_alone = known == exactly(0) and name in ("andi", "muli")
    if known is not None and (decides_alone or (known == exactly(1) and name == "ori" and bits == 1)):
        return known
    bound = _bound(name, left, right)
    if name not in _CAN_OVERFLOW or bound < 2**31:  # a remainder or a minimum brings the value back into a range
        return Unknown(bound=bound)
    wrap = left.wrap or right.wrap
    if bits == NARROW:
        return Unknown(wrap, Risk(operation))
    risk = _greatest_risk(left, right)
    if risk is not None and known is not None and name == "muli":
        risk = replace(risk, scale=risk.scale * max(abs(known.actual), 1))
    elif risk is not None and name == "shli" and isinstance(right, Known) and 0 <= right.actual < bits:
        risk = replace(risk, scale=risk.scale << right.actual)
    return Unknown(wrap, risk)


def _bound(name: str, left: Known | Unknown, right: Known | Unknown) -> float:
    """Return the largest magnitude of an operation's result. An index is taken not to be negative."""
    first, second = (each.bound if isinstance(each, Unknown) else abs(each.intended) for each in (left, right))
    if name in ("addi", "subi", "ori", "xori"):
        return first + second
    if name == "muli":
        return first * second
    if name == "shli":
        return first * 2**second if second < 64 else math.inf
    if name == "andi":  # a negative constant, as in `x & -8`, keeps the high bits
        return (
            math.inf
            if any(isinstance(each, Known) and each.actual < 0 for each in (left, right))
            else min(first, second)
        )
    if name.startswith(("rem", "min")):
        return min(first, second)
    return max(first, second) if name.startswith("max") else first


def _greatest_risk(*values: Element) -> Risk | None:
    """Return the risk with the smallest scale, whose own value must be the largest to span a tensor."""
    risks = [value.risk for value in values if isinstance(value, Unknown) and value.risk is not None]
    return min(risks, key=lambda risk: risk.scale, default=None)
