"""Triton's own `Config` and `Autotuner`: how to make them on any release, and how the tuner finds a winner.

Whether a known winner may be launched without a call to `Autotuner.run`, which libraries and forks replace.

A tuner's `pre_hook` and `post_hook`, which run around each timed launch.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import numbers
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import triton
import triton.testing
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import errors
from triton.runtime.autotuner import Autotuner as Autotuner
from triton.runtime.jit import MockTensor

from tritoncompat._triton import backends, driver
from tritoncompat._triton.compile import bundled
from tritoncompat._triton.protocols import Arguments, ConfigLike, Hook, Timing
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
            backends.files_key()

    thread = threading.Thread(target=hash_files, name="tritoncompat", daemon=True)
    with contextlib.suppress(RuntimeError):  # no thread can start
        thread.start()
    return thread


_STEPS_OF_A_TUNE = frozenset({"run", "prune_configs", "_bench", "check_disk_cache"})


@functools.lru_cache(maxsize=8)
def only_launches(run: object) -> bool:
    """Say whether all that this `run` does with a known winner is to launch it. A fork's has steps of its own."""
    code = getattr(run, "__code__", None)
    if code is None or not is_tritons(run):
        return False
    return {name for name in code.co_names if callable(vars(Autotuner).get(name))} <= _STEPS_OF_A_TUNE


T = TypeVar("T")


def names_to_reset(tuner: Any) -> Sequence[str]:
    return [tuner.arg_names[index] for index in tuner.reset_idx] if IS_POSITIONAL else tuner.reset_to_zero


def names_to_restore(tuner: Any) -> Sequence[str]:
    return [tuner.arg_names[index] for index in tuner.restore_idx] if IS_POSITIONAL else tuner.restore_value


def also_restore(tuner: Any, names: Collection[str]) -> None:
    """Add to a tuner's `restore_value` those of these names that it neither restores nor resets."""
    given = [*names_to_restore(tuner), *names_to_reset(tuner)]
    wanted = [*names_to_restore(tuner), *(name for name in tuner.arg_names if name in names and name not in given)]
    if IS_POSITIONAL:
        tuner.restore_idx = [tuner.arg_names.index(name) for name in wanted]
    else:
        tuner.restore_value = wanted


class DefaultHooks:
    """The hooks behind `reset_to_zero` and `restore_value`. Up to 3.7, Triton's own fail on a None argument."""

    def __init__(self, tuner: Any, *, restores: bool) -> None:
        self._tuner = tuner
        self._restores = restores
        # By thread, since copies of the tuner share these hooks and may tune at once.
        self._saved: dict[int, list[tuple[Any, Any]]] = {}

    def before(self, named: Arguments, reset_only: bool = False) -> None:
        for name in names_to_reset(self._tuner):
            if named.get(name) is not None:
                named[name].zero_()
        if self._restores and not reset_only:
            self._saved[threading.get_ident()] = _copies(named, names_to_restore(self._tuner))

    def after(self, named: Arguments, exception: Exception | None) -> None:
        _put_back(self._saved.pop(threading.get_ident(), []))


def use_default_hooks(tuner: Any, pre_hook: Hook | None, post_hook: Hook | None) -> None:
    """Passed to Triton's constructor, ours would count as the user's hooks, which Dynamo rejects."""
    restores = not post_hook and bool(names_to_restore(tuner))
    defaults = DefaultHooks(tuner, restores=restores)
    if not pre_hook and (names_to_reset(tuner) or names_to_restore(tuner)):
        tuner.pre_hook = defaults.before
    if restores:
        tuner.post_hook = defaults.after


def hooks_around(tuner: Any, named: Arguments, launch: Callable[[], T]) -> T:
    """Make one launch between the tuner's hooks, as Triton does while it times."""
    tuner.pre_hook(named)
    try:
        result = launch()
    except Exception as error:
        tuner.post_hook(named, exception=error)
        raise
    tuner.post_hook(named, exception=None)
    return result


def restoring(tuner: Any, call: Callable[[], T], named: Arguments, *, has_own_hook: bool) -> Callable[[], T]:
    """`call`, made to keep `restore_value` where a hook of the user's takes the place of ours, or runs before it."""
    hooks = (tuner.pre_hook, tuner.post_hook)
    are_default = all(isinstance(getattr(hook, "__self__", None), DefaultHooks) for hook in hooks)
    names = names_to_restore(tuner)
    if not names or (are_default and not has_own_hook):
        return call

    def call_and_restore() -> T:
        copies = _copies(named, names)
        try:
            return call()
        finally:
            _put_back(copies)

    return call_and_restore


def _copies(named: Arguments, names: Sequence[str]) -> list[tuple[Any, Any]]:
    return [(named[name], named[name].clone()) for name in names if named.get(name) is not None]


def _put_back(copies: Sequence[tuple[Any, Any]]) -> None:
    for tensor, before in copies:
        tensor.copy_(before)


class ArgumentsByName(dict[Any, Any]):
    """Arguments by name, which a hook that was written for 3.0 can still index by position."""

    def __getitem__(self, key: Any) -> Any:
        return tuple(self.values())[key] if isinstance(key, int | slice) else super().__getitem__(key)


@contextlib.contextmanager
def resetting_by_name(tuner: Any, named: Callable[[], Arguments]) -> Iterator[None]:
    """On 3.0 and 3.1, give the `pre_hook` that `run` calls after timing all arguments by name."""
    hook = tuner.pre_hook

    def by_name(given: Arguments | tuple[object, ...], **options: object) -> object:
        return hook(ArgumentsByName(named()) if isinstance(given, tuple) else given, **options)

    vars(by_name)["__self__"] = getattr(hook, "__self__", None)  # for `restoring`
    tuner.pre_hook = by_name
    try:
        yield
    finally:
        if tuner.pre_hook is by_name:
            tuner.pre_hook = hook
