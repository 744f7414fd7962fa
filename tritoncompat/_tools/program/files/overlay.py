"""A view of the file system that a program may change while the real files stay as they are.

As in the kernel's overlay file system, whatever is written lies in a second tree under the same path, and a marker
hides an original that was removed. Both are on disk, so all processes of a run share them.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import io
import os
import posix
import re
import stat
import types
from collections.abc import Mapping
from dataclasses import dataclass

system = types.SimpleNamespace(**vars(posix), open_file=io.open, FileIO=io.FileIO)
"""The system's own functions, from before `hooks` replaces them."""

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

# The overlay's two folders.
COPIES = "files"
MARKERS = "removed"

PARTIAL = ".tritoncompat-partial-"
"""Starts the name of a copy that is still being made."""

_KERNELS_OWN = ("/proc", "/sys")  # Their links lead to open files and not to paths, so only the kernel can follow them.
_MOST_LINKS = 40
_CHUNK_BYTES = 2**20


@dataclass(slots=True)
class Entry:
    """What a path leads to. `path` is absolute and has no links, and `place` is where its content lies on disk.

    `kind` is the type of file, as in `stat`, or 0 if there is none. An entry that `is_real` is changed in place. A
    folder may have both a copy and an original, and then holds the entries of both.
    """

    path: str
    place: str
    kind: int
    has_copy: bool
    has_original: bool
    is_real: bool

    @property
    def is_folder(self) -> bool:
        return self.kind == stat.S_IFDIR


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Overlay:
    """The view whose changes lie in `folder`.

    `real` has the folders that stay real, each with a pattern for the names in it that do.
    """

    def __init__(self, folder: str, real: Mapping[str, str]) -> None:
        self.folder = folder
        self._copies = f"{folder}/{COPIES}"
        self._markers = f"{folder}/{MARKERS}"
        self._real = {path.rstrip("/"): re.compile(names, re.DOTALL) for path, names in real.items()}
        self._root = Entry("", "/", stat.S_IFDIR, has_copy=True, has_original=True, is_real=False)
        self._known_folders: set[str] = set()  # originals, which saves most of the system calls of a look-up

    # Looking

    def find(self, path: str, *, follow: bool = True) -> Entry:
        """Resolve a path as the kernel would. Only its last part may be missing."""
        if not path:
            raise failure(errno.ENOENT)
        trail = [self._root]
        pending = _parts_backwards(path if path.startswith("/") else f"{system.getcwd()}/{path}")
        links = 0
        while pending:
            name = pending.pop()
            if not trail[-1].is_folder:
                raise failure(errno.ENOTDIR if trail[-1].kind else errno.ENOENT)
            if name in (".", ".."):
                if name == ".." and len(trail) > 1:
                    trail.pop()
                continue
            entry = self.child(trail[-1], name, is_on_the_way=bool(pending))
            if entry.path in _KERNELS_OWN:
                return _of_the_kernel("/".join([entry.path, *reversed(pending)]))
            if entry.path == self._copies:  # the place of a copy stands for its path
                del trail[1:]
            elif entry.kind == stat.S_IFLNK and (pending or follow or path.endswith("/")):
                links += 1
                if links > _MOST_LINKS:
                    raise failure(errno.ELOOP)
                target = system.readlink(entry.place)
                pending += _parts_backwards(target)
                if target.startswith("/"):
                    del trail[1:]
            else:
                trail.append(entry)
        if path.endswith("/") and trail[-1].kind and not trail[-1].is_folder:
            raise failure(errno.ENOTDIR)
        return trail[-1]

    def child(self, parent: Entry, name: str, *, is_on_the_way: bool = False) -> Entry:
        """Look up a name in a folder, and follow no link. A name `is_on_the_way` if more of the path follows it."""
        path = f"{parent.path}/{name}"
        copy = self._copies + path
        is_hidden = not parent.has_original and path not in self._real
        copy_kind = 0
        if parent.has_copy:
            is_hidden = is_hidden or system.access(self._marker(path), os.F_OK)
            copy_kind = _kind(copy) if system.access(copy, os.F_OK, follow_symlinks=False) else 0
        names = self._real.get(parent.path)
        is_real = not is_hidden and (parent.is_real or (names is not None and names.fullmatch(name) is not None))
        if is_hidden:
            kind = 0
        elif is_on_the_way and not is_real and path in self._known_folders:
            kind = stat.S_IFDIR
        else:
            kind = _kind(path)
            if is_on_the_way and kind == stat.S_IFDIR:
                self._known_folders.add(path)
        # A copy hides its original, except that two folders are merged.
        shows_original = is_real or (kind != 0 and (copy_kind == 0 or kind == copy_kind == stat.S_IFDIR))
        if shows_original:
            return Entry(path, path, kind, has_copy=copy_kind != 0, has_original=kind != 0, is_real=is_real)
        return Entry(path, copy, copy_kind, has_copy=copy_kind != 0, has_original=kind != 0, is_real=False)

    def entries(self, folder: Entry) -> list[os.DirEntry[str]]:
        """List a folder. Of each entry, only the name and the type are as in the view."""
        found = {}
        is_merged = folder.has_copy and folder.has_original
        with system.scandir(folder.place) as listed:
            for each in listed:
                is_removed = is_merged and system.access(self._marker(f"{folder.path}/{each.name}"), os.F_OK)
                if not is_removed:
                    found[each.name] = each
        if is_merged:
            with system.scandir(self.copy_of(folder)) as listed:
                found.update((each.name, each) for each in listed)
        return [each for name, each in found.items() if not name.startswith(PARTIAL)]

    def copy_of(self, entry: Entry) -> str:
        """Return the place of an entry's copy, which need not exist."""
        return self._copies + entry.path

    def path_of(self, place: str) -> str:
        """Return the path by which the program knows a place on disk."""
        return place.removeprefix(self._copies) if place.startswith(f"{self._copies}/") else place

    def is_real_folder(self, entry: Entry) -> bool:
        """Say whether this is one of the `real` folders. What lies in it is real, while it cannot be removed itself."""
        return entry.path in self._real

    def has_real_folder(self, entry: Entry) -> bool:
        """Say whether a folder that stays real is this one, or lies in it."""
        return any(f"{path}/".startswith(f"{entry.path}/") for path in self._real)

    # Changing

    def place_to_create(self, entry: Entry) -> str:
        """Return the place for a new file, folder or link."""
        if entry.kind:
            raise failure(errno.EEXIST)
        if not entry.is_real:
            self.open_parent(entry)
            if self.is_real_folder(entry) and not system.listdir(entry.path):  # it was removed, and is made again
                with contextlib.suppress(FileNotFoundError):
                    system.unlink(self._marker(entry.path))
        return entry.place

    def place_to_write(self, entry: Entry, *, keeps_content: bool = True) -> str:
        """Return the place at which a file may be opened for writing, and made if it is missing."""
        if not entry.kind:
            return self.place_to_create(entry)
        if entry.is_real or entry.has_copy or entry.kind != stat.S_IFREG:  # a device or a pipe has no content to keep
            return entry.place
        if not system.access(entry.place, os.W_OK):
            raise failure(errno.EACCES)
        return self.make_copy(entry, keeps_content=keeps_content)

    def make_copy(self, entry: Entry, *, keeps_content: bool = True) -> str:
        """Give an existing entry its copy, and return that. The copy of a folder starts empty."""
        copy = self.copy_of(entry)
        if not entry.has_copy:
            self._make_folders(entry.path if entry.is_folder else os.path.dirname(entry.path))
            if not entry.is_folder:
                partial = copy_beside(entry.place, copy, keeps_content=keeps_content)
                with contextlib.suppress(FileExistsError):  # another process was first, and may have written since
                    system.link(partial, copy, follow_symlinks=False)
                system.unlink(partial)
        return copy

    def open_parent(self, entry: Entry) -> None:
        """Prepare for adding or removing an entry, or raise if the real folder would not allow that."""
        parent = self.find(os.path.dirname(entry.path) or "/")
        if not system.access(parent.place, os.W_OK):
            raise failure(errno.EACCES)
        self.make_copy(parent)

    def hide_original(self, entry: Entry) -> None:
        """Take the original of this entry out of the view, with all that lies in it."""
        if entry.has_original:
            self.open_parent(entry)
            with system.FileIO(self._marker(entry.path), "w") as marker:
                marker.write(os.fsencode(entry.path))
            system.utime(os.path.dirname(self.copy_of(entry)))  # so that Python's importer lists the folder again

    def _make_folders(self, path: str) -> None:
        if not system.access(self._copies + path, os.F_OK):
            self._make_folders(os.path.dirname(path))
            with contextlib.suppress(FileExistsError):
                system.mkdir(self._copies + path, 0o700)

    def _marker(self, path: str) -> str:
        return f"{self._markers}/{hashlib.sha256(os.fsencode(path)).hexdigest()}"


