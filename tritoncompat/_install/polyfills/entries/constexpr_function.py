"""The decorator `constexpr_function`, which came in `triton.language` and then moved to `triton`."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import triton
import triton.language as tl

from tritoncompat._install.polyfills import names
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._shim.language.builtin import STATE, KernelFunction, plain
from tritoncompat._triton.compile.keys import Description

_NAME = "constexpr_function"
_MODULES = ("triton", "triton.runtime.jit", "triton.language")
_SAMPLE = """
import math

@{module}.constexpr_function
def width(count):
    return 2 ** math.ceil(math.log2(count))

@triton.jit
def kernel(x_ptr, out_ptr):
    offsets = tl.arange(0, width(3))
    tl.store(out_ptr + offsets, tl.load(x_ptr + offsets) * width(count=5))
"""

polyfill = Polyfill(
    name="constexpr-function",
    summary="`triton.constexpr_function` and `tl.constexpr_function` make a Python function that kernels call while "
    "they compile. Its code and the globals that it reads are in the kernel's cache key.",
    needed=lambda: not all(_NAME in vars(sys.modules[module]) for module in _MODULES),
    supplies=[f"{module}.{_NAME}" for module in _MODULES],
    symptoms=[rf"has no attribute '{_NAME}'", rf"cannot import name '{_NAME}'"],
    samples=[
        Sample(_SAMPLE.format(module=module), given=[1, 2, 3, 4], expected=[8, 16, 24, 32])
        for module in ("triton", "tl")
    ],
)


class _ConstexprFunction(KernelFunction):
    """A Python function that gives a kernel a constexpr, and any other caller its plain result."""

    def __init__(self, function: Callable[..., object]) -> None:
        def call(*args: object, **kwargs: object) -> object:
            is_compiling = kwargs.pop(STATE, None) is not None
            result = function(*map(plain, args), **{name: plain(value) for name, value in kwargs.items()})
            return tl.constexpr(result) if is_compiling else result

        call.__name__ = function.__name__
        call.__module__ = function.__module__
        call.__doc__ = function.__doc__
        self._function = function
        super().__init__(call, _digest_of(function))

    @property
    def cache_key(self) -> str:
        # The globals that the function reads may be assigned after it is defined.
        return _digest_of(self._function)


def _digest_of(function: Callable[..., object]) -> str:
    return hashlib.sha256(Description(function).text.encode()).hexdigest()


def _decorator() -> Any:
    return vars(triton).get(_NAME, _ConstexprFunction)


@polyfill.on_install
def supply_decorator(undo: ExitStack) -> None:
    for module in _MODULES:
        if _NAME not in vars(sys.modules[module]):
            names.supply(undo, polyfill, module, _NAME, _decorator)
