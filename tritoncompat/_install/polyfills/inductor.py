"""Give the polyfills to a user's kernels under `torch.compile`.

Inductor copies a kernel's source into a module of its own, and compiles that in workers, which have no polyfills.
Before that it runs the front end on the original, to see which tensors it writes, so by then we know whether it needs
any. Such a kernel's copy gets a marker, which also keeps it out of stock's keys in Inductor's cache of graphs, and it
is compiled in this process.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from triton import Config

from tritoncompat._base import patching
from tritoncompat._install.polyfills import caching, compiling, usage
from tritoncompat._install.polyfills.lazy_patches import when_imported
from tritoncompat._triton import kernels
from tritoncompat._triton.compile import keys
from tritoncompat._triton.protocols import JitFunction, Kernel
from tritoncompat.errors import UnsupportedError

_COPIER = "user_defined_triton_kernel_transitive_closure_source_code"
_MARKER = "# tritoncompat polyfills"
_MARKED = re.compile(rf"^{_MARKER} \w+ (.*)$", re.MULTILINE)
_BOUND_BY_INDUCTOR = ("tl", "triton")

_WRAPPER = "torch._inductor.codegen.wrapper"
_ASYNC_COMPILE = "torch._inductor.async_compile"
_ANALYSIS = "torch._higher_order_ops.triton_kernel_wrap"
_AUTOGRAD_CACHE = "torch._functorch._aot_autograd.autograd_cache"


def follow(undo: ExitStack) -> None:
    """Patch each of Inductor's modules once it has been imported."""
    copies = _Copies()
    for name in (_WRAPPER, _ASYNC_COMPILE, _AUTOGRAD_CACHE):
        when_imported(undo, name, copies.patch)
    when_imported(undo, _ANALYSIS, _examine_every_branch)


def _examine_every_branch(undo: ExitStack, analysis: ModuleType) -> None:
    """torch runs the front end for a tuner's first config alone. Run it for those that may reach other code, too."""

    def generate_ttir(original: Callable[..., object], kernel: Any, /, *args: object, **kwargs: object) -> object:
        for config in _configs_with_other_branches(kernel):
            single = copy.copy(kernel)
            single.configs = [config]
            with contextlib.suppress(Exception):  # that config's own compile raises it, as on stock
                original(single, *args, **kwargs)
        return original(kernel, *args, **kwargs)

    if hasattr(analysis, "generate_ttir"):
        patching.wrap(undo, analysis, "generate_ttir", generate_ttir)


def _configs_with_other_branches(kernel: Kernel) -> list[Config]:
    """Return one config for each set of values that the kernel's conditions may see, apart from the first config's."""
    configs: list[Config] = list(getattr(kernel, "configs", ()))
    if len(configs) < 2 or compiling.uses_of(kernels.function_of(kernel)):
        return []
    deciding = _names_that_decide(kernels.function_of(kernel))
    by_values: dict[str, Config] = {}
    for config in configs:
        by_values.setdefault(repr([item for item in config.kwargs.items() if item[0] in deciding]), config)
    return list(by_values.values())[1:]


def _names_that_decide(kernel: JitFunction) -> set[str]:
    """Return the names on which a condition may depend, directly or through a constexpr or a helper's argument."""
    functions = compiling.users_functions(kernel)
    nodes = [node for function in functions for node in ast.walk(function.parse())]
    parts = [node.test for node in nodes if isinstance(node, ast.If | ast.IfExp)]
    if not parts:
        return set()
    parts += [node.value for node in nodes if isinstance(node, ast.AnnAssign) and node.value is not None]
    parts += [node for node in nodes if isinstance(node, ast.Call) and not ast.unparse(node.func).startswith("tl.")]
    return {node.id for part in parts for node in ast.walk(part) if isinstance(node, ast.Name)}


