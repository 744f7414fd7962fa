"""Compile a kernel again when a global that only a polyfill lets it read has changed since its last launch.

Triton would raise for a global, and would launch the old kernel for an attribute of a class or an object.
"""

from __future__ import annotations

import copy
import enum
import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import triton.language as tl
from triton.compiler import CompiledKernel

from tritoncompat._base import patching
from tritoncompat._install.polyfills import caching, compiling, usage
from tritoncompat._triton.compile import keys
from tritoncompat._triton.protocols import CompiledKernelLike, JitFunction

_ENTRIES = frozenset({"plain-globals", "annotated-globals"})
_DATA = (type(None), bool, int, float, str, tuple, list, dict, enum.Enum, tl.dtype)


def watch(undo: ExitStack) -> None:
    """Give each such kernel a hook that runs before its launches. No other kernel pays for it."""

    def construct(original: Callable[..., None], compiled: CompiledKernelLike, /, *args: Any, **kwargs: Any) -> None:
        original(compiled, *args, **kwargs)
        if _ENTRIES.isdisjoint(caching.polyfills_of(compiled)):
            return
        kernel = compiled.src.fn
        # Inductor runs no hooks of its copies, and it pickles them, which a hook that holds a module would prevent.
        is_inductors = usage.package_of(kernel.__module__ or "") == "torch.compile"
        if not is_inductors and not any(isinstance(hook, _Watch) for hook in kernel.pre_run_hooks):
            kernel.pre_run_hooks.append(_Watch(kernel, compiling.functions_of(compiled.src)))

    def remove_hooks() -> None:
        for kernel in caching.remembered():
            kernel.pre_run_hooks[:] = [hook for hook in kernel.pre_run_hooks if not isinstance(hook, _Watch)]

    undo.callback(remove_hooks)
    patching.wrap(undo, CompiledKernel, "__init__", construct)


class _Watch:
    """A kernel's hook, which has Triton forget that kernel's hash and binaries if a value that it reads has changed."""

    def __init__(self, kernel: JitFunction, functions: list[JitFunction]) -> None:
        self._kernel = kernel
        self._functions = functions
        self._places = [place for function in functions for place in _places_of_data(function)]
        self._values = [_kept(value) for value in self._read()]
        self._retired: list[object] = []
        """The forgotten binaries. Triton would unload them, while a stream or a CUDA graph may still run one."""

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        values = self._read()
        if all(map(_is_same, values, self._values)):
            return
        for function in self._functions:
            vars(function).update(hash=None, used_global_vals={})
        for table in caching.kernel_tables(self._kernel):
            self._retired += table.values()
            table.clear()
        self._values = [_kept(value) for value in values]

    def _read(self) -> list[object]:
        return [functools.reduce(_attribute, path, scope.get(name)) for scope, name, path in self._places]


def _places_of_data(function: JitFunction) -> Iterator[tuple[dict[str, object], str, list[str]]]:
    """Yield the scope, the name and the attributes that lead to each plain value which a function reads."""
    scope = function.fn.__globals__
    for name, *attributes in keys.reads(keys.compiled(function.src)):
        if name not in scope or name == "tl":
            continue
        value = scope[name]
        path: list[str] = []
        while attributes and not isinstance(value, _DATA):
            path.append(attributes.pop(0))
            value = _attribute(value, path[-1])
        if isinstance(value, _DATA):
            yield scope, name, path


def _attribute(owner: object, name: str) -> object:
    return getattr(owner, name, keys.MISSING)


def _kept(value: object) -> object:
    return copy.copy(value) if isinstance(value, list | dict) else value


def _is_same(value: object, kept: object) -> bool:
    """1 and 1.0 are equal, and give different kernels."""
    return value is kept or (type(value) is type(kept) and bool(value == kept))
