"""Pass a host descriptor to a kernel as several plain arguments, on a Triton that has no such type of argument.

A generated kernel takes each descriptor's base in its place, and its shape, strides, block and padding as further
parameters. It makes the descriptors and calls the user's kernel as a helper. Heuristics fill in those parameters, since
they run after a config's `pre_hook` has resized the block, and since our tuner can see through them.
"""

from __future__ import annotations

import copy
import functools
import hashlib
import inspect
import linecache
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import triton.language as tl
from triton.runtime.autotuner import Heuristics
from triton.runtime.jit import JITFunction

from tritoncompat._triton import kernels
from tritoncompat._triton.protocols import Arguments, JitFunction, Kernel
from tritoncompat.language import make_tensor_descriptor

_Heuristic = Callable[[Arguments], object]


def is_widened(kernel: Kernel) -> bool:
    """Say whether a kernel, or the function under its decorators, came from `widen`."""
    return "_users_kernel" in kernels.python_function(kernel).__globals__


def widen(kernel: Any, ranks: Mapping[str, int]) -> Any:
    """Return a kernel with the same decorators that takes descriptors of these ranks for these parameters."""
    if not inspect.isfunction(kernel.fn):
        decorator = copy.copy(kernel)
        decorator.fn = widen(kernel.fn, ranks)
        return decorator

    variables: dict[str, _Heuristic] = {}
    constants: dict[str, _Heuristic] = {}
    statements = []
    for name, rank in ranks.items():
        shape = _parts(name, "shape", rank)
        strides = _parts(name, "strides", rank - 1)
        block = _parts(name, "block_shape", rank)
        variables |= shape | strides
        constants |= block | {f"{name}__padding": functools.partial(_padding, name)}
        lists = ", ".join(f"[{', '.join(parts)}]" for parts in (shape, [*strides, "1"], block))
        statements.append(f"{name}__whole = _make_descriptor({name}, {lists}, {name}__padding)")
    arguments = [f"{name}__whole" if name in ranks else name for name in kernel.arg_names]
    statements.append(f"_users_kernel({', '.join(arguments)})")

    added = [*variables, *constants]
    function = _define(kernel, [*kernel.arg_names, *added], statements)
    function.__annotations__ = {
        **{name: kind for name, kind in kernel.fn.__annotations__.items() if name not in ranks},
        **dict.fromkeys(constants, tl.constexpr),
    }
    function.__defaults__ = (*(kernel.fn.__defaults__ or ()), *(None for _ in added))
    jitted = _jit_like(kernel, function)
    return Heuristics(jitted, jitted.arg_names, variables | constants)


def _parts(name: str, field: str, count: int) -> dict[str, _Heuristic]:
    return {f"{name}__{field}{axis}": functools.partial(_item, name, field, axis) for axis in range(count)}


def _item(name: str, field: str, axis: int, arguments: Arguments) -> int:
    return int(getattr(arguments[name], field)[axis])


def _padding(name: str, arguments: Arguments) -> str:
    return str(arguments[name].padding)


def _define(kernel: JitFunction, parameters: Sequence[str], statements: Sequence[str]) -> Any:
    """Define a Python function with the kernel's name, whose source Triton can read."""
    name = kernels.name_of(kernel)
    # 3.0 and 3.1 hash no helper whose module starts with "triton", so the text holds a digest of the user's kernel.
    digest = hashlib.sha256(kernel.src.encode()).hexdigest()
    lines = [f"def {name}({', '.join(parameters)}):  # {digest}\n", *(f"    {line}\n" for line in statements)]
    source = "".join(lines)
    path = f"<{name} with host descriptors, {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[path] = (len(source), None, lines, path)
    scope = {
        "__name__": kernel.fn.__module__,
        "_make_descriptor": make_tensor_descriptor,
        "_users_kernel": kernel,
    }
    exec(compile(source, path, "exec", dont_inherit=True), scope)
    return scope[name]


def _jit_like(kernel: JitFunction, function: Callable[..., None]) -> Any:
    options: Arguments = {
        "do_not_specialize": [each.name for each in kernel.params if each.do_not_specialize],
        "debug": getattr(kernel, "debug", None),
        "launch_metadata": getattr(kernel, "launch_metadata", None),
    }
    if unaligned := [each.name for each in kernel.params if getattr(each, "do_not_specialize_on_alignment", False)]:
        options["do_not_specialize_on_alignment"] = unaligned
    jitted = JITFunction(function, **options)
    jitted.pre_run_hooks = kernel.pre_run_hooks
    return jitted
