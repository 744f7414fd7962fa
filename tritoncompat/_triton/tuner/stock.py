"""Triton's own `Config` and `Autotuner`: how to make them on any release, and how the tuner finds a winner."""

from __future__ import annotations

import contextlib
import functools
import inspect
import numbers
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import triton
import triton.testing
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import errors
from triton.runtime.autotuner import Autotuner as Autotuner
from triton.runtime.jit import MockTensor

from tritoncompat._host import driver
from tritoncompat._model.protocols import Arguments, ConfigLike, Timing
from tritoncompat._triton.compile import bundled, identity
from tritoncompat._triton.rebinding import parameters
from tritoncompat.errors import ConfigError

__all__ = ["Autotuner", "CompileTimeAssertionFailure", "OutOfResources"]

Key = tuple[object, ...]

OutOfResources: type[Exception] = errors.OutOfResources

_CONSTRUCTOR = parameters(Autotuner.__init__)

IS_POSITIONAL = "do_bench" not in _CONSTRUCTOR
"""3.0 and 3.1 keep positions where later releases keep names, give hooks a tuple, and take no `do_bench`."""


class NoConfigsError(ConfigError, getattr(errors, "AutotunerError", Exception)):  # type: ignore[misc]
    """The user's pruner left nothing. From 3.6 Triton raises its `AutotunerError` for that, and before a ValueError."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.error_message = message


def is_tritons(function: object) -> bool:
    """Say whether a method of the tuner, or a timer, is Triton's own and not a library's replacement."""
    return getattr(function, "__globals__", {}).get("__name__") in ("triton.testing", Autotuner.__module__)


def _is_compile_error(error: BaseException) -> bool:
    """Say whether this is one of the compiler's own errors. Forks add some that derive from no other of them."""
    kinds = [kind for kind in type(error).__mro__ if kind.__module__.partition(".")[0] == "triton"]
    return any(
        kind.__module__ == "triton.compiler.errors" or kind.__name__.endswith(("CompilationError", "PTXASError"))
        for kind in kinds
    )


def is_config_fault(error: Exception) -> bool:
    """Whether a launch met an error that another config may not meet."""
    is_failed_pass = type(error) is RuntimeError and "PassManager::run" in str(error)
    return isinstance(error, OutOfResources) or _is_compile_error(error) or is_failed_pass


def make_config(kwargs: Mapping[str, object], fields: Mapping[str, object]) -> ConfigLike:
    """Options that this release's `Config` has no field for travel among the kernel's arguments, as AMD's always do."""
    own = parameters(triton.Config.__init__)
    others = {name: value for name, value in fields.items() if name not in own}
    config: ConfigLike = triton.Config({**kwargs, **others}, **{name: fields[name] for name in fields if name in own})
    return config


def config_of_stages(stages: int | None) -> ConfigLike:
    """Make a config that sets nothing but its stages. Some releases have options whose default is 0, and not None."""
    config = triton.Config({})
    vars(config).update(dict.fromkeys(vars(config)), kwargs={}, num_stages=stages)
    bare: ConfigLike = config
    return bare


def config_of(kwargs: Arguments, warps: int, stages: int) -> ConfigLike:
    config = config_of_stages(stages)
    vars(config).update(kwargs=dict(kwargs), num_warps=warps)
    return config


def fields_of(config: ConfigLike) -> Arguments | None:
    """A copy of all that decides a config's `all_kwargs`. None for a subclass, where anything may."""
    if type(config) is not triton.Config:
        return None
    return {**vars(config), "kwargs": dict(config.kwargs)}


def lazy_config(choose: Callable[[], ConfigLike]) -> ConfigLike:
    """A config that becomes a copy of the one that `choose` returns, when it is first read."""

    class Lazy(triton.Config):  # type: ignore[misc]
        def __getattr__(self, name: str) -> Any:
            self.__dict__.update(vars(choose()))
            self.__class__ = triton.Config
            return getattr(self, name)

    config: ConfigLike = object.__new__(Lazy)
    return config


