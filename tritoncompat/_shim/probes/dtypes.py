"""Which fp8 type a target computes in, and torch's types as Triton's."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING, Literal

from tritoncompat._base.messages import did_you_mean, summary
from tritoncompat._shim import placeholders
from tritoncompat._shim.probes import catalogue
from tritoncompat._shim.probes.answers import probe, supports
from tritoncompat._shim.targets import may_be_interpreter, resolve
from tritoncompat._shim.tracing import constant
from tritoncompat._triton import install, knobs
from tritoncompat._triton.results import Status
from tritoncompat._triton.targets import TargetLike
from tritoncompat.errors import UnsupportedError

if TYPE_CHECKING:
    import torch
    import triton.language as tl

# The standard flavour comes first, and so wins a tie.
_FLAVOURS = {"e4m3": ("fp8.e4m3", "fp8.e4m3fnuz"), "e5m2": ("fp8.e5m2", "fp8.e5m2fnuz")}


@constant
def fp8_dtype(kind: Literal["e4m3", "e5m2"] = "e4m3", target: TargetLike = None) -> torch.dtype:
    """Return torch's fp8 type of this kind: the flavour that the target's matrix units take, or else one that compiles.

    It raises `UnsupportedError` where neither flavour compiles.
    """
    if not isinstance(kind, str) or kind not in _FLAVOURS:
        raise ValueError(f"The kind of fp8 must be 'e4m3' or 'e5m2', and is {kind!r}. A target comes second.")
    name = catalogue.FEATURES[_flavour(kind, target)].dtype
    try:
        dtype: torch.dtype = getattr(importlib.import_module("torch"), name)
    except (ImportError, AttributeError) as error:
        raise UnsupportedError(f"fp8_dtype needs a torch that has {name} ({summary(error)}). Install one.") from error
    return dtype


def _flavour(kind: str, target: TargetLike) -> str:
    features = _FLAVOURS[kind]
    if may_be_interpreter(target) and knobs.is_on("runtime.interpret", "TRITON_INTERPRET"):
        return features[0]
    if target is None and install.is_absent():
        install.load()  # its error says more than that no GPU was found
    for feature in features:
        if supports(feature, target):
            return feature
    answers = [probe(feature, target) for feature in features]
    for answer in answers:
        if answer.status is Status.UNKNOWN:
            raise UnsupportedError(f"Cannot tell which {kind} type suits {resolve(target)}: {answer}.")
    for answer in answers:
        if answer.status is not Status.UNSUPPORTED:
            return answer.feature
    raise UnsupportedError(
        f"No {kind} type compiles for {resolve(target)}: {answers[0]}. Use a wider type there. "
        f"tritoncompat.supports(name, emulated=True) tells beforehand, for {' and '.join(features)}."
    )


@constant
def tl_dtype(dtype: torch.dtype | tl.dtype | str) -> tl.dtype:
    """Return the type that a kernel sees in a tensor of this type, such as `tl.float8e4nv` for `float8_e4m3fn`."""
    if hasattr(dtype, "data_ptr") and not isinstance(dtype, placeholders.Name):
        raise TypeError("tl_dtype takes a type, and got a tensor. Pass its .dtype.")
    return _converted(dtype)


@functools.lru_cache(128, typed=True)
def _converted(dtype: object) -> tl.dtype:
    name = str(dtype).rpartition(".")[2]
    if install.is_absent():
        return getattr(placeholders.triton.language, name)
    install.load()
    from tritoncompat._triton import dtypes

    if dtypes.is_tritons(dtype):
        return dtype
    if name not in (codes := dtypes.codes()):
        raise ValueError(
            f"This Triton has no type for {dtype!r}.{did_you_mean(name, codes, 0.8)} "
            "View such a tensor as integers of the same width."
        )
    return dtypes.from_code(codes[name])
