"""Files in Triton's cache by which the processes that share it divide its compiles."""

from __future__ import annotations

import contextlib
import os
import time

from tritoncompat._model import settings
from tritoncompat._model.locks import FileLock
from tritoncompat._probes import cache, trimming

_PATIENCE_SECONDS = 30.0


def patience() -> float:
    """Return the seconds for which a process waits on another's work, before it starts the same."""
    return min(_PATIENCE_SECONDS, settings.compile_timeout() or _PATIENCE_SECONDS)


class Claim:
    """The right to do one compile. It ends with its holder.

    Against a holder that hangs, those who wait move on to a new lock each time that their patience runs out.
    """

    def __init__(self, name: str) -> None:
        self._path = _path(name)
        self._lock: FileLock | None = None
        self._refused_at: float | None = None

    @property
    def was_refused(self) -> bool:
        return self._refused_at is not None

    @property
    def is_overdue(self) -> bool:
        return self._round > 0

    def take(self) -> bool:
        """Return whether this process may do the compile now."""
        if os.path.exists(f"{self._path}.failed"):
            return True
        self._lock = FileLock(f"{self._path}.{self._round}")
        if self._lock.claim():
            return True
        self._refused_at = self._refused_at or time.monotonic()
        return False

    def release(self) -> None:
        if self._lock is not None:
            self._lock.release()

    def mark_failed(self) -> None:
        """Let all others compile it at once. Each needs the error, and in turn they would wait for one another."""
        with contextlib.suppress(OSError), open(f"{self._path}.failed", "w"):
            pass

    @property
    def _round(self) -> int:
        return 0 if self._refused_at is None else int((time.monotonic() - self._refused_at) / patience())


def is_first_with(family: str, key: str, code: str) -> bool:
    """Say whether the request with this key is the first of its family, in any process, to arrive at this code."""
    path = _path(cache.key(family, code))
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with contextlib.suppress(FileExistsError), open(path, "x") as file:
            file.write(key)
        with open(path) as file:
            return file.read() == key
    except OSError:
        return True


def _path(name: str) -> str:
    return os.path.join(trimming.shared_folder("claims"), name)
