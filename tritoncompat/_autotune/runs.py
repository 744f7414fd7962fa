"""The state of one call of a tuner. Triton keeps it on the tuner itself, where threads would disturb each other."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from tritoncompat._autotune.tables import Table
from tritoncompat._autotune.tune import NewKey
from tritoncompat._base.locks import ForkSafeLock
from tritoncompat._triton.protocols import Arguments, ConfigLike


class Run:
    """One call of a tuner. Every launch makes one, so all but its arguments have their defaults in the class."""

    nargs: Arguments | None = None
    table: Table | None = None
    """The winners, where this call may tune a new key."""
    configs: Sequence[ConfigLike] | None = None
    """The list that Triton's `run` is shown in place of the tuner's."""
    is_retune = False
    new_key: NewKey | None = None
    cleanup: contextlib.ExitStack | None = None

    def __init__(self, tuner: Any, args: Sequence[Any], kwargs: Arguments) -> None:
        self.tuner, self.args, self.kwargs = tuner, args, kwargs

    def hold(self, context: contextlib.AbstractContextManager[object]) -> None:
        """Enter a context until the call ends."""
        self.cleanup = self.cleanup or contextlib.ExitStack()
        self.cleanup.enter_context(context)


current: ContextVar[Run | None] = ContextVar("tritoncompat_run", default=None)


@contextlib.contextmanager
def inside(tuner: Any, nargs: Arguments | None = None) -> Iterator[None]:
    """Mark the launches of the block as the tuner's own, for a call that does not come through its `run`."""
    run = Run(tuner, (), {})
    run.nargs = nargs
    token = current.set(run)
    try:
        yield
    finally:
        current.reset(token)


def is_under_tuner(function: object) -> bool:
    """Say whether it is a tuner that launches this jitted function now."""
    run = current.get()
    return run is not None and run.tuner.base_fn is getattr(function, "fn", None)


# The locks are kept apart from the tuners, which programs copy and pickle. They go by identity, since a library's
# subclass may define equality, and each lives only while it is in use.
_locks: weakref.WeakValueDictionary[int, threading.RLock] = weakref.WeakValueDictionary()
_making_a_lock = ForkSafeLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)  # the threads that held them are gone


def tuning_lock(tuner: object) -> contextlib.AbstractContextManager[object]:
    """Return the lock that lets one thread at a time tune this kernel."""
    with _making_a_lock:
        return _locks.setdefault(id(tuner), threading.RLock())
