"""Triton's own `Config` and `Autotuner`, with the differences between releases evened out.

The sections cover a tuner's errors, configs, construction, key, current GPU and hooks.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import numbers
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar

import triton
import triton.testing
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import errors
from triton.runtime.autotuner import Autotuner as Autotuner
from triton.runtime.jit import MockTensor

from tritoncompat._base import settings
from tritoncompat._triton import backends, driver
from tritoncompat._triton.compile import bundled
from tritoncompat._triton.protocols import Arguments, ConfigLike, Hook, Timing, TunerLike
from tritoncompat._triton.rebinding import parameters
from tritoncompat.errors import ConfigError

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["Autotuner", "CompileTimeAssertionFailure", "OutOfResources"]

T = TypeVar("T")

Key = tuple[object, ...]
"""A key of `Autotuner.cache`: the values of the key's arguments, and then the names of all arguments' dtypes."""

_CONSTRUCTOR_PARAMETERS = parameters(Autotuner.__init__)

IS_POSITIONAL = "do_bench" not in _CONSTRUCTOR_PARAMETERS
"""3.0 and 3.1 keep positions where later releases keep names, give hooks a tuple, and take no `do_bench`."""


def is_tritons(function: object) -> bool:
    """Say whether a method of the tuner, or a timer, is Triton's own and not a library's replacement."""
    return getattr(function, "__globals__", {}).get("__name__") in ("triton.testing", Autotuner.__module__)


# Errors

OutOfResources: type[Exception] = errors.OutOfResources


class NoConfigsError(ConfigError, getattr(errors, "AutotunerError", Exception)):  # type: ignore[misc]
    """The user's pruner left no config. From 3.6 Triton raises `AutotunerError` for that, and before a ValueError."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.error_message = message


def is_config_fault(error: Exception) -> bool:
    """Say whether a launch met an error that another config may not meet."""
    return isinstance(error, OutOfResources) or _is_compile_error(error) or is_failed_pass(error)


def is_failed_pass(error: BaseException | None) -> bool:
    """Say whether one of MLIR's passes failed. Triton raises a bare RuntimeError, so only its text can tell."""
    return type(error) is RuntimeError and "PassManager::run" in str(error)


def _is_compile_error(error: BaseException) -> bool:
    """Say whether this is one of the compiler's own errors. Forks add some that derive from no other of them."""
    kinds = [kind for kind in type(error).__mro__ if kind.__module__.partition(".")[0] == "triton"]
    return any(
        kind.__module__ == "triton.compiler.errors" or kind.__name__.endswith(("CompilationError", "PTXASError"))
        for kind in kinds
    )


# Configs


def make_config(kwargs: Mapping[str, object], fields: Mapping[str, object]) -> ConfigLike:
    """Make a `triton.Config`. An option that it has no field for goes among the kernel's arguments, as AMD's do."""
    accepted = parameters(triton.Config.__init__)
    own_fields = {name: value for name, value in fields.items() if name in accepted}
    other_fields = {name: value for name, value in fields.items() if name not in accepted}
    config: ConfigLike = triton.Config({**kwargs, **other_fields}, **own_fields)
    return config


def config_of_stages(stages: int | None) -> ConfigLike:
    """Make a config that sets nothing but its stages."""
    config: ConfigLike = triton.Config({})
    # `all_kwargs` leaves out a field that is None, and some releases have fields whose default is 0.
    for name in vars(config):
        setattr(config, name, None)
    config.kwargs = {}
    config.num_stages = stages
    return config


def config_of(kwargs: Arguments, warps: int, stages: int) -> ConfigLike:
    """Make a config that sets nothing but these arguments, warps and stages."""
    config = config_of_stages(stages)
    config.kwargs = dict(kwargs)
    config.num_warps = warps
    return config


def lazy_config(choose: Callable[[], ConfigLike]) -> ConfigLike:
    """Make a config that becomes a copy of the one that `choose` returns, when it is first read."""

    class Lazy(triton.Config):  # type: ignore[misc]
        def __getattr__(self, name: str) -> object:
            self.__dict__.update(vars(choose()))
            self.__class__ = triton.Config
            return getattr(self, name)

    config: ConfigLike = object.__new__(Lazy)
    return config