def forget_default_timer(tuner: Any) -> None:
    """Triton stores the driver's timer on a tuner, where it would pass for the user's."""
    if vars(tuner).get("do_bench") in (triton.testing.do_bench, inspect.unwrap(triton.testing.do_bench)):
        tuner.do_bench = drivers_timer


def constructor_arguments(given: Arguments) -> Arguments:
    """Those of the newest release's arguments that this one takes."""
    arguments = {name: value for name, value in given.items() if name in _CONSTRUCTOR}
    for name in ("warmup", "rep"):  # up to 3.1 they must be numbers
        if arguments.get(name) is None:
            arguments.pop(name, None)
    if not IS_POSITIONAL and given.get("do_bench") is None and not hasattr(Autotuner, "do_bench"):
        arguments["do_bench"] = drivers_timer  # 3.2 and 3.3 would ask the driver for it now
    return arguments


def drivers_timer(call: Callable[[], object], /, quantiles: Sequence[float]) -> Timing:
    return triton.runtime.driver.active.get_benchmarker()(call, quantiles=quantiles)


def key_names(tuner: Any) -> Sequence[str]:
    return [tuner.arg_names[index] for index in tuner.key_idx] if IS_POSITIONAL else tuner.keys or ()


def key_of(
    names: Sequence[str], parameters: Sequence[str], args: Sequence[Any], kwargs: Arguments, bucket: Sequence[str] = ()
) -> Key:
    """Triton's key for a launch: the values of the arguments in `names`, and the dtype of each that has one.

    The values of those in `bucket` are rounded up.
    """
    key = []
    count = len(args)
    for name in names:
        if name in kwargs:
            key.append(kwargs[name])
        elif name in parameters and (position := parameters.index(name)) < count:
            key.append(args[position])
        else:
            continue
        if name in bucket:
            key[-1] = _power_of_two(key[-1])
    # 3.0 and 3.1 list dtypes in the order of the signature, and later releases in that of the call.
    for value in (*args, *(map(kwargs.get, parameters[count:]) if IS_POSITIONAL else kwargs.values())):
        if hasattr(value, "dtype"):
            key.append(str(value.dtype))
    return tuple(key)


def _power_of_two(value: Any) -> Any:
    if isinstance(value, numbers.Integral) and int(value) > 2:
        return 1 << (int(value) - 1).bit_length()
    return value


def as_warmup_arguments(args: Sequence[object]) -> list[object]:
    """`warmup` takes a dtype in place of a tensor."""
    return [MockTensor.wrap_dtype(value) for value in args]


# A driver whose GPUs are all of one kind, and that kind. Asking for the current device takes a microsecond.
_uniform: tuple[object, str] = (object(), "")


def current_kind() -> str:
    """Return the kind of GPU that a launch from this thread goes to."""
    global _uniform
    if _uniform[0] is driver.running_driver():
        return _uniform[1]
    start_up()
    active = triton.runtime.driver.active
    kind = driver.describe(active, active.get_current_device()).kind
    if _is_uniform(driver.running_driver()):
        _uniform = driver.running_driver(), kind
    return kind


def has_driver() -> bool:
    return driver.running_driver() is not None


_is_uniform = functools.cache(driver.is_uniform)


@functools.cache
def start_up() -> None:
    """Triton's first launch starts its driver and then hashes its own files. Each takes 0.5 s, so do both at once."""
    hashing = hash_ahead()
    try:
        bundled.supply_modules()
        triton.runtime.driver.active.get_current_device()
    finally:
        if hashing.ident is not None:
            hashing.join()


def hash_ahead_if_in_use() -> None:
    """A program that has started Triton's driver will launch, so the hashing can go on beside its imports."""
    if has_driver():
        hash_ahead()


@functools.cache
def hash_ahead() -> threading.Thread:
    """Start Triton's hashing of its own files in a thread, once."""

    def hash_files() -> None:
        with contextlib.suppress(Exception):  # the launch meets it again
            identity.files_key()

    thread = threading.Thread(target=hash_files, name="tritoncompat", daemon=True)
    with contextlib.suppress(RuntimeError):  # no thread can start
        thread.start()
    return thread
