"""What the element types of Triton can hold. A type goes by its name in Triton's IR, such as "fp16" or "uint8"."""

from __future__ import annotations

import math
import re
from typing import NamedTuple


class _FloatFormat(NamedTuple):
    precision: int
    """The bits of the significand, with the leading one."""
    largest_exponent: int


_FLOATS = {
    "fp64": _FloatFormat(53, 1023),
    "fp32": _FloatFormat(24, 127),
    "bf16": _FloatFormat(8, 127),
    "fp16": _FloatFormat(11, 15),
}
_INTEGER = re.compile(r"(u?)int(\d+)")


def is_float(name: str) -> bool:
    return name.startswith(("fp", "bf"))


def is_integer(name: str) -> bool:
    return _INTEGER.fullmatch(name) is not None


def in_language(name: str) -> str:
    """Return a type's name in `triton.language`, such as "float16" for "fp16"."""
    return name.replace("fp", "float").replace("bf", "bfloat")


def holds(wide: str, narrow: str) -> bool:
    """Say whether one type has every value of another."""
    if is_integer(wide) and is_integer(narrow):
        return _range(wide).start <= _range(narrow).start and _range(narrow).stop <= _range(wide).stop
    if wide in _FLOATS and narrow in _FLOATS:
        return all(ours >= theirs for ours, theirs in zip(_FLOATS[wide], _FLOATS[narrow], strict=True))
    return wide in _FLOATS and narrow.startswith("fp8")


def converted(number: float, name: str) -> float | None:
    """Return the value that a literal has in a type. Return None if it wraps, or if that is not known."""
    if number == 0:
        return 0
    if is_integer(name):
        return number if isinstance(number, int) and number in _range(name) else None
    if name not in _FLOATS:
        return None
    if not math.isfinite(number):
        return math.inf if math.isnan(number) else number  # NaN is NaN in every type, but would not equal itself
    precision, largest_exponent = _FLOATS[name]
    # Below the smallest normal exponent, the spacing of the values stays the same.
    exponent = max(math.frexp(number)[1] - 1, 1 - largest_exponent)
    spacing = math.ldexp(1.0, exponent - precision + 1)
    rounded = round(number / spacing) * spacing
    return rounded if abs(rounded) / 2 < math.ldexp(1.0, largest_exponent) else math.copysign(math.inf, number)


def _range(name: str) -> range:
    match = _INTEGER.fullmatch(name)
    assert match is not None
    bits = int(match[2])
    is_unsigned = bool(match[1]) or bits == 1
    return range(2**bits) if is_unsigned else range(-(2 ** (bits - 1)), 2 ** (bits - 1))