def fields_of(config: ConfigLike) -> Arguments | None:
    """Return a copy of all that decides a config's `all_kwargs`, or None for a subclass, where anything may."""
    if type(config) is not triton.Config:
        return None
    return {**vars(config), "kwargs": dict(config.kwargs)}


# Making a tuner


def constructor_arguments(given: Arguments) -> Arguments:
    """Return those of the newest release's arguments that this release's `Autotuner` takes."""
    arguments = {name: value for name, value in given.items() if name in _CONSTRUCTOR_PARAMETERS}
    for name in ("warmup", "rep"):  # up to 3.1 they must be numbers
        if arguments.get(name) is None:
            arguments.pop(name, None)
    if not IS_POSITIONAL and given.get("do_bench") is None and not hasattr(Autotuner, "do_bench"):
        arguments["do_bench"] = drivers_timer  # 3.2 and 3.3 would start the driver now, to ask for its timer
    return arguments


def drivers_timer(call: Callable[[], object], /, quantiles: Sequence[float]) -> Timing:
    """Time a launch with the default timer of whichever driver is active by then."""
    timing: Timing = triton.runtime.driver.active.get_benchmarker()(call, quantiles=quantiles)
    return timing


def forget_default_timer(tuner: TunerLike) -> None:
    """Triton stores the driver's timer on a tuner, where it would pass for the user's. Put `drivers_timer` there."""
    if vars(tuner).get("do_bench") in (triton.testing.do_bench, inspect.unwrap(triton.testing.do_bench)):
        tuner.do_bench = drivers_timer


def as_warmup_arguments(args: Sequence[object]) -> list[object]:
    """Return the arguments as `warmup` hands them on, which takes a dtype in place of a tensor."""
    return [MockTensor.wrap_dtype(value) for value in args]


# How a tuner finds a known winner

_STEPS_OF_A_TUNE = frozenset({"run", "prune_configs", "_bench", "check_disk_cache"})


@functools.lru_cache(maxsize=8)
def only_launches(run: object) -> bool:
    """Say whether all that this `Autotuner.run` does with a known winner is to launch it, so that we may skip it.

    That is false of a library's wrapper, and of the `run` of a fork of Triton that has steps of its own.
    """
    code = getattr(run, "__code__", None)
    if code is None or not is_tritons(run):
        return False
    methods_called = {name for name in code.co_names if callable(vars(Autotuner).get(name))}
    return methods_called <= _STEPS_OF_A_TUNE


def key_names(tuner: TunerLike) -> Sequence[str]:
    if IS_POSITIONAL:  # during a launch, our tuner's `key_idx` has `key_positions`
        return [tuner.arg_names[index] for index in vars(tuner)["key_idx"]]
    return tuner.keys or ()


def key_positions(tuner: TunerLike, positional: int, keywords: Collection[str]) -> list[int]:
    """Return the `key_idx` with which the `run` of 3.0 and 3.1 finds the key's arguments in one call.

    It counts only the parameters that the call passes. So one that a config supplies would shift the later ones.
    """
    passed = [name for index, name in enumerate(tuner.arg_names) if index < positional or name in keywords]
    return [passed.index(name) for name in key_names(tuner) if name in passed]


@dataclass(frozen=True)
class KeyLayout:
    """What Triton's key for a launch is made of: the values of the arguments in `names`, then each argument's dtype.

    The values of the arguments in `bucket` are rounded up to a power of two. A place is an index into a call's
    positional arguments followed by its keywords.
    """

    names: Sequence[str]
    parameters: Sequence[str]
    bucket: Sequence[str] = ()

    def key_of(self, args: Sequence[object], kwargs: Arguments) -> Key:
        values = (*args, *kwargs.values())
        key = []
        for place, is_rounded in self.places_of_values(len(args), list(kwargs)):
            key.append(rounded_up(values[place]) if is_rounded else values[place])
        for place in self.places_of_dtypes(len(args), list(kwargs)):
            value = values[place]
            if hasattr(value, "dtype"):
                key.append(str(value.dtype))
        return tuple(key)

    def places_of_values(self, positional: int, keywords: Sequence[str]) -> list[tuple[int, bool]]:
        """Return the place of each argument in the key that a call passes, and whether its value is rounded."""
        places = []
        for name in self.names:
            if name in keywords:
                places.append((positional + keywords.index(name), name in self.bucket))
            elif name in self.parameters[:positional]:
                places.append((self.parameters.index(name), name in self.bucket))
        return places

    def places_of_dtypes(self, positional: int, keywords: Sequence[str]) -> list[int]:
        """Return the places of a call's arguments, in the order in which the key lists their dtypes."""
        named = [name for name in keywords if name in self.parameters]  # and not `grid`, or an option
        if IS_POSITIONAL:  # 3.0 and 3.1 go by the signature, and not by the call
            named.sort(key=self.parameters.index)
        return [*range(positional), *(positional + keywords.index(name) for name in named)]


