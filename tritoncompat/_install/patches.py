"""The changes to Triton that `install` makes. Unless launches are recorded, none is on the path of a launch."""

from __future__ import annotations

import functools
import inspect
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import triton
import triton.testing
from triton.compiler import ASTSource, CompiledKernel
from triton.runtime import cache
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from tritoncompat._base.messages import did_you_mean, warn
from tritoncompat._base.patching import replace, wrap
from tritoncompat._triton import kernels
from tritoncompat._triton.compile import binding, bundled, listener
from tritoncompat._triton.compile.binding import rebound_compile
from tritoncompat._triton.protocols import Arguments, Kernel
from tritoncompat._triton.tuner import stock, timing


def tuners(undo: ExitStack, adopt: Callable[[Any], None]) -> None:
    """Hand every `Autotuner` to `adopt`: a new one when it is made, and one that exists already when it launches."""

    def construct(original: Callable[..., None], tuner: Any, /, *args: Any, **kwargs: Any) -> None:
        given = inspect.signature(original).bind(tuner, *args, **kwargs)
        arguments = given.arguments
        arguments["key"] = _without_stale_names(arguments["key"], arguments["arg_names"], arguments["fn"])
        original(*given.args, **given.kwargs)
        stock.use_default_hooks(tuner, arguments.get("pre_hook"), arguments.get("post_hook"))
        adopt(tuner)

    def look_up(tuner: Any, name: str) -> Any:
        if name in ("run", "warmup") and "base_fn" in vars(tuner):
            adopt(tuner)  # our class has the plain look-up again
        return object.__getattribute__(tuner, name)

    wrap(undo, Autotuner, "__init__", construct)
    replace(undo, Autotuner, "__getattribute__", look_up)


def _without_stale_names(key: Any, arguments: Any, kernel: Kernel) -> Any:
    stale = [name for name in key or () if name not in arguments]
    if not stale:
        return key
    warn(
        f"The autotune key of {kernels.name_of(kernel)} names {', '.join(map(repr, stale))}, which is no argument of "
        f"it, so it is never tuned again for that.{did_you_mean(str(stale[0]), arguments)}"
    )
    return [name for name in key if name in arguments]


def default_timer(undo: ExitStack) -> None:
    """Have Triton's `do_bench` answer from the race, when a user's timer hands it one of our launches unchanged."""

    def do_bench(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and isinstance(args[0], timing.RaceEntry) and kwargs == {"quantiles": args[0].quantiles}:
            return args[0].result()
        return original(*args, **kwargs)

    wrap(undo, triton.testing, "do_bench", do_bench)
    replace(undo, triton.testing.do_bench, timing.ANSWERS_FROM_RACE, triton.testing.do_bench)


def compiles(undo: ExitStack, around: Callable[..., Any]) -> None:
    """Have each launch that misses its kernel call `around(compile, source, target=, options=)` for `compile`."""
    binding.keep_stock_members()

    def read(function: Any) -> Callable[..., Any]:
        compile = vars(function).get("compile") or triton.compile
        if compile is triton.compile and (names := listener.without_repeats()):
            compile = rebound_compile(names) or compile
        return functools.partial(around, compile)

    replace(undo, JITFunction, "compile", property(read, lambda function, value: vars(function).update(compile=value)))


def overflows(undo: ExitStack, replacement: Callable[[Any], Any | None]) -> bool:
    """When a kernel does not load, load the one that `replacement` gives in its place. Return whether that can be had.

    Triton keeps the kernel object for later launches, so they cost nothing more.
    """

    def load(original: Callable[[Any], Any], compiled: Any) -> Any:
        try:
            return original(compiled)
        except OutOfResources as error:
            smaller = replacement(compiled)
            if smaller is None:
                raise
            # A frame of Triton's holds the error, and that cycle would keep the launch's tensors alive.
            traceback.clear_frames(error.__traceback__)
        vars(compiled).clear()
        vars(compiled).update(vars(smaller))
        return original(compiled)

    if "_init_handles" in vars(CompiledKernel):
        wrap(undo, CompiledKernel, "_init_handles", load)
    return "_init_handles" in vars(CompiledKernel)


def launches(undo: ExitStack, launched: Callable[[Kernel, object, tuple[Any, ...], Arguments], None]) -> None:
    """Tell `launched` of each launch of a jitted function: its kernel, or None if it failed, and its arguments."""
    binding.keep_stock_members()

    def run(original: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
        compiled = None
        try:
            compiled = original(function, *args, **kwargs)
        finally:
            launched(function, compiled, args, kwargs)
        return compiled

    wrap(undo, JITFunction, "run", run)


def kernel_keys(undo: ExitStack) -> None:
    """Add to a kernel's key what it reads and this Triton's key leaves out. Any other kernel keeps its key."""
    wrap(undo, ASTSource, "hash", bundled.whole_hash)


def cache_misses(undo: ExitStack) -> None:
    """Have Triton's cache look in the bundle for what it lacks."""

    def find(original: Callable[[Any, str], Any], manager: Any, name: str) -> Any:
        found = original(manager, name)
        return original(manager, name) if not found and bundled.supply(manager, name) else found

    for manager in (cache.FileCacheManager, cache.RemoteCacheManager):
        wrap(undo, manager, "get_group", find)
        wrap(undo, manager, "get_file", find)
