"""Triton keeps a launch's arguments on the tuner, so threads take turns to tune.

The locks are kept apart from the tuners, which programs copy and pickle.
"""

from __future__ import annotations

import contextlib
import os
import threading
import weakref

_locks: weakref.WeakKeyDictionary[object, threading.RLock] = weakref.WeakKeyDictionary()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)  # the threads that held them are gone


def turn(tuner: object) -> contextlib.AbstractContextManager[object]:
    return _locks.get(tuner) or _locks.setdefault(tuner, threading.RLock())