def copy_beside(source: str, destination: str, *, keeps_content: bool = True) -> str:
    """Copy a file or a link into the folder of `destination`, and return the temporary name that it has there."""
    partial = os.path.join(os.path.dirname(destination), PARTIAL + os.urandom(8).hex())
    status = system.lstat(source)
    if stat.S_ISLNK(status.st_mode):
        system.symlink(system.readlink(source), partial)
        return partial
    with system.open_file(partial, "xb") as copy:
        if keeps_content and stat.S_ISREG(status.st_mode):
            with system.FileIO(source) as original:
                while chunk := original.read(_CHUNK_BYTES):
                    copy.write(chunk)
    # The copy belongs to this user, who may have been able to write the original only as one of its group.
    is_writable = bool(status.st_mode & 0o222)
    system.chmod(partial, stat.S_IMODE(status.st_mode) | (stat.S_IWUSR if is_writable else 0))
    system.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))
    return partial


def _parts_backwards(path: str) -> list[str]:
    return [part for part in reversed(path.split("/")) if part]


def _kind(place: str) -> int:
    try:
        return stat.S_IFMT(system.lstat(place).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return 0


def _of_the_kernel(path: str) -> Entry:
    kind = _kind(path)
    return Entry(path, path, kind, has_copy=False, has_original=kind != 0, is_real=True)
