"""In the program of a dry run: send its changes of existing files to an overlay."""

from __future__ import annotations

import builtins
import contextlib
import errno
import functools
import io
import os
import pathlib
import pkgutil
import shutil
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tritoncompat._dry_run import overlay as overlays
from tritoncompat._dry_run.overlay import Overlay
from tritoncompat._process.imports import after_import

# Functions that open their files in native code, by the module to wait for. Each has its path's position and name, and
# what it does to the file.
_NATIVE = {
    "torch": [("torch._C.PyTorchFileWriter.__init__", 1, "", "new"), ("torch._C.ScriptModule.save", 1, "", "new")],
    "safetensors": [
        ("safetensors.serialize_file", 1, "filename", "new"),
        ("safetensors.safe_open", 0, "filename", ""),
    ],
    "tokenizers": [("tokenizers.Tokenizer.save", 1, "path", "new")],
    "sqlite3": [("sqlite3.connect", 0, "database", "edit"), ("sqlite3.dbapi2.connect", 0, "database", "edit")],
}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_CHANGES = {"os.remove": 1, "os.rmdir": 1, "os.rename": 2, "os.truncate": 1}  # audit events, and their paths


class Protection:
    """Replaces Python's functions on files. A change that comes past them, from an earlier import, is refused."""

    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay

    def start(self) -> None:
        builtins.open = io.open = self._guarded(io.open, self._open)
        handlers: dict[str, Callable[..., Any]] = {
            "open": self._open_descriptor,
            "link": self._link,
            **dict.fromkeys(("remove", "unlink", "rmdir"), self._remove),
            **dict.fromkeys(("rename", "replace"), self._rename),
            **dict.fromkeys(("truncate", "chmod", "utime"), self._alter),
            **dict.fromkeys(("stat", "lstat", "mkdir", "readlink"), self._look),
            **dict.fromkeys(("listdir", "scandir"), self._list),
        }
        for name, handler in handlers.items():
            real = getattr(os, name)
            setattr(os, name, guarded := self._guarded(real, handler))
            for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                able.update([guarded] if real in able else [])
        accessor = getattr(pathlib, "_normal_accessor", None)  # Python 3.10 holds the functions from its import
        for name in (name for name in handlers if hasattr(accessor, name)):
            setattr(accessor, name, io.open if name == "open" else getattr(os, name))
        for module in _NATIVE:
            after_import(module, functools.partial(self._guard_native, module))
        sys.addaudithook(self._refuse_the_rest)

    def _guarded(self, real: Callable[..., Any], handler: Callable[..., Any]) -> Any:
        def guarded(*args: Any, **kwargs: Any) -> Any:
            if self._overlay.is_suspended:
                return real(*args, **kwargs)
            with self._overlay.suspended():
                return handler(real, *args, **kwargs)

        return _BuiltIn(guarded, real)

    def _place(self, path: Any, dir_fd: int | None = None, *, change: str = "", follows: bool = True) -> Any:
        """Return what to pass on for `path`, which is itself unless the overlay has it. `change` is "edit" or "new"."""
        if not isinstance(path, str | bytes | os.PathLike) or (not change and self._overlay.is_empty):
            return path
        full = _absolute(path, dir_fd)
        if change:
            place = self._overlay.for_writing(full, keeps_content=change == "edit")
        else:
            place = self._overlay.locate(full, follows=follows)
        return place if self._overlay.holds(place) else path

    def _open(self, real: Callable[..., Any], file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if (opener := kwargs.get("opener")) is not None:  # it decides which file is meant
            return real(file, mode, *args, **kwargs | {"opener": self._overlay.suspended(False)(opener)})
        change = "new" if "w" in mode else "edit" if {"a", "+"} & set(mode) and "x" not in mode else ""
        return real(self._place(file, change=change), mode, *args, **kwargs)

    def _open_descriptor(self, real: Callable[..., Any], path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        is_new_file = flags & os.O_EXCL or flags & os.O_DIRECTORY  # the second is part of O_TMPFILE
        change = "" if is_new_file or not flags & _WRITING else "new" if flags & os.O_TRUNC else "edit"
        return real(self._place(path, kwargs.get("dir_fd"), change=change), flags, *args, **kwargs)

    def _look(self, real: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
        follows = real.__name__ == "stat" and kwargs.get("follow_symlinks", True)
        return real(self._place(path, kwargs.get("dir_fd"), follows=follows), *args, **kwargs)

    def _alter(self, real: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
        place = "" if isinstance(path, int) else self._overlay.locate(_absolute(path, kwargs.get("dir_fd")))
        if real.__name__ != "truncate" and self._overlay.is_protected(place):  # a time or a mode is not worth a copy
            return self._overlay.note(place)
        return real(self._place(path, kwargs.get("dir_fd"), change="edit"), *args, **kwargs)

    def _list(self, real: Callable[..., Any], path: Any = ".") -> Any:
        found = real(self._place(path))
        if self._overlay.is_empty:
            return found
        folder = _absolute(".", path) if isinstance(path, int) else _absolute(path or ".", None)

        def is_there(name: str | bytes) -> bool:
            return os.path.lexists(self._overlay.locate(os.path.join(folder, os.fsdecode(name)), follows=False))

        if isinstance(found, list):
            return list(filter(is_there, found))
        return _Entries(iter([entry for entry in found if is_there(entry.name)]))

    def _remove(self, real: Callable[..., Any], path: Any, *, dir_fd: int | None = None) -> None:
        place = self._overlay.locate(_absolute(path, dir_fd), follows=False)
        is_folder = os.path.isdir(place) and not os.path.islink(place)
        if not self._overlay.is_protected(place) or is_folder != (real.__name__ == "rmdir"):
            real(place if self._overlay.holds(place) else path, dir_fd=dir_fd)
        elif is_folder and self._list(os.listdir, place):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), path)
        else:
            self._overlay.hide(place)

    def _rename(self, real: Callable[..., Any], src: Any, dst: Any, **folders: int | None) -> None:
        overlay = self._overlay
        source = overlay.locate(_absolute(src, folders.get("src_dir_fd")), follows=False)
        destination = overlay.locate(_absolute(dst, folders.get("dst_dir_fd")), follows=False)
        is_plain = not any(overlay.is_protected(each) or overlay.holds(each) for each in (source, destination))
        if is_plain or not os.path.lexists(source):
            return real(source if overlay.holds(source) else src, dst, **folders)  # type: ignore[no-any-return]
        if source == destination:
            return None
        if os.path.isdir(destination) and not os.path.islink(destination) and self._list(os.listdir, destination):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), dst)
        if overlay.is_protected(destination):
            destination = overlay.hide(destination)
        elif os.path.lexists(destination):
            (os.rmdir if os.path.isdir(destination) and not os.path.islink(destination) else os.remove)(destination)
        if overlay.is_protected(source):
            with overlay.suspended(False):  # some files in a folder may have slots
                overlays.copy(source, destination)
            overlay.hide(source)
        else:
            shutil.move(source, destination)
        return None

    def _link(self, real: Callable[..., Any], src: Any, dst: Any, **options: Any) -> Any:
        """A second name of a protected file is as old as the first, and so is protected too."""
        source, destination = self._place(src, options.get("src_dir_fd")), self._place(dst, options.get("dst_dir_fd"))
        if source is src and destination is dst:
            return real(src, dst, **options)
        return overlays.copy(os.fsdecode(source), os.fsdecode(destination))

    def _guard_native(self, module: str) -> None:
        for name, *about_path in _NATIVE[module]:
            path, _, attribute = name.rpartition(".")
            owner = pkgutil.resolve_name(path)
            setattr(owner, attribute, self._with_place(getattr(owner, attribute), *about_path))

    def _with_place(self, real: Callable[..., Any], position: Any, keyword: Any, change: Any) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            given = list(args)
            with self._overlay.suspended():
                if position < len(given):
                    given[position] = self._place(given[position], change=change)
                elif keyword in kwargs:
                    kwargs[keyword] = self._place(kwargs[keyword], change=change)
            return real(*given, **kwargs)

        return call

    def _refuse_the_rest(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and args[2] & _WRITING and not args[2] & (os.O_EXCL | os.O_DIRECTORY):
            paths = args[:1]
        elif event in _CHANGES:
            paths = args[: _CHANGES[event]]
        else:
            return
        if self._overlay.is_suspended:
            return
        with self._overlay.suspended():
            for path in (os.fsdecode(path) for path in paths if not isinstance(path, int)):
                place = os.path.realpath(path) if event in ("open", "os.truncate") else os.path.abspath(path)
                if self._overlay.is_protected(place) and not os.path.isdir(place):
                    self._overlay.note(place)
                    raise PermissionError(
                        errno.EACCES, "A dry run keeps existing files. --allow-writes lifts that", path
                    )


class _BuiltIn:
    """A function that, like the one it replaces, is pickled by name and does not become a method of a class."""

    def __init__(self, function: Callable[..., Any], real: Callable[..., Any]) -> None:
        functools.update_wrapper(self, real)
        self._function, self._name = function, real.__name__
        self.__module__ = "os" if real.__module__ == "posix" else "io"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._name


def _absolute(path: Any, dir_fd: int | None) -> str:
    return os.path.join("" if dir_fd is None else f"/proc/self/fd/{dir_fd}", os.fsdecode(path))


class _Entries(contextlib.AbstractContextManager["_Entries"]):
    """What `os.scandir` returns."""

    def __init__(self, entries: Iterator[os.DirEntry[str]]) -> None:
        self._entries = entries

    def __iter__(self) -> _Entries:
        return self

    def __next__(self) -> os.DirEntry[str]:
        return next(self._entries)

    def __exit__(self, *_: object) -> None:
        pass

    def close(self) -> None:
        pass
