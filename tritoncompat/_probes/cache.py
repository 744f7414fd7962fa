"""Answers kept in memory and on disk. A corrupt, read-only or full cache costs only time."""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
import os
import sys
from collections.abc import Iterator
from typing import Any

from tritoncompat._host import digests, install
from tritoncompat._model import files, settings
from tritoncompat._model.locks import FileLock, ForkSafeLock
from tritoncompat._probes import trimming
from tritoncompat._process.child import PACKAGE
from tritoncompat._triton import knobs

_log = logging.getLogger("tritoncompat")
_MEMORY_ENTRIES = 4096
_memory: dict[str, Any] = {}
_lock = ForkSafeLock()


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
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        files.replace(path, json.dumps([key(name, value), value]), is_durable=False)
        trimming.note_entry(directory(), os.path.getsize(path))
    except OSError as error:
        _log.debug("Not cached on disk: %s", error)


@contextlib.contextmanager
def claimed(name: str, timeout: float) -> Iterator[None]:
    """Wait for other threads and processes that work on `name`, so that 16 ranks probe once.

    Nothing depends on it: after `timeout` seconds, or where files cannot be locked, the work is done twice.
    """
    lock = FileLock(path_of(name) + ".lock")
    lock.claim(timeout)
    try:
        yield
    finally:
        lock.release()


def path_of(name: str) -> str:
    return os.path.join(directory(), name[:2], f"{name[2:]}.json")
