"""Whether a known winner may be launched without a call to `Autotuner.run`, which libraries and forks replace."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable
from types import FunctionType

from tritoncompat._triton.tuner.stock import Autotuner

_NO_LOCK = contextlib.nullcontext()
_SOME_LOCK = threading.RLock()
_RLock = type(_SOME_LOCK)


def lock_of_run() -> contextlib.AbstractContextManager[object] | None:
    """If all that `run` does with a known winner is to launch it, what it holds meanwhile. Else None."""
    run = Autotuner.run
    if type(run) is not FunctionType:
        return None
    if _is_plain(run):
        return _NO_LOCK
    # Read at each launch, since a library may renew its lock in a fork.
    lock = run.__globals__.get(run.__code__.co_names[0]) if _only_locks(run) else None
    return lock if isinstance(lock, _RLock) else None


@functools.lru_cache(maxsize=8)
def _is_plain(run: FunctionType) -> bool:
    """A fork's `run` has steps of its own."""
    if run.__globals__.get("__name__") != Autotuner.__module__:
        return False
    steps = {name for name in run.__code__.co_names if inspect.isfunction(vars(Autotuner).get(name))}
    return steps <= {"run", "prune_configs", "_bench", "check_disk_cache"}


@functools.lru_cache(maxsize=8)
def _only_locks(wrapper: FunctionType) -> bool:
    """Whether it has the very instructions of `_locking`, around a plain `run`. flash-linear-attention's has."""
    theirs, model = wrapper.__code__, _locking(wrapper).__code__
    if (theirs.co_code, theirs.co_consts) != (model.co_code, model.co_consts) or not wrapper.__closure__:
        return False
    inner = wrapper.__closure__[0].cell_contents
    return type(inner) is FunctionType and _is_plain(inner)


def _locking(run: Callable[..., object]) -> Callable[..., object]:
    def locked(self: object, *args: object, **kwargs: object) -> object:
        with _SOME_LOCK:
            return run(self, *args, **kwargs)

    return locked
