"""Stand in the way of every launch of a process, for good. `compare` records a program through these."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from triton.compiler import CompiledKernel
from triton.runtime.jit import JITFunction

from tritoncompat._triton.compile import binding, pipeline
from tritoncompat._triton.launches import LaunchArgs

Around = Callable[[Any, LaunchArgs, object, Callable[[], Any]], Any]
"""Takes a jitted function, its arguments, its grid and a function that launches, whose result it returns."""


def jitted_launches(around: Around) -> None:
    binding.keep_stock_members()
    original = JITFunction.run

    @functools.wraps(original)
    def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        launch = functools.partial(original, function, *args, **kwargs)
        if kwargs.get("warmup"):
            return launch()
        return around(function, LaunchArgs.of_run(args, kwargs), kwargs.get("grid"), launch)

    JITFunction.run = run


def binary_launches(launched: Callable[[str], None]) -> None:
    """Tell `launched` the name of each `CompiledKernel` that the program launches by hand."""
    original = CompiledKernel.__getitem__

    def with_grid(compiled: Any, grid: object) -> Callable[..., object]:
        runner = original(compiled, grid)

        def run(*args: object, **kwargs: object) -> object:
            launched(compiled.name)
            return runner(*args, **kwargs)

        return run

    CompiledKernel.__getitem__ = with_grid


def earliest_ir(compiled: Any) -> str | None:
    """Return None if Triton was told to keep only the binary."""
    return next((str(compiled.asm[stage]) for stage in pipeline.FIRST_STAGES if stage in compiled.asm), None)
