"""Which functions widen a narrow type: sums, scans, extrema, and the load of a bool."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills import operands
from tritoncompat._install.polyfills.entry import Polyfill
from tritoncompat._install.polyfills.operands import cast, has_type, stock
from tritoncompat._install.polyfills.rules.dialect import rule
from tritoncompat._install.polyfills.site import Call, Site

_ACCUMULATIONS = {
    "sum": ("input", "axis", "keep_dims", "dtype"),
    "cumsum": ("input", "axis", "reverse", "dtype"),
    "cumprod": ("input", "axis", "reverse", "dtype"),
}
_SCANS = ("cumsum", "cumprod")
_EXTREMA = {
    "maximum": ("x", "y", "propagate_nan"),
    "minimum": ("x", "y", "propagate_nan"),
    "clamp": ("x", "min", "max", "propagate_nan"),
}
_NARROW_SIGNED = (tl.int8, tl.int16)
_NARROW_UNSIGNED = (tl.int1, tl.uint8, tl.uint16)

wide_bf16_sums = rule(
    "`tl.sum` of bf16 is fp32.",
    "tl.static_assert(tl.sum(x.to(tl.bfloat16), 0).dtype == tl.float32)",
)
narrow_bf16_sums = rule(
    "`tl.sum` of bf16 is bf16.",
    "tl.static_assert(tl.sum(x.to(tl.bfloat16), 0).dtype == tl.bfloat16)",
)
wide_bf16_extrema = rule(
    "Extrema and scans of bf16 are fp32.",
    "tl.static_assert(tl.maximum(x.to(tl.bfloat16), x.to(tl.bfloat16)).dtype == tl.float32)",
)
narrow_bf16_extrema = rule(
    "Extrema and scans of bf16 are bf16.",
    "tl.static_assert(tl.maximum(x.to(tl.bfloat16), x.to(tl.bfloat16)).dtype == tl.bfloat16)",
)
# From 2.2 to 3.2 such a sum wrapped around, which no program wants. This is the meaning of 2.1.
signed_integer_sums = rule(
    "A sum of narrow unsigned integers does not become uint32.",
    "tl.static_assert(tl.sum(x.to(tl.uint8), 0).dtype != tl.uint32)",
)
wide_integer_sums = rule(
    "Sums of narrow integers have 32 bits.",
    "tl.static_assert(tl.cumsum(x.to(tl.uint8), 0).dtype == tl.uint32)",
)
wide_integer_products = rule(
    "`tl.cumprod` of narrow integers has 32 bits.",
    "tl.static_assert(tl.cumprod(x.to(tl.uint8), 0).dtype == tl.uint32)",
)
bools_load_as_bytes = rule(
    "A loaded bool is an int8.",
    "tl.static_assert(tl.load(x_ptr.to(tl.pointer_type(tl.int1))).dtype == tl.int8)",
)
bools_load_as_bools = rule(
    "A loaded bool is a bool.",
    "tl.static_assert(tl.load(x_ptr.to(tl.pointer_type(tl.int1))).dtype == tl.int1)",
)


def _accumulate_in(owner: Polyfill, names: tuple[str, ...], choose: Callable[[Any], Any]) -> None:
    """Have these functions work in the type that `choose` gives for their input, unless that is None."""

    @owner.on_call
    def accumulate(site: Site, call: Call) -> object:
        for name in names:
            given = operands.arguments(call, name, *_ACCUMULATIONS[name])
            if given is not None and "dtype" not in given and (dtype := choose(given.get("input"))) is not None:
                block = cast(site, given.pop("input"), dtype)
                return cast(site, stock(site, getattr(tl, name), block, **given), dtype)
        return NotImplemented


def _fp32_for_bf16(block: object) -> Any:
    return tl.float32 if has_type(block, tl.bfloat16) else None


def _bf16_for_bf16(block: object) -> Any:
    return tl.bfloat16 if has_type(block, tl.bfloat16) else None


def _int32_for_unsigned(block: object) -> Any:
    return tl.int32 if has_type(block, *_NARROW_UNSIGNED) else None


def _32_bits_for_narrow(block: object) -> Any:
    if has_type(block, *_NARROW_UNSIGNED):
        return tl.uint32
    return tl.int32 if has_type(block, *_NARROW_SIGNED) else None


_accumulate_in(wide_bf16_sums, ("sum",), _fp32_for_bf16)
_accumulate_in(narrow_bf16_sums, ("sum",), _bf16_for_bf16)
_accumulate_in(wide_bf16_extrema, _SCANS, _fp32_for_bf16)
_accumulate_in(narrow_bf16_extrema, _SCANS, _bf16_for_bf16)
_accumulate_in(signed_integer_sums, ("sum", *_SCANS), _int32_for_unsigned)
_accumulate_in(wide_integer_sums, ("sum", "cumsum"), _32_bits_for_narrow)
_accumulate_in(wide_integer_products, ("cumprod",), _32_bits_for_narrow)


@wide_bf16_extrema.on_call
def _widen_operands(site: Site, call: Call) -> object:
    for name, parameters in _EXTREMA.items():
        given = operands.arguments(call, name, *parameters) or {}
        wide = {key: cast(site, value, tl.float32) for key, value in given.items() if has_type(value, tl.bfloat16)}
        if wide:
            return site.call(getattr(tl, name), **given | wide)
    return NotImplemented


@narrow_bf16_extrema.on_call
def _narrow_result(site: Site, call: Call) -> object:
    """The result is one of the operands, so nothing is lost on the way through fp32."""
    for name, parameters in _EXTREMA.items():
        given = operands.arguments(call, name, *parameters)
        if given is not None and all(has_type(given.get(key), tl.bfloat16) for key in parameters[:-1]):
            return cast(site, site.stock_call(call), tl.bfloat16)
    return NotImplemented


def _find_extremum_in(owner: Polyfill, dtype: Any) -> None:
    """`tl.max` of bf16 is fp32 on every release, but the value that comes with an index follows the rule."""

    @owner.on_call
    def with_indices(site: Site, call: Call) -> object:
        for name in ("max", "min"):
            given = operands.arguments(call, name, "input", "axis", "return_indices", "tie_break", "keep_dims") or {}
            if given.get("return_indices") and has_type(given.get("input"), tl.bfloat16):
                value, index = site.stock_call(call)
                return operands.as_tuple([cast(site, value, dtype), index])
        return NotImplemented


_find_extremum_in(wide_bf16_extrema, tl.float32)
_find_extremum_in(narrow_bf16_extrema, tl.bfloat16)


def _load_bools_as(owner: Polyfill, dtype: Any) -> None:
    @owner.on_call
    def load(site: Site, call: Call) -> object:
        if not operands.is_call_of(call, "load"):
            return NotImplemented
        pointer = operands.dtype_of(call.args[0] if call.args else call.kwargs.get("pointer"))
        if pointer is None or not pointer.is_ptr() or pointer.element_ty.is_block() or pointer.element_ty != tl.int1:
            return NotImplemented
        return cast(site, site.stock_call(call), dtype)


_load_bools_as(bools_load_as_bytes, tl.int8)
_load_bools_as(bools_load_as_bools, tl.int1)


@bools_load_as_bytes.on_call
def _select_by_byte(site: Site, call: Call) -> object:
    """Later releases warn of a condition that is no bool, which the user's loaded bool was until this rule."""
    given = operands.arguments(call, "where", "condition", "x", "y")
    if given is None or not has_type(given.get("condition"), tl.int8):
        return NotImplemented
    return site.call(tl.where, **given | {"condition": cast(site, given["condition"], tl.int1)})
