"""This package's own cache of answers and figures, in memory and on disk.

It stays under a size limit, and what was used longest ago goes first. A corrupt, read-only or full cache costs only
time.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import logging
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from typing import Any

from tritoncompat._base import files, settings
from tritoncompat._base.locks import FileLock, ForkSafeLock
from tritoncompat._base.processes.child import PACKAGE
from tritoncompat._triton import install, knobs

_BLOCK = 4096  # the least that a file takes on a disk
_ENTRY = re.compile(r"[0-9a-f]{62}\.json(\.\w+)?")
_TALLY = "written"
_SHARE_OF_SHARED_FOLDERS = 16
# A claim or a job's store that has been left alone for this long has served its purpose.
_OUTDATED_SECONDS = 7 * 24 * 3600
_IN_USE_SECONDS = 600
_MEMORY_ENTRIES = 4096

_log = logging.getLogger("tritoncompat")
_memory: dict[str, object] = {}
_lock = ForkSafeLock()


def directory() -> str:
    """Return the folder of the cache on disk."""
    chosen = settings.cache_directory()
    if chosen:
        return os.path.abspath(os.path.expanduser(chosen))
    triton = os.path.abspath(knobs.cache_directory())
    # ~/.triton/cache has the sibling ~/.triton/tritoncompat. The parent of any other folder may not be the user's.
    parent = os.path.dirname(triton)
    return os.path.join(parent if os.path.basename(parent) == ".triton" else triton, "tritoncompat")


def key(*parts: object) -> str:
    """Return a digest of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def build_key() -> str:
    """Return a key of all outside a question that can change its answer: Triton, its settings and this library."""
    path = str(install.locate().path)
    return key(
        files.package_digest(path),
        install.outside_tools(path),
        files.package_digest(PACKAGE),
        sys.version,
        knobs.state(),
    )


def get(name: str, *, memory: bool = True) -> Any:
    """Return the value stored under a key, or None. With `memory`, one that is read from disk is kept in memory."""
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


def put(name: str, value: object, *, memory: bool = True, disk: bool = True) -> None:
    """Store a value that JSON can hold."""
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
        note_entry(directory(), os.path.getsize(path))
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


def shared_folder(name: str) -> str:
    """Return a folder in Triton's cache in which processes meet. Each process trims it once."""
    folder = os.path.join(knobs.cache_directory(), "tritoncompat", name)
    _trim_shared(folder)
    return folder


def note_entry(folder: str, size: int) -> None:
    """Count a new file of this size, and trim the cache whenever an eighth of its limit has been written.

    All processes append to one tally, a byte for each block, so that the folder is seldom listed.
    """
    limit = settings.cache_size()
    with open(os.path.join(folder, _TALLY), "ab", buffering=0) as tally:
        is_first = tally.tell() == 0
        tally.write(bytes(_blocks(size)))
        if is_first or tally.tell() * _BLOCK > limit // 8:
            tally.truncate(1)
            _trim(folder, limit - limit // 8)


def _trim(folder: str, most: int) -> None:
    """Remove the oldest entries until the rest take at most this many bytes. Files that are not ours are left."""
    entries = []
    for shard in (os.path.join(folder, name) for name in os.listdir(folder) if re.fullmatch("[0-9a-f]{2}", name)):
        with contextlib.suppress(OSError), os.scandir(shard) as found:  # another process trims too
            entries += [
                (each.stat().st_mtime_ns, each.stat().st_size, each.path)
                for each in found
                if _ENTRY.fullmatch(each.name)
            ]
    kept = 0
    for _, size, path in sorted(entries, reverse=True):
        kept += _blocks(size) * _BLOCK
        if kept > most:
            with contextlib.suppress(OSError):
                os.unlink(path)


@functools.cache
def _trim_shared(folder: str) -> None:
    """Remove what is outdated, or too much. Removing a file that is still in use only has some work done twice."""
    entries = []
    with contextlib.suppress(OSError), os.scandir(folder) as found:
        for each in found:
            with contextlib.suppress(OSError):  # another process trims too
                entries.append((time.time() - each.stat().st_mtime, each.path))
    most = settings.cache_size() // _SHARE_OF_SHARED_FOLDERS // _BLOCK
    for number, (age, path) in enumerate(sorted(entries)):
        if age > _OUTDATED_SECONDS or (number >= most and age > _IN_USE_SECONDS):
            with contextlib.suppress(OSError):
                if os.path.isdir(path):
                    shutil.rmtree(path)
                else:
                    os.unlink(path)


def _blocks(size: int) -> int:
    return size // _BLOCK + 1
