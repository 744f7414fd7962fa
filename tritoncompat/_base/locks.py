"""Locks between threads and between processes. A fork inherits none of them."""

from __future__ import annotations

import contextlib
import errno
import logging
import math
import os
import threading
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fasteners import InterProcessLock

_log = logging.getLogger("tritoncompat")
_POLL_SECONDS = 0.005


class ForkSafeLock:
    """A re-entrant lock that is free in a fork, where the thread that held it may be gone. It is never collected."""

    def __init__(self) -> None:
        self._renew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self._lock = threading.RLock()
        self._depth = 0

    def __enter__(self) -> None:
        self._lock.acquire()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        if self._depth:  # none in a fork that was made inside the block
            self._depth -= 1
            self._lock.release()


# A record lock belongs to its process, so this keeps the other threads from opening the file.
_holders: dict[str, FileLock] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_holders.clear)


class FileLock:
    """A lock on a file that keeps out other threads and processes, and ends with its process however that ends.

    It holds on NFS because it is a record lock, and because the file is never removed.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._lock: InterProcessLock | None = None

    def acquire(self, timeout: float = math.inf) -> bool:
        """Return whether the lock was taken in time. Raise `OSError` where files cannot be locked."""
        deadline = time.monotonic() + timeout
        while not self._try():
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def claim(self, timeout: float = 0) -> bool:
        """Acquire a lock that only saves work. Where files cannot be locked, everybody gets it."""
        try:
            return self.acquire(timeout)
        except OSError as error:
            _log.debug("Work is not shared with other processes: %s", error)
            return True

    def release(self) -> None:
        """Release the lock if it is held."""
        lock, self._lock = self._lock, None
        if lock is not None and lock.lockfile is not None:
            with contextlib.suppress(OSError):
                lock.lockfile.close()
        if _holders.get(self.path) is self:
            del _holders[self.path]

    def _try(self) -> bool:
        if _holders.setdefault(self.path, self) is not self:
            return False
        is_taken = False
        try:
            from fasteners import InterProcessLock

            self._lock = self._lock or InterProcessLock(self.path)
            is_taken = bool(self._lock.acquired or self._lock.acquire(blocking=False))
        except (threading.ThreadError, ImportError) as error:  # `run` also reaches Pythons that lack the package
            raise OSError(errno.ENOLCK, str(error)) from error
        finally:
            if not is_taken:
                self.release()
        return is_taken