def rounded_up(value: object) -> object:
    """Round an integer up to a power of two, and leave any other value as it is."""
    if isinstance(value, numbers.Integral) and int(value) > 2:
        return 1 << (int(value) - 1).bit_length()
    return value


# The current GPU


def current_kind() -> str:
    """Return the kind of GPU that a launch from this thread goes to. This starts Triton's driver."""
    start_up()
    return driver.current_kind()


def has_driver() -> bool:
    return driver.running_driver() is not None


@functools.cache
def start_up() -> None:
    """Start Triton's driver while it hashes its own files. Its first launch would do one after the other."""
    hashing = hash_ahead()
    try:
        if settings.bundle():
            bundled.supply_modules()
        triton.runtime.driver.active.get_current_device()
    finally:
        if hashing.ident is not None:
            hashing.join()


def hash_ahead_if_in_use() -> None:
    """Start the hashing if Triton's driver runs. Such a program will launch, and may have more to import first."""
    if has_driver():
        hash_ahead()


@functools.cache
def hash_ahead() -> threading.Thread:
    """Start Triton's hashing of its own files, which takes about half a second, in a thread."""

    def hash_files() -> None:
        with contextlib.suppress(Exception):  # the first launch meets the same error, and raises it
            backends.files_key()

    thread = threading.Thread(target=hash_files, name="tritoncompat", daemon=True)
    with contextlib.suppress(RuntimeError):  # where no thread can start, the first launch does the hashing
        thread.start()
    return thread


# The tuner's `pre_hook` and `post_hook`, which run around each timed launch


def names_to_reset(tuner: TunerLike) -> Sequence[str]:
    return [tuner.arg_names[index] for index in tuner.reset_idx] if IS_POSITIONAL else tuner.reset_to_zero


def names_to_restore(tuner: TunerLike) -> Sequence[str]:
    return [tuner.arg_names[index] for index in tuner.restore_idx] if IS_POSITIONAL else tuner.restore_value


def also_restore(tuner: TunerLike, names: Collection[str]) -> None:
    """Add to a tuner's `restore_value` those of these names that it neither restores nor resets."""
    covered = [*names_to_restore(tuner), *names_to_reset(tuner)]
    added = [name for name in tuner.arg_names if name in names and name not in covered]
    restored = [*names_to_restore(tuner), *added]
    if IS_POSITIONAL:
        tuner.restore_idx = [tuner.arg_names.index(name) for name in restored]
    else:
        tuner.restore_value = restored


class DefaultHooks:
    """The hooks behind `reset_to_zero` and `restore_value`. Up to 3.7, Triton's own fail on a None argument."""

    def __init__(self, tuner: TunerLike, *, restores: bool) -> None:
        self._tuner = tuner
        self._restores = restores
        # These go by thread, since copies of the tuner share its hooks and may tune at once.
        self._saved: dict[int, list[tuple[Tensor, Tensor]]] = {}

    def before(self, named: Arguments, reset_only: bool = False) -> None:
        for name in names_to_reset(self._tuner):
            if named.get(name) is not None:
                named[name].zero_()
        if self._restores and not reset_only:
            self._saved[threading.get_ident()] = _copies(named, names_to_restore(self._tuner))

    def after(self, named: Arguments, exception: Exception | None) -> None:
        _put_back(self._saved.pop(threading.get_ident(), []))


