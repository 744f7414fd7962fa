"""The state that Triton keeps on a tuner and that we keep apart: that of each call, and the winners of each GPU.

On the tuner itself, threads would disturb each other's arguments, and one kind of GPU would get another's winner.
"""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from tritoncompat._base.locks import ForkSafeLock
from tritoncompat._triton import driver
from tritoncompat._triton.protocols import Arguments, ConfigLike, TunerLike
from tritoncompat._triton.tuner import stock
from tritoncompat._triton.tuner.stock import Key

if TYPE_CHECKING:
    from tritoncompat._autotune.single import Choice
    from tritoncompat._autotune.tune import NewKey

Table = MutableMapping[Key, ConfigLike]
"""The winner of each key, as in `Autotuner.cache`."""


class Run:
    """One call of a tuner. Every launch makes one, so it has no constructor, and its defaults are in the class."""

    tuner: TunerLike
    args: Sequence[object]
    kwargs: Arguments
    nargs: Arguments | None = None
    """The positional arguments by name, which Triton's `run` assigns to the tuner."""
    table: Table | None = None
    """The winners, if this call may tune a new key."""
    choice: Choice | None = None
    """What Triton's `run` is shown in place of the tuner's only config."""
    is_retune = False
    """Whether the key has had a winner, which does not launch with these arguments."""
    new_key: NewKey | None = None
    cleanup: contextlib.ExitStack | None = None

    def hold(self, context: contextlib.AbstractContextManager[object]) -> None:
        """Enter a context until the call ends."""
        if self.cleanup is None:
            self.cleanup = contextlib.ExitStack()
        self.cleanup.enter_context(context)


current: ContextVar[Run | None] = ContextVar("tritoncompat_run", default=None)
"""The innermost call of a tuner in this thread."""


@contextlib.contextmanager
def inside(tuner: TunerLike, nargs: Arguments | None = None) -> Iterator[None]:
    """Mark the launches of the block as the tuner's own, for a call that does not come through its `run`."""
    run = Run()
    run.tuner = tuner
    run.args = ()
    run.kwargs = {}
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


class Tables:
    """A tuner's table of winners for each kind of GPU. Its own table, `first`, goes to the first kind that launches."""

    def __init__(self, first: Table, *, is_interpreted: bool) -> None:
        self.first = first
        self.by_kind: dict[str, Table] = {}
        self._is_interpreted = is_interpreted
        # The table that was used last, and a function that says whether the kind of GPU is still the same.
        self._last: tuple[Table, Callable[[], bool]] | None = None

    def __getstate__(self) -> Arguments:
        return {**vars(self), "_last": None}

    def for_launch(self) -> Table:
        """Return the table of the GPU that a launch from this thread goes to."""
        if self._last is not None:
            table, is_same_gpu = self._last
            if is_same_gpu():
                return table
        if self._is_interpreted:
            return self.first
        stock.start_up()
        is_same_gpu = driver.watch()
        table = self.by_kind.setdefault(driver.current_kind(), {} if self.by_kind else self.first)
        self._last = (table, is_same_gpu)
        return table


class Bucket(MutableMapping[Key, ConfigLike]):
    """Shows Triton's `run`, which does not round its key, the entry of the rounded key under any key it asks for."""

    def __init__(self, table: Table, rounded_key: Key) -> None:
        self._table = table
        self._key = rounded_key

    def __getitem__(self, key: Key) -> ConfigLike:
        return self._table[self._key]

    def __setitem__(self, key: Key, config: ConfigLike) -> None:
        self._table[self._key] = config

    def __delitem__(self, key: Key) -> None:
        del self._table[self._key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)


# The locks are kept apart from the tuners, which programs copy and pickle. They go by identity, since a library's
# subclass may define equality, and each lives only while it is in use.
_locks: weakref.WeakValueDictionary[int, threading.RLock] = weakref.WeakValueDictionary()
_making_a_lock = ForkSafeLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)  # the threads that held them are gone


def tuning_lock(tuner: TunerLike) -> contextlib.AbstractContextManager[object]:
    """Return the lock that lets one thread at a time tune this kernel."""
    with _making_a_lock:
        return _locks.setdefault(id(tuner), threading.RLock())
