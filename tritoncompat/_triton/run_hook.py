"""The one hook on `JITFunction.run`, through which recording, `check` and `compare` see each launch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack

from triton.runtime.jit import JITFunction

from tritoncompat._base import patching
from tritoncompat._triton.launches import Launch
from tritoncompat._triton.protocols import CompiledKernelLike, JitFunction

Proceed = Callable[[], CompiledKernelLike]
"""Makes the launch as the program wrote it, and returns Triton's compiled kernel."""


def around_launches(undo: ExitStack, around: Callable[[Launch, Proceed], object]) -> None:
    """Have each launch or warm-up of a jitted function return `around(launch, proceed)`.

    Nothing is launched unless `around` calls `proceed`. A hook that is added later runs around the earlier ones.
    """

    def run(
        original: Callable[..., CompiledKernelLike], function: JitFunction, /, *args: object, **kwargs: object
    ) -> object:
        proceed = functools.partial(original, function, *args, **kwargs)
        if "grid" not in kwargs or "warmup" not in kwargs:
            return proceed()  # Triton raises its own error about the missing argument
        return around(Launch.of_run(function, args, kwargs), proceed)

    patching.wrap(undo, JITFunction, "run", run)
