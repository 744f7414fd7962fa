"""Look through a kernel's decorators: tuners and heuristics around a jitted function."""

from __future__ import annotations

import inspect
from collections import defaultdict
from types import FunctionType
from typing import Any, TypeGuard, cast

from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction, KernelInterface

from tritoncompat._triton.launches import LaunchArgs, Place
from tritoncompat._triton.protocols import Arguments, CompiledKernelLike, HeuristicsLike, JitFunction, Kernel


def layers(kernel: Kernel) -> list[Kernel]:
    """Return a kernel's decorators from the outside in, and then the function under them."""
    inner = layers(kernel.fn) if isinstance(kernel, Heuristics | Autotuner) else []
    return [kernel, *inner]


def function_of(kernel: Kernel) -> JitFunction:
    """Return the jitted function under Triton's own decorators. `is_compilable` says whether it really is one."""
    return cast(JitFunction, layers(kernel)[-1])


def is_kernel(value: object) -> TypeGuard[Kernel]:
    """Say whether a value can be launched. Its own `__class__` is not asked, which would load a lazy object."""
    return issubclass(type(value), KernelInterface)


def is_heuristics(layer: object) -> TypeGuard[HeuristicsLike]:
    return isinstance(layer, Heuristics)


def is_interpreted(kernel: Kernel) -> bool:
    return type(function_of(kernel)).__name__ == "InterpretedFunction"


def has_tuner(kernel: Kernel) -> bool:
    return any(isinstance(layer, Autotuner) for layer in layers(kernel))


def is_compilable(kernel: Kernel) -> bool:
    """Say whether a config alone completes a launch, with only heuristics between it and a jitted function."""
    return isinstance(function_of(kernel), JITFunction) and not has_tuner(kernel)


def python_function(kernel: Kernel) -> FunctionType:
    """Return the function that the user wrote, under Triton's decorators and any library's."""
    function: Any = kernel
    while not inspect.isfunction(function):
        function = function.fn
    return function


def name_of(kernel: Kernel) -> str:
    return python_function(kernel).__name__


def place_of(kernel: Kernel) -> Place:
    """Return the file of a kernel, and the line of its `def`."""
    function = python_function(kernel)
    code = function.__code__
    try:
        lines, first = inspect.getsourcelines(function)
    except OSError:
        return Place(code.co_filename, code.co_firstlineno)
    decorator_lines = next(index for index, line in enumerate(lines) if line.lstrip().startswith("def "))
    return Place(code.co_filename, first + decorator_lines)


def constexpr_names(kernel: Kernel) -> list[str]:
    return [parameter.name for parameter in getattr(function_of(kernel), "params", ()) if parameter.is_constexpr]


def with_heuristics(kernel: Kernel, arguments: LaunchArgs) -> Arguments:
    """Return the keywords that the kernel's heuristics would hand to its function."""
    kwargs = dict(arguments.kwargs)
    for layer in filter(is_heuristics, layers(kernel)):
        for name, heuristic in layer.values.items():
            # Each heuristic sees the results of those before it.
            kwargs[name] = heuristic(LaunchArgs(arguments.args, kwargs).named(layer.arg_names))
    return kwargs


def launch_caches(function: Kernel) -> dict[str, defaultdict[object, Any]]:
    """Return a jitted function's tables by device, whose names differ between releases."""
    return {name: value for name, value in vars(function).items() if isinstance(value, defaultdict)}


def was_compiled_by_its_launch(compiled: CompiledKernelLike) -> bool:
    """Say whether a `CompiledKernel` came from `kernel[grid]`, and not from a `triton.compile` such as Inductor's."""
    function = getattr(compiled.src, "fn", None)
    if not isinstance(function, JITFunction):
        return False
    # From 3.3 a device's entry is a tuple that starts with its kernels.
    entries = [entry for table in launch_caches(function).values() for entry in table.values()]
    tables = [entry[0] if isinstance(entry, tuple) else entry for entry in entries]
    return any(kernel is compiled for table in tables if isinstance(table, dict) for kernel in table.values())
