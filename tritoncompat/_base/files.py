"""Write, lock and digest files that other processes, and other machines, may use at the same time."""

from __future__ import annotations

import contextlib
import errno
import functools
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from tritoncompat._base.locks import FileLock
from tritoncompat.errors import InputError

T = TypeVar("T")

IO_ATTEMPTS = 3
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
_ABANDONED_SECONDS = 10.0

# Triton's own key reads 500 MB. Of a file over this size we read both ends, which in a program or a library hold its
# build's ID and its table of sections, and samples in between.
_READ_WHOLE = 2**20
_END_BYTES = 2**16
_SAMPLE_BYTES = 2**12
_SAMPLES = 32


def check_writable(path: str, other_cure: str = "") -> None:
    """Raise unless the file can be made or replaced. One without write permission is kept, also from root."""
    cure = f"Make it writable, or name another file. {other_cure}".strip()
    existing = os.path.realpath(path)  # the file, or else the nearest folder above it
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    if os.path.isfile(existing) and not os.stat(existing).st_mode & 0o222:
        raise InputError(f"{path} is read-only. {cure}")
    folder = os.path.dirname(existing) if os.path.exists(path) else existing
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK) and os.access(existing, os.W_OK)):
        raise InputError(f"Cannot write {path}: it or its folder {folder} is not writable. {cure}")


@contextlib.contextmanager
def locked(path: str) -> Iterator[None]:
    """Keep out other writers of a file, through an empty hidden file beside it."""
    lock = FileLock(_beside(path, "lock"))
    with contextlib.ExitStack() as held:
        try:
            lock.acquire()
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            held.enter_context(_locked_by_folder(_beside(path, "busy")))
        held.callback(lock.release)
        with contextlib.suppress(OSError):  # for whoever else may write in the folder
            os.chmod(lock.path, os.stat(os.path.dirname(lock.path) or ".").st_mode & 0o666 | 0o644)
        yield


@contextlib.contextmanager
def _locked_by_folder(folder: str) -> Iterator[None]:
    """Where files cannot be locked, take turns by making a folder. One that stays for long is a killed writer's."""
    holder = None  # the time at which the folder was made tells one holder from the next
    since = time.monotonic()
    while True:
        try:
            os.mkdir(folder)
            break
        except FileExistsError:
            with contextlib.suppress(FileNotFoundError):
                made = os.stat(folder).st_mtime_ns
                if holder != made:
                    holder = made
                    since = time.monotonic()
                elif time.monotonic() - since > _ABANDONED_SECONDS:
                    os.rmdir(folder)
            time.sleep(0.01)
    try:
        yield
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(folder)


def replace(path: str, content: str | bytes, *, is_durable: bool = True) -> None:
    """Give the file its new content all at once, so that a kill leaves the old.

    A durable file also outlasts a crash of the machine, and its writers must be `locked`.
    """
    temporary = _beside(path, "new") if is_durable else f"{path}.{os.urandom(6).hex()}"
    try:
        with open(temporary, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if is_durable:
                file.flush()
                os.fsync(file.fileno())
        with contextlib.suppress(OSError, AttributeError):  # only root may give a file away
            os.chown(temporary, os.stat(path).st_uid, os.stat(path).st_gid)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, temporary)
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)


def retrying(action: Callable[[], T], on_error: Callable[[], None] = lambda: None) -> T:
    """Return the result of `action`, trying again after an I/O error. On a network file system most of those pass."""
    for attempt in range(1, IO_ATTEMPTS):
        try:
            return action()
        except OSError:
            on_error()
            time.sleep(0.05 * attempt)
    return action()


@functools.cache
def package_digest(path: str) -> str:
    """Return a digest of a folder, or of the archive that it lies in. A process reads each only once."""
    archive = path
    while not os.path.exists(archive) and archive != os.path.dirname(archive):
        archive = os.path.dirname(archive)
    digest = hashlib.sha256(file_digest(archive).encode())
    for folder, folders, files in os.walk(path, followlinks=True):
        folders[:] = sorted(name for name in folders if name not in ("__pycache__", "include"))
        for file in (os.path.join(folder, name) for name in sorted(files)):
            digest.update(os.fsencode(f"{file.removeprefix(path)} {file_digest(file)}\n"))
    return digest.hexdigest()


def file_digest(path: str) -> str:
    """Return a digest of a file's contents, so that it survives a move. Return "" if there is no such file."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return ""
        return _digest_of_contents(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except (OSError, ValueError):
        return ""


@functools.lru_cache(64)
def _digest_of_contents(path: str, size: int, *times: int) -> str:
    """Read a file and digest it. `times` only make the cache of this function miss when the file changes."""
    digest = hashlib.sha256(str(size).encode())
    with open(path, "rb", buffering=0) as file:
        if size <= _READ_WHOLE:
            digest.update(file.readall())
        else:
            between = [(size * number // _SAMPLES, _SAMPLE_BYTES) for number in range(1, _SAMPLES)]
            for start, length in ((0, _END_BYTES), *between, (size - _END_BYTES, _END_BYTES)):
                file.seek(start)
                digest.update(file.read(length))
    return digest.hexdigest()


def _beside(path: str, suffix: str) -> str:
    """Return the path of a hidden file that belongs to this one."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}.{suffix}")
