"""A digest of a kernel's source that is the same on every machine, Python and Triton release.

Triton's own key has line numbers and the text of its library functions. This has what the user wrote: the kernel, its
helpers, and the values of the globals that they read.
"""

from __future__ import annotations

import ast
import enum
import hashlib
import inspect
import textwrap
import types
from collections.abc import Iterator
from typing import Any

import triton.language as tl

from tritoncompat._model.protocols import Kernel
from tritoncompat._triton.compile.contents import compiled, is_fixed, is_jitted, reads
from tritoncompat._triton.kernels import function_of, python_function


def digest(kernel: Kernel) -> str:
    function: Any = kernel
    while not inspect.isfunction(function.fn):
        function = function.fn
    parts: dict[str, None] = {}
    _collect(function, parts)
    return hashlib.sha256("\n".join(sorted(parts)).encode()).hexdigest()[:16]


def hash_in_order(function: Any) -> None:
    """Have Triton hash a kernel's helpers, and then the kernel.

    From 3.5 to 3.7, a function's key has its helpers' constexpr globals only if they were hashed before it. This order
    gives the same key in every process, whichever kernel came first. From 3.5 only the first try meets a fault.
    """
    begun: set[int] = set()

    def visit(wrapper: Any) -> None:
        if id(wrapper) not in begun and getattr(wrapper, "hash", "") is None:
            begun.add(id(wrapper))
            for _, value in _reads(wrapper):
                if is_jitted(value):
                    visit(value)
            _ = wrapper.cache_key

    visit(function)


def unread_parameters(kernel: Kernel) -> set[str]:
    """Return the parameters that the kernel's body never mentions."""
    function = python_function(kernel)
    body = ast.parse(_text(function_of(kernel), function))
    return set(kernel.arg_names) - {node.id for node in ast.walk(body) if isinstance(node, ast.Name)}


def _collect(wrapper: Any, parts: dict[str, None]) -> None:
    """Add a jitted function's text, and all that it reads."""
    text = _text(wrapper, wrapper.fn)
    if text in parts:
        return
    parts[text] = None
    for name, value in _reads(wrapper):
        if _is_library(value):
            continue
        if is_jitted(value):
            _collect(value, parts)
        elif _is_data(value):
            parts[f"{wrapper.fn.__name__}: {name} = {value}"] = None


def _text(wrapper: Any, function: Any) -> str:
    return getattr(wrapper, "src", None) or textwrap.dedent(inspect.getsource(function))


def _reads(wrapper: Any) -> Iterator[tuple[str, Any]]:
    """Yield each dotted name that a jitted function reads from outside, with its value."""
    function = wrapper.fn
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    for first, *rest in reads(compiled(_text(wrapper, function))):
        if first in function.__code__.co_cellvars:  # a local that a comprehension reads
            continue
        value = cells[first].cell_contents if first in cells else function.__globals__.get(first)
        for name in rest:
            if _is_library(value) or isinstance(value, tl.constexpr):
                break
            value = getattr(value, name, None)
        yield ".".join([first, *rest]), value.value if isinstance(value, tl.constexpr) else value


def _is_library(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        return is_fixed(value.__name__)
    module = getattr(value, "__module__", None)
    return callable(value) and isinstance(module, str) and module.startswith(("triton.", "tritoncompat.language"))


def _is_data(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_data, value))
    return isinstance(value, bool | int | float | str | enum.Enum | tl.dtype)