class _Copies:
    """The patches of Inductor, which share the knowledge that a polyfilled kernel has been copied."""

    def __init__(self) -> None:
        self._has_marked = False

    def patch(self, undo: ExitStack, module: ModuleType) -> None:
        """Patch one of the three modules. Old releases of torch lack the copier, and the cache of AOTAutograd."""
        if module.__name__ == _ASYNC_COMPILE:
            patching.wrap(undo, module.AsyncCompile, "triton", self._compile)
        elif module.__name__ == _WRAPPER and hasattr(module, _COPIER):
            patching.wrap(undo, module, _COPIER, self._copy)
        elif module.__name__ == _AUTOGRAD_CACHE and hasattr(getattr(module, "AOTAutogradCache", None), "save"):
            patching.wrap(undo, module.AOTAutogradCache, "save", self._save_graph)

    def _copy(self, original: Callable[..., str], kernel: JitFunction, /, *args: object, **kwargs: object) -> str:
        text = original(kernel, *args, **kwargs)
        uses = compiling.uses_of(kernel) | _uses_of_hashing(kernel)
        if not uses:
            return text
        self._has_marked = True
        digest = caching.digest_with(kernel)
        return "\n".join([text, *_missing_globals(kernel, text), f"{_MARKER} {digest} {json.dumps(sorted(uses))}", ""])

    def _compile(self, original: Callable[..., object], compiler: object, /, *args: str, **kwargs: str) -> object:
        compile = functools.partial(original, compiler, *args, **kwargs)
        source = kwargs["source_code"] if "source_code" in kwargs else args[1]
        marked = _MARKED.search(source)
        # Up to torch 2.5 there is no function to mark a copy in, so any kernel of a user's may need polyfills.
        is_unknown = ".user_autotune(" in source and not hasattr(sys.modules.get(_WRAPPER), _COPIER)
        if marked:  # also when the graph has come from the cache
            usage.note_all(usage.Use(*pair) for pair in json.loads(marked[1]))
        elif not is_unknown:
            return compile()
        with sys.modules["torch._inductor.config"].patch(compile_threads=1):
            return compile()

    def _save_graph(self, original: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        """This cache makes its key before the front end has run, so a stock run would find the graph."""
        return None if self._has_marked else original(*args, **kwargs)


def _uses_of_hashing(kernel: JitFunction) -> set[usage.Use]:
    """Return the uses that hashing a kernel makes. Inductor has only run the front end, and its workers also hash."""
    with usage.apart() as uses:
        for function in compiling.users_functions(kernel):
            unhashed = copy.copy(function)
            vars(unhashed)["hash"] = None
            with contextlib.suppress(Exception):  # the copy's compile raises it, as on stock
                _ = unhashed.cache_key
    return uses


def _missing_globals(kernel: JitFunction, text: str) -> Iterator[str]:
    """Yield a line for each global that Inductor has not copied. It leaves out floats, tuples, classes and modules."""
    bound = {*_BOUND_BY_INDUCTOR, *_names_bound_in(text)}
    owners: dict[str, dict[str, object]] = {}
    for function in compiling.users_functions(kernel):
        scope = function.fn.__globals__
        for name, *_ in keys.reads(keys.compiled(function.src)):
            if name not in scope:
                continue
            first = owners.setdefault(name, scope)
            if first is not scope and _differ(first[name], scope[name]):
                raise UnsupportedError(
                    f"{kernel.__name__} reads the global {name} of both {first['__name__']} and {scope['__name__']}, "
                    "and torch.compile copies it into one module. Rename one of the two."
                )
            if name not in bound:
                bound.add(name)
                yield _binding(name, scope)


def _differ(one: object, other: object) -> bool:
    return one is not other and keys.Description(one).text != keys.Description(other).text


def _names_bound_in(text: str) -> Iterator[str]:
    for statement in ast.parse(text).body:
        if isinstance(statement, ast.FunctionDef):
            yield statement.name
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            yield from (alias.asname or alias.name for alias in statement.names)
        else:
            names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            yield from (node.id for node in names if isinstance(node.ctx, ast.Store))


def _binding(name: str, scope: dict[str, object]) -> str:
    value = scope[name]
    if _is_literal(value):
        annotations = scope.get("__annotations__")
        is_annotated = isinstance(annotations, dict) and "constexpr" in str(annotations.get(name))
        return f"{name}: tl.constexpr = {value!r}" if is_annotated else f"{name} = {value!r}"
    if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
        return f"import {value.__name__} as {name}"
    return f"from {scope['__name__']} import {name} as {name}"


def _is_literal(value: object) -> bool:
    if isinstance(value, tuple | list):
        return type(value) in (tuple, list) and all(map(_is_literal, value))
    if isinstance(value, float):
        return type(value) is float and math.isfinite(value)
    return value is None or type(value) in (bool, int, str)
