"""The functions of `os` that take a path, working on an overlay. Each has the signature of the one that it replaces."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterator
from typing import Any

from tritoncompat._tools.program.files.overlay import Entry, Overlay, Path, copy_beside, failure, system

PathOrDescriptor = Path | int

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_TIMES = ("st_mtime", "st_ctime", "st_mtime_ns", "st_ctime_ns")


class Calls:
    """Python's functions on files, for one overlay."""

    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay

    def by_name(self) -> dict[str, Callable[..., object]]:
        """Return what replaces each function of `os`."""
        own = """
            open stat lstat access readlink listdir scandir chdir getcwd getcwdb truncate
            unlink rmdir rename link symlink
        """
        return {
            **{name: getattr(self, name) for name in own.split()},
            "remove": self.unlink,
            "replace": self.rename,
            **{name: self._reading(name) for name in ("getxattr", "listxattr", "statvfs", "pathconf")},
            **{name: self._creating(name) for name in ("mkdir", "mkfifo", "mknod")},
            **{name: self._altering(name) for name in ("chmod", "chown", "utime", "setxattr", "removexattr")},
            "fchmod": self._altering("chmod"),
            "fchown": self._altering("chown"),
            "lchown": lambda path, uid, gid: self._altering("chown")(path, uid, gid, follow_symlinks=False),
        }

    def _find(self, path: PathOrDescriptor, dir_fd: int | None = None, *, follow: bool = True) -> Entry:
        if isinstance(path, int):
            return self._overlay.find(_path_of_descriptor(path), follow=False)
        text = os.fsdecode(path)
        if dir_fd is not None and text and not text.startswith("/"):
            text = f"{_path_of_descriptor(dir_fd)}/{text}"
        return self._overlay.find(text, follow=follow)

    def _existing(self, path: PathOrDescriptor, dir_fd: int | None = None, *, follow: bool = True) -> Entry:
        entry = self._find(path, dir_fd, follow=follow)
        if not entry.kind:
            raise failure(errno.ENOENT)
        return entry

    # Reading

    def open(self, path: Path, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        is_exclusive = bool(flags & os.O_CREAT and flags & os.O_EXCL)
        entry = self._find(os.fspath(path), dir_fd, follow=not (is_exclusive or flags & os.O_NOFOLLOW))
        if is_exclusive or (flags & os.O_CREAT and not entry.kind):
            place = self._overlay.place_to_create(entry)
        elif flags & os.O_TMPFILE == os.O_TMPFILE and entry.is_folder and not entry.is_real:
            place = self._overlay.make_copy(entry)
        elif flags & _WRITING and entry.kind:
            place = self._overlay.place_to_write(entry, keeps_content=not flags & os.O_TRUNC)
        else:
            place = entry.place
        return int(system.open(place, flags, mode))

    def stat(
        self, path: PathOrDescriptor, *, dir_fd: int | None = None, follow_symlinks: bool = True
    ) -> os.stat_result:
        if isinstance(path, int):
            return os.fstat(path)
        entry = self._find(path, dir_fd, follow=follow_symlinks)
        status: os.stat_result = system.stat(entry.place, follow_symlinks=follow_symlinks)
        if entry.is_folder and entry.has_copy and entry.has_original:
            # Python's importer lists a folder again only when its time has changed.
            return _with_later_times(status, system.stat(self._overlay.copy_of(entry)))
        return status

    def lstat(self, path: Path, *, dir_fd: int | None = None) -> os.stat_result:
        return self.stat(os.fspath(path), dir_fd=dir_fd, follow_symlinks=False)

    def access(self, path: Path, mode: int, *, dir_fd: int | None = None, **options: bool) -> bool:
        try:
            entry = self._find(os.fspath(path), dir_fd, follow=options.get("follow_symlinks", True))
        except OSError:
            return False
        return bool(system.access(entry.place, mode, **options))

    def readlink(self, path: Path, *, dir_fd: int | None = None) -> str | bytes:
        return _spelt_like(path, system.readlink(self._find(path, dir_fd, follow=False).place))

    def listdir(self, path: PathOrDescriptor | None = None) -> list[str | bytes]:
        folder = self._find("." if path is None else path)
        return [_spelt_like(path, each.name) for each in self._overlay.entries(folder)]

    def scandir(self, path: PathOrDescriptor | None = None) -> _Listing:
        given = "." if path is None else path
        folder = self._find(given)
        return _Listing(iter([_DirEntry(self, given, folder, each) for each in self._overlay.entries(folder)]))

    def chdir(self, path: PathOrDescriptor) -> None:
        system.chdir(self._find(path).place)

    def getcwd(self) -> str:
        return self._overlay.path_of(system.getcwd())

    def getcwdb(self) -> bytes:
        return os.fsencode(self.getcwd())

    def _reading(self, name: str) -> Callable[..., object]:
        """Return what replaces a function that only reads something about a file."""

        def call(path: PathOrDescriptor, *args: object, **options: bool) -> object:
            if not isinstance(path, int):
                path = self._find(path, follow=options.get("follow_symlinks", True)).place
            return getattr(system, name)(path, *args, **options)

        return call

    # Changing a file

    def truncate(self, path: PathOrDescriptor, length: int) -> None:
        if not isinstance(path, int):
            path = self._overlay.place_to_write(self._existing(path), keeps_content=length > 0)
        system.truncate(path, length)

    def _altering(self, name: str) -> Callable[..., None]:
        """Return what replaces a function that changes a mode, an owner or a time, also through a descriptor."""

        def call(path: PathOrDescriptor, *args: object, dir_fd: int | None = None, **options: object) -> None:
            if not (isinstance(path, int) and self._is_safe_to_alter(path)):
                entry = self._existing(path, dir_fd, follow=bool(options.get("follow_symlinks", True)))
                has_content = entry.kind in (stat.S_IFREG, stat.S_IFLNK)
                if entry.has_original and not entry.is_real and not has_content:
                    return  # the copy of a folder must stay writable, and a device can have none
                path = entry.place if entry.is_real else self._overlay.make_copy(entry)
            getattr(system, name)(path, *args, **options)

        return call

    def _is_safe_to_alter(self, descriptor: int) -> bool:
        """Say whether an open file is no original: it has no name, or is a copy in the overlay."""
        place = _path_of_descriptor(descriptor)
        has_no_name = not place.startswith("/") or system.fstat(descriptor).st_nlink == 0
        return has_no_name or self._overlay.path_of(place) != place

    # Changing a folder

    def _creating(self, name: str) -> Callable[..., None]:
        """Return what replaces a function that makes a folder, a pipe or a device."""

        def call(path: Path, *args: object, dir_fd: int | None = None, **options: object) -> None:
            place = self._overlay.place_to_create(self._find(path, dir_fd, follow=False))
            getattr(system, name)(place, *args, **options)

        return call

    def symlink(self, src: Path, dst: Path, target_is_directory: bool = False, *, dir_fd: int | None = None) -> None:
        system.symlink(src, self._overlay.place_to_create(self._find(dst, dir_fd, follow=False)))

    def link(
        self,
        src: Path,
        dst: Path,
        *,
        src_dir_fd: int | None = None,
        dst_dir_fd: int | None = None,
        follow_symlinks: bool = False,
    ) -> None:
        source = self._existing(src, src_dir_fd, follow=follow_symlinks)
        destination = self._find(dst, dst_dir_fd, follow=False)
        place = self._overlay.place_to_create(destination)
        if source.is_folder:
            raise failure(errno.EPERM)
        if source.is_real == destination.is_real:
            with _within_one_file_system():
                origin = source.place if source.is_real else self._overlay.make_copy(source)
                system.link(origin, place, follow_symlinks=False)
                return
        system.replace(copy_beside(source.place, place), place)

    def unlink(self, path: Path, *, dir_fd: int | None = None) -> None:
        entry = self._existing(os.fspath(path), dir_fd, follow=False)
        if entry.is_folder:
            raise failure(errno.EISDIR)
        self._remove(entry)

    def rmdir(self, path: Path, *, dir_fd: int | None = None) -> None:
        entry = self._existing(os.fspath(path), dir_fd, follow=False)
        self._require_empty_folder(entry)
        self._remove(entry)

    def rename(self, src: Path, dst: Path, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None) -> None:
        source = self._existing(src, src_dir_fd, follow=False)
        destination = self._find(dst, dst_dir_fd, follow=False)
        if source.path == destination.path:
            return
        if source.is_folder and destination.path.startswith(f"{source.path}/"):
            raise failure(errno.EINVAL)
        if source.is_folder and destination.kind:
            self._require_empty_folder(destination)
        elif destination.is_folder:
            raise failure(errno.EISDIR)
        self._move(source, destination)

    def _require_empty_folder(self, entry: Entry) -> None:
        if not entry.is_folder:
            raise failure(errno.ENOTDIR)
        if self._overlay.entries(entry):
            raise failure(errno.ENOTEMPTY)

    def _remove(self, entry: Entry) -> None:
        if entry.is_real:
            _remove_from_disk(entry.place, is_folder=entry.is_folder)
        else:
            self._take_out_of_view(entry)

    def _take_out_of_view(self, entry: Entry) -> None:
        self._overlay.hide_original(entry)
        if entry.has_copy:
            _remove_from_disk(self._overlay.copy_of(entry), is_folder=entry.is_folder)

    def _move(self, source: Entry, destination: Entry) -> None:
        """Rename an entry. A real file that goes into the overlay also stays on disk, since that is thrown away."""
        overlay = self._overlay
        for entry in (source, destination):
            if not entry.is_real:
                overlay.open_parent(entry)
        place = destination.place if destination.is_real else overlay.copy_of(destination)
        # A folder that has parts outside the overlay must be moved entry by entry.
        is_all_copied = not source.is_folder or not (source.has_original or overlay.has_real_folder(destination))
        with _within_one_file_system():
            if source.is_real and destination.is_real:
                system.replace(source.place, place)
                return
            if is_all_copied and not destination.is_real:
                system.replace(overlay.make_copy(source), place)
                overlay.hide_original(source)
                overlay.hide_original(destination)
                return
        if source.is_folder:
            self._move_entries(source, destination)
        else:
            system.replace(copy_beside(source.place, place), place)
        moved = overlay.find(source.path, follow=False)
        if destination.is_real:
            self._remove(moved)
        else:
            self._take_out_of_view(moved)

    def _move_entries(self, source: Entry, destination: Entry) -> None:
        overlay = self._overlay
        if not destination.kind:
            system.mkdir(overlay.place_to_create(destination), stat.S_IMODE(system.stat(source.place).st_mode) | 0o700)
        for each in overlay.entries(source):
            old = overlay.find(f"{source.path}/{each.name}", follow=False)
            new = overlay.find(f"{destination.path}/{each.name}", follow=False)
            self._move(old, new)


class _DirEntry(os.PathLike[Any]):
    """What `os.scandir` yields."""

    def __init__(self, calls: Calls, given: PathOrDescriptor, folder: Entry, on_disk: os.DirEntry[str]) -> None:
        self.name: Any = _spelt_like(given, on_disk.name)
        start: Any = "" if isinstance(given, int) else given
        self.path = os.path.join(start, self.name)
        self._calls = calls
        self._absolute = f"{folder.path}/{on_disk.name}"
        self._on_disk = on_disk

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._calls.stat(self._absolute, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return int(self.stat(follow_symlinks=False).st_ino)

    def is_symlink(self) -> bool:
        return self._on_disk.is_symlink()

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        if follow_symlinks and self.is_symlink():
            return os.path.isdir(self._absolute)
        return self._on_disk.is_dir(follow_symlinks=False)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        if follow_symlinks and self.is_symlink():
            return os.path.isfile(self._absolute)
        return self._on_disk.is_file(follow_symlinks=False)


class _Listing(contextlib.AbstractContextManager["_Listing"]):
    """What `os.scandir` returns."""

    def __init__(self, entries: Iterator[_DirEntry]) -> None:
        self._entries = entries

    def __iter__(self) -> _Listing:
        return self

    def __next__(self) -> _DirEntry:
        return next(self._entries)

    def __exit__(self, *_: object) -> None:
        pass

    def close(self) -> None:
        pass


@contextlib.contextmanager
def _within_one_file_system() -> Iterator[None]:
    """Go on after the block if it needs a copy. Before Linux 5.19, Landlock asks for one between any two folders."""
    try:
        yield
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise


def _remove_from_disk(place: str, *, is_folder: bool) -> None:
    if is_folder:
        system.rmdir(place)
    else:
        system.unlink(place)


def _path_of_descriptor(descriptor: int) -> str:
    system.fstat(descriptor)  # which raises the usual error for a bad one
    return str(system.readlink(f"/proc/self/fd/{descriptor}"))


def _spelt_like(given: PathOrDescriptor | None, text: str) -> str | bytes:
    """Return a name as bytes if the program has given its path as bytes, as the functions of `os` do."""
    is_bytes = given is not None and not isinstance(given, int) and isinstance(os.fspath(given), bytes)
    return os.fsencode(text) if is_bytes else text


def _with_later_times(original: os.stat_result, copy: os.stat_result) -> os.stat_result:
    """Return a folder's status, with the times of its copy if that has changed later."""
    if copy.st_mtime_ns <= original.st_mtime_ns:
        return original
    named = {
        name: getattr(original, name) for name in ("st_atime", "st_atime_ns", "st_blksize", "st_blocks", "st_rdev")
    }
    named |= {name: getattr(copy, name) for name in _TIMES}
    return os.stat_result((*original[: stat.ST_MTIME], *copy[stat.ST_MTIME :]), named)
