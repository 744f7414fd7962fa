"""Keep a child for a while after its last call, since a program tends to ask several questions as it starts."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from tritoncompat._base.locks import ForkSafeLock
from tritoncompat._base.processes.child import Child

_KEPT_SECONDS = 15.0


@dataclass(frozen=True)
class _Spare:
    child: Child
    purpose: object
    timer: threading.Timer


_lock = ForkSafeLock()
_spares: list[_Spare] = []  # at most one
_inherited: list[_Spare] = []  # in a fork, the spare that belongs to its parent


@contextlib.contextmanager
def borrowed(new: Child, purpose: object) -> Iterator[Child]:
    """Yield the spare child if it was started as `new` would be, for an equal purpose. Otherwise yield `new`."""
    purpose = (purpose, new.setting)
    with _lock:
        spare = _spares.pop() if _spares and _spares[0].purpose == purpose else None
    if spare is not None:
        spare.timer.cancel()
    child = spare.child if spare is not None and spare.child.is_alive else new
    try:
        yield child
    except BaseException:  # it may be in the middle of a call
        child.stop()
        raise
    _keep(child, purpose)


def _keep(child: Child, purpose: object) -> None:
    timer = threading.Timer(_KEPT_SECONDS, _dismiss, [child])
    timer.daemon = True
    with _lock:
        _dismiss()
        _spares.append(_Spare(child, purpose, timer))
        try:
            timer.start()
        except RuntimeError:
            _dismiss()


@atexit.register
def _dismiss(only: Child | None = None) -> None:
    """Stop the spare child, or with `only` stop it just if it is that one."""
    with _lock:
        if _spares and only in (None, _spares[0].child):
            spare = _spares.pop()
            spare.timer.cancel()
            spare.child.stop()


def _leave_to_parent() -> None:
    _inherited.extend(_spares)  # dropping it would warn of a process that still runs
    _spares.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