def use_default_hooks(tuner: TunerLike, pre_hook: Hook | None, post_hook: Hook | None) -> None:
    """Give a new tuner `DefaultHooks` wherever the user has given no hook.

    They cannot be passed to Triton's constructor, where they would count as the user's hooks, which Dynamo rejects.
    """
    restores = not post_hook and bool(names_to_restore(tuner))
    defaults = DefaultHooks(tuner, restores=restores)
    if not pre_hook and (names_to_reset(tuner) or names_to_restore(tuner)):
        tuner.pre_hook = defaults.before
    if restores:
        tuner.post_hook = defaults.after


def hooks_around(tuner: TunerLike, named: HookArguments, launch: Callable[[], T]) -> T:
    """Make one launch between the tuner's hooks, as Triton does while it times."""
    tuner.pre_hook(named)
    try:
        result = launch()
    except Exception as error:
        tuner.post_hook(named, exception=error)
        raise
    tuner.post_hook(named, exception=None)
    return result


def restoring(tuner: TunerLike, call: Callable[[], T], named: Arguments, *, has_own_hook: bool) -> Callable[[], T]:
    """Return `call`, made to put back the tensors in `restore_value` wherever `DefaultHooks` would not.

    That is so if a hook of the user's has taken their place, or if the config `has_own_hook`, which runs before them.
    """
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


def _copies(named: Arguments, names: Sequence[str]) -> list[tuple[Tensor, Tensor]]:
    return [(named[name], named[name].clone()) for name in names if named.get(name) is not None]


def _put_back(copies: Sequence[tuple[Tensor, Tensor]]) -> None:
    for tensor, before in copies:
        tensor.copy_(before)


def hook_arguments(tuner: TunerLike, positional: Iterable[object], named: Arguments) -> HookArguments:
    """Return what a tuner's hooks get for a launch. `named` has all its arguments and its config's options.

    On 3.0 and 3.1 that works by position and by name. It is a dict for `tritoncompat.autotune`, as on later releases,
    and a tuple for a tuner that `install` has taken over, as without us.
    """
    if not IS_POSITIONAL:
        return named
    if "_tritoncompat_options" in vars(tuner):
        return _ArgumentsByName(named)
    arguments = _ArgumentsByPosition(positional)
    arguments.named = named
    return arguments


class _ArgumentsByName(dict[str, Any]):
    def __getitem__(self, key: str | int | slice) -> object:
        if isinstance(key, int | slice):
            return tuple(self.values())[key]
        return super().__getitem__(key)


class _ArgumentsByPosition(tuple[object, ...]):
    named: Arguments

    def __getitem__(self, key: str | SupportsIndex | slice) -> Any:
        return self.named[key] if isinstance(key, str) else super().__getitem__(key)

    def __contains__(self, item: object) -> bool:
        return item in self.named if isinstance(item, str) else super().__contains__(item)

    def __getattr__(self, name: str) -> object:
        if name in ("get", "keys", "values", "items"):
            return getattr(self.named, name)
        raise AttributeError(name)


HookArguments = Arguments | _ArgumentsByPosition


@contextlib.contextmanager
def wrapped_pre_hook(tuner: TunerLike, around: Hook) -> Iterator[None]:
    """Within the block, have the tuner call `around(pre_hook, ...)` in place of its `pre_hook(...)`."""
    hook = tuner.pre_hook
    wrapper = functools.partial(around, hook)
    vars(wrapper)["__self__"] = getattr(hook, "__self__", None)  # by which `restoring` knows a default hook
    tuner.pre_hook = wrapper
    try:
        yield
    finally:
        if tuner.pre_hook is wrapper:  # or else the program has assigned another hook meanwhile
            tuner.pre_hook = hook


def resetting_by_name(tuner: TunerLike, named: Callable[[], Arguments]) -> contextlib.AbstractContextManager[None]:
    """On 3.0 and 3.1, give `hook_arguments` to the `pre_hook` that `run` calls after timing with a bare tuple."""

    def by_name(hook: Hook, given: Arguments | tuple[object, ...], /, **options: object) -> object:
        return hook(hook_arguments(tuner, given, named()) if type(given) is tuple else given, **options)

    return wrapped_pre_hook(tuner, by_name)
