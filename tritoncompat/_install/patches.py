"""The changes to Triton that `install` makes. Unless launches are recorded, only `overflows` is on a launch's path."""

from __future__ import annotations

import functools
import inspect
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import triton
import triton.testing
from triton.compiler import ASTSource, CompiledKernel
from triton.runtime import cache
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from tritoncompat._base.inventory import triton_names
from tritoncompat._base.messages import did_you_mean, warn
from tritoncompat._base.patching import replace, wrap
from tritoncompat._triton import kernels
from tritoncompat._triton.compile import bundled, listener
from tritoncompat._triton.compile.binding import rebound_compile
from tritoncompat._triton.protocols import Arguments, CacheManager, CompiledKernelLike, JitFunction, Kernel, TunerLike
from tritoncompat._triton.tuner import stock, timing


def tuners(undo: ExitStack, adopt: Callable[[TunerLike], None]) -> None:
    """Hand every `Autotuner` to `adopt`: a new one when it is made, and one that exists already when it launches."""

    def construct(original: Callable[..., None], tuner: TunerLike, /, *args: object, **kwargs: object) -> None:
        given = inspect.signature(original).bind(tuner, *args, **kwargs)
        arguments = given.arguments
        arguments["key"] = _without_stale_names(arguments["key"], arguments["arg_names"], arguments["fn"])
        original(*given.args, **given.kwargs)
        stock.use_default_hooks(tuner, arguments.get("pre_hook"), arguments.get("post_hook"))
        adopt(tuner)

    def look_up(tuner: TunerLike, name: str) -> object:
        # A tuner without `base_fn` is still being constructed. Once adopted, it has our class, which skips this hook.
        if name in ("run", "warmup") and "base_fn" in vars(tuner):
            adopt(tuner)
        return object.__getattribute__(tuner, name)

    wrap(undo, Autotuner, "__init__", construct)
    replace(undo, Autotuner, "__getattribute__", look_up)


def _without_stale_names(key: Sequence[str] | None, arguments: Sequence[str], kernel: Kernel) -> Sequence[str] | None:
    """Drop from a tuner's key the names that are no arguments, on which some releases raise and others do not."""
    stale = [name for name in key or () if name not in arguments]
    if key is None or not stale:
        return key
    warn(
        f"The autotune key of {kernels.name_of(kernel)} names {', '.join(map(repr, stale))}, which is no argument of "
        f"it, so it is never tuned again for that.{did_you_mean(str(stale[0]), arguments)}"
    )
    return [name for name in key if name in arguments]


def default_timer(undo: ExitStack) -> None:
    """Have Triton's `do_bench` answer from the race, when a user's timer hands it one of our launches unchanged."""

    def do_bench(original: Callable[..., object], *args: object, **kwargs: object) -> object:
        if len(args) == 1 and isinstance(args[0], timing.RaceEntry) and kwargs == {"quantiles": args[0].quantiles}:
            return args[0].result()
        return original(*args, **kwargs)

    wrap(undo, triton.testing, "do_bench", do_bench)
    replace(undo, triton.testing.do_bench, timing.ANSWERS_FROM_RACE, triton.testing.do_bench)


def compiles(undo: ExitStack, around: Callable[..., object]) -> None:
    """Have each launch that has to compile call `around(compile, source, target=, options=)` in place of `compile`."""

    def get_compile(function: JitFunction) -> Callable[..., object]:
        compile = vars(function).get("compile") or triton.compile
        # Our worker has told the compile listener already, which must not hear of the same kernel as a cache hit.
        if compile is triton.compile and (names := listener.without_repeats()):
            compile = rebound_compile(names) or compile
        return functools.partial(around, compile)

    def set_compile(function: JitFunction, compile: object) -> None:
        vars(function)["compile"] = compile

    # Triton keeps `compile` on each instance. A property of the class goes before that.
    replace(undo, JITFunction, "compile", property(get_compile, set_compile))


def overflows(undo: ExitStack, replacement: Callable[[CompiledKernelLike], CompiledKernelLike | None]) -> bool:
    """When a kernel does not load, load the one that `replacement` gives in its place.

    Triton keeps the kernel object for later launches, so they cost nothing more. Return False on a Triton whose loading
    cannot be watched.
    """
    if triton_names.RESCUE.missing():
        return False
    original = CompiledKernel._init_handles

    # Each launch calls this, so it is one plain function. That of `wrap` would cost several times as much.
    @functools.wraps(original)
    def load(compiled: CompiledKernelLike) -> object:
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

    replace(undo, CompiledKernel, "_init_handles", load)
    return True


def launches(undo: ExitStack, launched: Callable[[Kernel, object, tuple[object, ...], Arguments], None]) -> None:
    """Tell `launched` of each launch of a jitted function: its kernel, or None if it failed, and its arguments."""

    # Not through `run_hook`, whose record of each launch would take longer than the check that it is listed already.
    def run(original: Callable[..., object], function: JitFunction, /, *args: object, **kwargs: object) -> object:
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

    def find(original: Callable[[CacheManager, str], object], manager: CacheManager, name: str) -> object:
        found = original(manager, name)
        if not found and bundled.supply(manager, name):
            return original(manager, name)
        return found

    for manager in (cache.FileCacheManager, cache.RemoteCacheManager):
        wrap(undo, manager, "get_group", find)
        wrap(undo, manager, "get_file", find)
