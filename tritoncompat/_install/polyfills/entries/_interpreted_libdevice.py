"""libdevice for Triton's interpreter, which has none. Results are computed in 64 bits, and rounded to the type."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np  # type: ignore[import-not-found, unused-ignore]
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from tritoncompat._shim.language.builtin import plain

_Formula = Callable[..., Any]


def _each(function: Callable[..., float]) -> _Formula:
    """Apply a function of Python's numbers to arrays. It raises outside its domain, where libdevice gives NaN."""

    def guarded(*numbers: float) -> float:
        try:
            return function(*numbers)
        except ValueError:
            return math.nan
        except OverflowError:
            return math.inf

    formula: _Formula = np.vectorize(guarded, otypes=[np.float64])
    return formula


def _round_half_away(x: Any) -> Any:
    whole = np.trunc(x)
    return whole + np.copysign(np.abs(x - whole) >= 0.5, x)


def _inverse_erf(x: float) -> float:
    return math.copysign(math.inf, x) if abs(x) == 1 else statistics.NormalDist().inv_cdf((x + 1) / 2) / math.sqrt(2)


_NAMED_AS_IN_NUMPY = (
    *("abs", "cbrt", "ceil", "copysign", "cos", "cosh", "exp", "exp2", "expm1", "floor", "fmod", "hypot", "log"),
    *("log10", "log1p", "log2", "rint", "sin", "sinh", "sqrt", "tan", "tanh", "trunc"),
)

# These give the type of their operands.
_FORMULAS: dict[str, _Formula] = {
    **{name: getattr(np, name) for name in _NAMED_AS_IN_NUMPY},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")},
    **{f"fast_{name}f": getattr(np, name) for name in ("cos", "exp", "log", "log10", "log2", "sin", "tan", "tanh")},
    "add_rn": np.add,
    "cospi": lambda x: np.cos(np.pi * x),
    "div_rn": np.divide,
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "erfinv": _each(_inverse_erf),
    "exp10": lambda x: np.power(10.0, x),
    "fast_dividef": np.divide,
    "fast_powf": np.power,
    "fma": lambda a, b, c: a * b + c,
    "fma_rn": lambda a, b, c: a * b + c,
    "ldexp": lambda x, exponent: x * np.exp2(exponent),
    "lgamma": _each(math.lgamma),
    "mul_rn": np.multiply,
    "nearbyint": np.rint,
    "normcdf": _each(statistics.NormalDist().cdf),
    "pow": np.power,
    "rcp_rn": np.reciprocal,
    "round": _round_half_away,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "saturatef": lambda x: np.clip(x, 0, 1),
    "sinpi": lambda x: np.sin(np.pi * x),
    "sqrt_rn": np.sqrt,
    "sub_rn": np.subtract,
    "tgamma": _each(math.gamma),
}

_FORMULAS_WITH_A_TYPE: dict[str, tuple[_Formula, tl.dtype]] = {
    "finitef": (np.isfinite, tl.int1),
    "float2int_rn": (np.rint, tl.int32),
    "float2int_rz": (np.trunc, tl.int32),
    "isinf": (np.isinf, tl.int1),
    "isnan": (np.isnan, tl.int1),
    "llrint": (np.rint, tl.int64),
    "llround": (_round_half_away, tl.int64),
    "signbit": (np.signbit, tl.int32),
}

_NUMPY_TYPES = {"fp32": np.float32, "fp64": np.float64, "int1": np.bool_, "int32": np.int32, "int64": np.int64}


def __getattr__(name: str) -> Callable[..., tl.tensor]:
    if name in _FORMULAS:
        return lambda *operands: _apply(_FORMULAS[name], None, operands)
    if name in _FORMULAS_WITH_A_TYPE:
        return lambda *operands: _apply(*_FORMULAS_WITH_A_TYPE[name], operands)
    raise AttributeError(f"libdevice's {name} cannot be interpreted. Run this kernel on a GPU.")


def _apply(formula: _Formula, dtype: tl.dtype | None, operands: tuple[object, ...]) -> tl.tensor:
    tensors = [operand for operand in operands if isinstance(operand, tl.tensor)]
    for tensor in tensors:
        if tensor.dtype.name not in _NUMPY_TYPES:
            raise TypeError(f"libdevice takes no {tensor.dtype}. Convert it to 32 bits first.")
    if dtype is None:
        types = [tensor.dtype for tensor in tensors]
        is_integer = formula is np.abs and types and types[0].is_int()
        dtype = types[0] if is_integer else tl.float64 if tl.float64 in types else tl.float32
    arrays = [np.asarray(each.handle.data if isinstance(each, tl.tensor) else plain(each)) for each in operands]
    with np.errstate(all="ignore"):
        result = formula(*(array.astype(np.float64) for array in arrays))
        data = np.atleast_1d(result).astype(_NUMPY_TYPES[dtype.name])
    is_block = any(tensor.type.is_block() for tensor in tensors)
    return tl.tensor(TensorHandle(data, dtype), tl.block_type(dtype, list(data.shape)) if is_block else dtype)
