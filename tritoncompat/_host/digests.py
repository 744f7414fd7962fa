"""Digests of files by their contents, so that a key survives a move or an image layer."""

from __future__ import annotations

import functools
import hashlib
import os
import stat

# Triton's own key reads 500 MB. Of a file over this size we read both ends, which in a program or a library hold its
# build's ID and its table of sections, and samples in between.
_READ_WHOLE = 2**20
_END, _SAMPLE, _SAMPLES = 2**16, 2**12, 32


@functools.cache
def of_package(path: str) -> str:
    """Of a folder, or of the archive that it lies in. It is read once in a process."""
    archive = path
    while not os.path.exists(archive) and archive != os.path.dirname(archive):
        archive = os.path.dirname(archive)
    digest = hashlib.sha256(of_file(archive).encode())
    for folder, folders, files in os.walk(path, followlinks=True):
        folders[:] = sorted(name for name in folders if name not in ("__pycache__", "include"))
        for file in (os.path.join(folder, name) for name in sorted(files)):
            digest.update(os.fsencode(f"{file.removeprefix(path)} {of_file(file)}\n"))
    return digest.hexdigest()


def of_file(path: str) -> str:
    """Empty if there is no such file."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return ""
        return _of_version(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except (OSError, ValueError):
        return ""


@functools.lru_cache(64)
def _of_version(path: str, size: int, *times: int) -> str:
    digest = hashlib.sha256(str(size).encode())
    with open(path, "rb", buffering=0) as file:
        if size <= _READ_WHOLE:
            digest.update(file.readall())
        else:
            between = [(size * number // _SAMPLES, _SAMPLE) for number in range(1, _SAMPLES)]
            for start, length in ((0, _END), *between, (size - _END, _END)):
                file.seek(start)
                digest.update(file.read(length))
    return digest.hexdigest()
