"""A view of the file system in which the files that existed before a dry run can change, while the real ones do not.

Such a file is given a slot in the run's folder when it is first changed, and from then on its path leads there. A slot
that holds nothing stands for a file that was removed. The run's processes share the slots.
"""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import os
import shutil
import stat
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, _BTIME_OFFSET = -100, 0x100, 0x800, 80
_statx = getattr(ctypes.CDLL(None), "statx", None)


def birth(path: str) -> int:
    """Return the nanosecond at which a file was made, or its oldest time where the file system does not keep that."""
    buffer = ctypes.create_string_buffer(256)
    is_read = _statx and not _statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, buffer)
    if is_read and struct.unpack_from("I", buffer)[0] & _STATX_BTIME:
        seconds, nanoseconds = struct.unpack_from("qI", buffer, _BTIME_OFFSET)
        return int(seconds * 10**9 + nanoseconds)
    status = os.lstat(path)
    return min(status.st_mtime_ns, status.st_ctime_ns)


class Overlay:
    """Protects what was made up to `since`, except under the folders that `exempt` gives. `note` gets each path.

    Its methods must be called while it is `suspended`, so that they see the real files.
    """

    def __init__(
        self, folder: str, since: int, exempt: Callable[[], Sequence[str]], note: Callable[[str], None]
    ) -> None:
        self._folder, self._since, self._exempt, self.note = folder, since, exempt, note
        self._thread = threading.local()

    @property
    def is_suspended(self) -> bool:
        return bool(vars(self._thread).get("is_suspended"))

    @contextlib.contextmanager
    def suspended(self, is_suspended: bool = True) -> Iterator[None]:
        before, self._thread.is_suspended = self.is_suspended, is_suspended
        try:
            yield
        finally:
            self._thread.is_suspended = before

    def holds(self, place: str) -> bool:
        return place.startswith(self._folder + os.sep)

    @property
    def is_empty(self) -> bool:
        return not os.access(self._folder, os.F_OK)

    def locate(self, path: str, *, follows: bool = True) -> str:
        """Return where the content of a path is now."""
        folder, name = os.path.split(path.rstrip(os.sep) or os.sep)
        is_plain = not follows and name not in ("", ".", "..")
        full = PurePath(os.path.realpath(folder), name) if is_plain else PurePath(os.path.realpath(path))
        for part in () if self.is_empty else reversed([full, *full.parents]):  # a slot hides all that was below it
            if os.path.isdir(os.path.dirname(slot := self._slot(str(part)))):
                return str(PurePath(slot, full.relative_to(part)))
        return str(full)

    def is_protected(self, place: str) -> bool:
        try:
            kind = stat.S_IFMT(os.lstat(place).st_mode)
            is_old = kind in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) and birth(place) <= self._since
        except OSError:
            return False
        return is_old and "/__pycache__/" not in place and not place.startswith(("/proc/", "/sys/", *self._exempt()))

    def for_writing(self, path: str, *, keeps_content: bool) -> str:
        """Return a place at which the path may be changed."""
        place = self.locate(path)
        if not self.is_protected(place) or os.path.isdir(place):
            return place
        slot = self.hide(place)
        if keeps_content and not os.path.lexists(slot):
            copy(place, slot)
        else:
            os.close(os.open(slot, os.O_CREAT | os.O_WRONLY, 0o666))
        return slot

    def hide(self, place: str) -> str:
        """Give a protected path its slot, and return that."""
        os.makedirs(os.path.dirname(self._slot(place)), exist_ok=True)
        self.note(place)
        return self._slot(place)

    def _slot(self, place: str) -> str:
        return os.path.join(self._folder, hashlib.sha256(os.fsencode(place)).hexdigest(), os.path.basename(place))


def copy(source: str, destination: str) -> None:
    if os.path.isdir(source) and not os.path.islink(source):
        shutil.copytree(source, destination, symlinks=True, copy_function=shutil.copy, dirs_exist_ok=True)
    else:
        shutil.copy(source, destination, follow_symlinks=False)
