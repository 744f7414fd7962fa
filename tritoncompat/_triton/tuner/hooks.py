"""A tuner's `pre_hook` and `post_hook`, which run around each timed launch."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

from tritoncompat._model.protocols import Arguments, Hook
from tritoncompat._triton.tuner.stock import IS_POSITIONAL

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


def around(tuner: Any, named: Arguments, launch: Callable[[], T]) -> T:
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
