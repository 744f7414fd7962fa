"""Keep the cache, and the files in which processes meet, under a size limit. The oldest go first."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import time

from tritoncompat._model import settings
from tritoncompat._triton import knobs

_BLOCK = 4096  # the least that a file takes on a disk
_ENTRY = re.compile(r"[0-9a-f]{62}\.json(\.\w+)?")
_TALLY = "written"
_SHARE_OF_SHARED_FOLDERS = 16
# A claim or a job's store that has been left alone for this long has served its purpose.
_OUTDATED_SECONDS = 7 * 24 * 3600
_IN_USE_SECONDS = 600


def note_entry(folder: str, size: int) -> None:
    """All processes add to one tally, of a byte for each block, so that the folder is seldom listed."""
    limit, path = settings.cache_size(), os.path.join(folder, _TALLY)
    with open(path, "ab", buffering=0) as tally:
        is_first = tally.tell() == 0
        tally.write(bytes(_blocks(size)))
        if is_first or tally.tell() * _BLOCK > limit // 8:
            tally.truncate(1)
            _trim(folder, limit - limit // 8)


def _trim(folder: str, most: int) -> None:
    """The folder may hold files that are not ours."""
    entries = []
    for shard in (os.path.join(folder, name) for name in os.listdir(folder) if re.fullmatch("[0-9a-f]{2}", name)):
        with contextlib.suppress(OSError), os.scandir(shard) as files:  # another process trims too
            entries += [
                (each.stat().st_mtime_ns, each.stat().st_size, each.path)
                for each in files
                if _ENTRY.fullmatch(each.name)
            ]
    kept = 0
    for _, size, path in sorted(entries, reverse=True):
        kept += _blocks(size) * _BLOCK
        if kept > most:
            with contextlib.suppress(OSError):
                os.unlink(path)


def shared_folder(name: str) -> str:
    """Return a folder in Triton's cache in which processes meet. Each process trims it once."""
    folder = os.path.join(knobs.cache_directory(), "tritoncompat", name)
    _trim_shared(folder)
    return folder


@functools.cache
def _trim_shared(folder: str) -> None:
    """Removing a file that is still in use costs only work that is done twice."""
    entries = []
    with contextlib.suppress(OSError), os.scandir(folder) as found:
        for each in found:
            with contextlib.suppress(OSError):  # another process trims too
                entries.append((time.time() - each.stat().st_mtime, each.path))
    most = settings.cache_size() // _SHARE_OF_SHARED_FOLDERS // _BLOCK
    for number, (age, path) in enumerate(sorted(entries)):
        if age > _OUTDATED_SECONDS or (number >= most and age > _IN_USE_SECONDS):
            with contextlib.suppress(OSError):
                (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)


def _blocks(size: int) -> int:
    return size // _BLOCK + 1
