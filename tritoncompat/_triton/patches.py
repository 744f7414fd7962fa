"""The changes to Triton that `install` makes. None is on the path of a launch that fits."""

from __future__ import annotations

import functools
import gc
import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from types import FrameType
from typing import Any

import triton.language as tl
from triton.compiler.compiler import CompiledKernel
from triton.runtime.autotuner import Autotuner
from triton.runtime.cache import FileCacheManager
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from tritoncompat._model.launches import LaunchArgs
from tritoncompat._model.protocols import Arguments, Kernel
from tritoncompat._triton.compile import binding, bundled
from tritoncompat._triton.language.builtin import KernelFunction
from tritoncompat._triton.tuner import hooks
from tritoncompat.errors import did_you_mean, warn


def _wrap(undo: ExitStack, owner: type, name: str, around: Callable[..., Any]) -> None:
    """Have a method call `around(original, *args)`. If someone wraps ours in turn, it stays and passes calls on."""
    original = vars(owner)[name]
    in_force = True

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs) if in_force else original(*args, **kwargs)

    def unwrap() -> None:
        nonlocal in_force
        in_force = False
        if vars(owner)[name] is method:
            setattr(owner, name, original)

    setattr(owner, name, method)
    undo.callback(unwrap)


def tuners(undo: ExitStack, adopt: Callable[[Any], None], release: Callable[[Any], None]) -> None:
    """Hand every `Autotuner` to `adopt`: those that exist, and each new one. On `undo` they go to `release`."""

    def construct(original: Callable[..., None], tuner: Any, /, *args: Any, **kwargs: Any) -> None:
        given = _construct_forgivingly(original, tuner, *args, **kwargs)
        if not hasattr(tuner, "take_charge"):
            hooks.use_default_hooks(tuner, given.get("pre_hook"), given.get("post_hook"))
            adopt(tuner)

    def release_all() -> None:
        for tuner in _existing_tuners():
            release(tuner)

    undo.callback(release_all)
    _wrap(undo, Autotuner, "__init__", construct)
    for tuner in _existing_tuners():
        adopt(tuner)


def forgive_stale_keys() -> None:
    """For good, in a child of `warm`, which must get as far as `run` would."""

    def construct(*args: Any, **kwargs: Any) -> None:
        _construct_forgivingly(*args, **kwargs)

    _wrap(ExitStack(), Autotuner, "__init__", construct)


def _construct_forgivingly(original: Callable[..., None], /, *args: Any, **kwargs: Any) -> Arguments:
    given = inspect.signature(original).bind(*args, **kwargs)
    arguments = given.arguments
    arguments["key"] = _without_stale_names(arguments["key"], arguments["arg_names"], arguments["fn"])
    original(*given.args, **given.kwargs)
    return arguments


def _existing_tuners() -> list[Any]:
    return [each for each in gc.get_objects() if issubclass(type(each), Autotuner) and hasattr(each, "base_fn")]


def _without_stale_names(key: Any, arguments: Any, kernel: Kernel) -> Any:
    stale = [name for name in key or () if name not in arguments]
    if not stale:
        return key
    warn(
        f"The autotune key of {binding.name_of(kernel)} names {', '.join(map(repr, stale))}, which is no argument of "
        f"it, so it is never tuned again for that.{did_you_mean(str(stale[0]), arguments)}"
    )
    return [name for name in key if name in arguments]


def overflows(undo: ExitStack, lowered: Callable[[Kernel, LaunchArgs], Arguments | None]) -> None:
    """When a plain launch overflows, load in its kernel's place the one for the keywords that `lowered` gives.

    Triton keeps the kernel object for later launches, so they cost nothing more.
    """

    def load(original: Callable[[Any], None], compiled: Any) -> None:
        try:
            return original(compiled)
        except OutOfResources:
            launch = _plain_launch(sys._getframe(1), compiled)
            if launch is None:
                raise
            kernel, call = launch
            keywords = lowered(kernel, call)
            if keywords is None:
                raise
        smaller = kernel.run(*call.args, grid=(1,), warmup=True, **keywords)
        vars(compiled).clear()
        vars(compiled).update(vars(smaller), module=None)
        return original(compiled)

    _wrap(undo, CompiledKernel, "_init_handles", load)


def _plain_launch(innermost: FrameType, compiled: Any) -> tuple[Kernel, LaunchArgs] | None:
    """The launch that is loading a kernel. None if a tuner is behind it, which has other configs to choose from."""
    found = None
    frame: FrameType | None = innermost
    while frame is not None:
        owner = frame.f_locals.get("self") if "self" in frame.f_code.co_varnames + frame.f_code.co_freevars else None
        if issubclass(type(owner), Autotuner):
            return None
        if found is None and frame.f_code.co_name == "run" and issubclass(type(owner), JITFunction):
            variables = frame.f_locals
            if variables.get("kernel") is compiled:
                found = variables["self"], LaunchArgs.of_run(variables["args"], variables["kwargs"])
        frame = frame.f_back
    return found


def cache_misses(undo: ExitStack) -> None:
    """Have Triton's cache look in the bundle for what it lacks."""

    def find(original: Callable[[Any, str], Any], manager: Any, name: str) -> Any:
        found = original(manager, name)
        return original(manager, name) if not found and bundled.supply(manager, name) else found

    _wrap(undo, FileCacheManager, "get_group", find)
    _wrap(undo, FileCacheManager, "get_file", find)


def language(undo: ExitStack, functions: Mapping[str, KernelFunction]) -> None:
    """Put these in `triton.language`. Triton's key leaves out that module, so a kernel that uses them gets a suffix."""
    for name, function in functions.items():
        if hasattr(tl, name):
            undo.callback(setattr, tl, name, getattr(tl, name))
        else:
            undo.callback(delattr, tl, name)
        setattr(tl, name, function.value)
    owner = next(kind for kind in JITFunction.__mro__ if "cache_key" in vars(kind))
    original, suffix = vars(owner)["cache_key"], functions["make_block_ptr"].cache_key

    def cache_key(function: Any) -> str:
        key: str = original.fget(function)
        return key + suffix if "make_block_ptr" in function.src else key

    owner.cache_key = property(cache_key)
    undo.callback(setattr, owner, "cache_key", original)
