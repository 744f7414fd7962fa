"""Locks between threads and between processes. A fork inherits none of them."""

from __future__ import annotations

import contextlib
import errno
import logging
import math
import os
import sys
import threading
import time
from typing import IO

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


# A record lock belongs to the whole process, and ends when any thread closes the file. So only the lock that is
# registered here for a path may open it.
_holders: dict[str, FileLock] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_holders.clear)


class FileLock:
    """A lock on a file that keeps out other threads and processes, and ends with its process however that ends.

    It holds on NFS because it is a record lock, and because the file is never removed.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._file: IO[bytes] | None = None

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
        if self._file is not None:
            with contextlib.suppress(OSError):
                self._file.close()  # which ends the lock
            self._file = None
        if _holders.get(self.path) is self:
            del _holders[self.path]

    def _try(self) -> bool:
        if _holders.setdefault(self.path, self) is not self:
            return False
        is_taken = False
        try:
            if self._file is None:
                os.makedirs(os.path.dirname(self.path) or ".", exist_ok=True)
                self._file = open(self.path, "ab")  # noqa: SIM115  # it stays open while the lock is held
            is_taken = _lock_without_waiting(self._file.fileno())
        finally:
            if not is_taken:
                self.release()
        return is_taken


def _lock_without_waiting(descriptor: int) -> bool:
    """Take a record lock on a file, and return False if another process has it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):  # systems differ in which of the two they give
        return False
    except (OSError, ImportError) as error:
        raise OSError(errno.ENOLCK, f"files cannot be locked here: {error}") from error
    return True
