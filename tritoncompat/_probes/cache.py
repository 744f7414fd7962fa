"""Answers kept in memory and on disk. A corrupt, read-only or full cache costs only time."""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from tritoncompat._host import digests, install
from tritoncompat._model import settings
from tritoncompat._model.locks import ForkSafeLock
from tritoncompat._probes import trimming
from tritoncompat._process.child import PACKAGE
from tritoncompat._triton import knobs

_log = logging.getLogger("tritoncompat")
_MEMORY_ENTRIES = 4096
_memory: dict[str, Any] = {}
_lock = ForkSafeLock()
_busy: dict[str, threading.Lock] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_busy.clear)


def directory() -> str:
    chosen = settings.cache_directory()
    if chosen:
        return os.path.abspath(os.path.expanduser(chosen))
    triton = os.path.abspath(knobs.cache_directory())
    # ~/.triton/cache has the sibling ~/.triton/tritoncompat. The parent of any other folder may not be the user's.
    return os.path.join(os.path.dirname(triton) if ".triton" in triton.split(os.sep)[-2:-1] else triton, "tritoncompat")


def key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def build_key() -> str:
    """Stands for everything outside a question that can change its answer: Triton, its settings and this library."""
    path = str(install.locate().path)
    return key(
        digests.of_package(path), install.outside_tools(path), digests.of_package(PACKAGE), sys.version, knobs.state()
    )


def get(name: str, *, memory: bool = True) -> Any:
    """The value stored under a key, or None."""
    if (value := _memory.get(name)) is not None:
        return value
    try:
        with open(path_of(name), encoding="utf-8") as file:
            checksum, value = json.load(file)
    except (OSError, ValueError, TypeError, RecursionError):
        return None
    if checksum != key(name, value):
        return None
    with contextlib.suppress(OSError):
        os.utime(path_of(name))  # trimming goes by the last use
    if memory:
        put(name, value, disk=False)
    return value


def put(name: str, value: Any, *, memory: bool = True, disk: bool = True) -> None:
    if memory:
        with _lock:
            _memory[name] = value
            if len(_memory) > _MEMORY_ENTRIES:
                del _memory[next(iter(_memory))]
    if not disk:
        return
    path = path_of(name)
    temporary = f"{path}.{os.urandom(6).hex()}"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(temporary, "w", encoding="utf-8") as file:
            json.dump([key(name, value), value], file)
        os.replace(temporary, path)
        trimming.note_entry(directory(), os.path.getsize(path))
    except OSError as error:
        _log.debug("Not cached on disk: %s", error)
        with contextlib.suppress(OSError):
            os.unlink(temporary)


@contextlib.contextmanager
def turn(name: str, patience: float) -> Iterator[None]:
    """Wait for other threads and processes that work on `name`, so that 16 ranks probe once.

    Nothing depends on it: after `patience` seconds, or where files cannot be locked, the work is done twice.
    """
    with _busy.setdefault(name, threading.Lock()), contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, ImportError):
            import fcntl

            os.makedirs(os.path.dirname(path_of(name)), exist_ok=True)
            file = stack.enter_context(open(path_of(name) + ".lock", "a"))
            deadline = time.monotonic() + patience
            while time.monotonic() < deadline:
                try:
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # unlike flock, a fork does not inherit it
                    break
                except (BlockingIOError, PermissionError):
                    time.sleep(0.02)
        yield


def path_of(name: str) -> str:
    return os.path.join(directory(), name[:2], f"{name[2:]}.json")
