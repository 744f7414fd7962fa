"""Probes for operations whose meaning has changed between releases while their type has not.

Each probe compiles one line, and reads from the code what the release takes it to mean. No release is named here, and
a probe runs only if the program uses its operation.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tritoncompat._tools.cases import number_types
from tritoncompat._tools.cases.traces import Evaluation, Expression

KERNEL = """import triton
import triton.language as tl


@triton.jit
def probe(X, Out):
    row = tl.arange(0, 256)
    tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    x = tl.load(X + row)
    square = tl.load(X + tile)
    {statement}
"""
"""The module of a probe. `Out` points to float32."""


@dataclass(frozen=True)
class Probe:
    """One operation that releases have given different meanings."""

    subject: str
    """The operation, in words that an answer completes to a sentence. It also serves as the probe's name."""
    is_used: Callable[[str, Evaluation], bool]
    """Takes an expression's operation and types."""
    statement: str
    answer: Callable[[str], str]
    """Takes the code of the statement."""
    effect: Literal["other values", "rare or slight", "negligible"]
    """What a change does to a result."""
    advice: str = ""
    input_type: str = "fp32"
    reads: Literal["ttir", "ptx", "options"] = "ttir"
    """Which code `answer` gets. "options" are those of the launch itself, so nothing is compiled."""

    def applies_to(self, expression: Expression) -> bool:
        return any(self.is_used(expression.operation, each) for each in expression.evaluations)


def _either(pattern: str, if_found: str, otherwise: str) -> Callable[[str], str]:
    return lambda code: if_found if re.search(pattern, code) else otherwise


def _on_floats(*operations: str) -> Callable[[str, Evaluation], bool]:
    return lambda operation, evaluation: operation in operations and number_types.is_float(evaluation.result.type)


def _types(evaluation: Evaluation) -> list[str]:
    return [operand.type for operand in evaluation.operands]


def _is_random_with_wide_offset(operation: str, evaluation: Evaluation) -> bool:
    is_random = operation.removesuffix("4x") in ("rand", "randn", "randint")
    return is_random and _types(evaluation)[1:2] in (["int64"], ["uint64"])  # the seed comes first


def _is_softmax_along_an_axis(operation: str, evaluation: Evaluation) -> bool:
    if operation != "softmax" or "True" in _types(evaluation):  # with `keep_dims=True`, no release broadcasts wrongly
        return False
    has_axes = any(operand.rank > 1 for operand in evaluation.operands)
    return has_axes and any(operand.kind == "number" and operand.number != 0 for operand in evaluation.operands)


def _softmax_axis(ttir: str) -> str:
    if not re.search(r'"tt\.reduce"\(.*axis = 1', ttir):
        return "ignores the axis, and works along the first"
    if re.search(r"tt\.expand_dims.*axis = 0.*xf32>", ttir):
        return "reduces along the axis, but broadcasts the result along another"
    return "works along the axis"


def _is_dot_of_default_precision(operation: str, evaluation: Evaluation) -> bool:
    # `input_precision` is a string, and `allow_tf32` a bool.
    names_precision = any(name in ("True", "False") or name.startswith("'") for name in _types(evaluation))
    return operation == "dot" and _types(evaluation)[:2] == ["fp32", "fp32"] and not names_precision


def _dot_precision(ttir: str) -> str:
    match = re.search(r"inputPrecision = (\w+)", ttir)
    return f"has the precision {match[1] if match else 'ieee'}"


def _is_unsigned_offset(operation: str, evaluation: Evaluation) -> bool:
    types = set(_types(evaluation))
    return operation == "Add" and "pointer" in types and not types.isdisjoint(("uint8", "uint16", "uint32"))


def _has_fp64_literal(operation: str, evaluation: Evaluation) -> bool:
    numbers = [operand.number for operand in evaluation.operands if operand.kind == "number"]
    # A literal that is out of the range of float32 is a float64 on every release.
    is_rounded = any(number_types.converted(each, "fp32") not in (each, 0, math.inf, -math.inf) for each in numbers)
    return evaluation.result.type == "fp64" and is_rounded


PROBES = (
    Probe(
        "% of floats",
        _on_floats("Mod"),
        "tl.store(Out + row, x % 3.0)",
        _either(r"math\.floor", "has the sign of the divisor, as in Python", "has the sign of the dividend, as in C"),
        "other values",
        "They differ where the signs differ. For Python's meaning on both, write a - tl.floor(a / b) * b.",
    ),
    Probe(
        "tl.rand with 64-bit offsets",
        _is_random_with_wide_offset,
        "tl.store(Out + row, tl.rand(7, x))",
        _either(r"tt\.mulhiui.*i64", "uses the 64-bit generator", "uses the 32-bit generator"),
        "other values",
        "A seed gives other numbers. Offsets of type tl.int32 give the same on both.",
        input_type="int64",
    ),
    Probe(
        "tl.softmax with an axis",
        _is_softmax_along_an_axis,
        "tl.store(Out + tile, tl.softmax(square, 1))",
        _softmax_axis,
        "other values",
        "For the same result on both, write it out with tl.max and tl.sum, each with keep_dims=True.",
    ),
    Probe(
        "tl.dot of float32",
        _is_dot_of_default_precision,
        "tl.store(Out + tile, tl.dot(square, square))",
        _dot_precision,
        "other values",
        "For the same precision on both, pass input_precision.",
    ),
    Probe(
        "a * b + c of floats",
        _on_floats("Mult"),
        "",
        _either(r"'enable_fp_fusion': False", "is rounded twice", "is fused and rounded once"),
        "rare or slight",
        "For the same rounding and speed on both, pass enable_fp_fusion to the launch.",
        reads="options",
    ),
    Probe(
        "tl.ravel",
        lambda operation, evaluation: operation == "ravel" and "True" not in _types(evaluation),
        "tl.store(Out + row, tl.ravel(square))",
        _either(r"allow_reorder(?! = false)", "may reorder the elements", "keeps the order of the elements"),
        "rare or slight",
        "tl.reshape keeps the order on both.",
    ),
    Probe(
        "an unsigned offset of a pointer",
        _is_unsigned_offset,
        "tl.store(Out + x, 1.0)",
        _either(r"arith\.extui", "is extended with zeros", "is taken as signed"),
        "rare or slight",
        "They differ where its highest bit is set. Cast it to tl.int64 first.",
        input_type="uint8",
    ),
    Probe(
        "a literal beside a float64",
        _has_fp64_literal,
        "tl.store(Out + row, x * 0.1)",
        _either(r"0\.10000000149", "is rounded to float32 first", "keeps its precision"),
        "rare or slight",
        "tl.full((), value, tl.float64) keeps the precision on both.",
        input_type="fp64",
    ),
    Probe(
        "-x of floats",
        _on_floats("USub"),
        "tl.store(Out + row, -x)",
        _either(r"arith\.negf", "turns 0.0 into -0.0", "leaves 0.0 as it is"),
        "negligible",
    ),
    Probe(
        "tl.fdiv with ieee_rounding",
        lambda operation, evaluation: operation == "fdiv" and "True" in _types(evaluation),
        "tl.store(Out + row, tl.fdiv(x, x + 3.0, True))",
        _either(r"tt\.precise_divf", "is rounded correctly", "is approximate"),
        "negligible",
    ),
    Probe(
        "tl.sqrt or tl.rsqrt",
        _on_floats("sqrt", "rsqrt"),
        "tl.store(Out + row, tl.sqrt(x))",
        _either(r"sqrt\S*\.ftz", "flushes denormals to zero", "keeps denormals"),
        "negligible",
        reads="ptx",
    ),
)
