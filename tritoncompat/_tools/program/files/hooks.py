"""In the program: put the overlay's functions in place of Python's own, wherever a module holds one."""

from __future__ import annotations

import _io
import functools
import io
import os
import sys
import types
from collections.abc import Callable, Mapping

from tritoncompat._tools.program.files import native
from tritoncompat._tools.program.files.calls import Calls
from tritoncompat._tools.program.files.overlay import Overlay, Path, system

Opener = Callable[[Path, int], int]

_WITH_TWO_PATHS = ("rename", "replace", "link", "symlink")


def install(overlay: Overlay) -> None:
    calls = Calls(overlay)
    replacements: dict[int, object] = {}  # by the identity of the real function
    for name, function in calls.by_name().items():
        if (real := getattr(system, name, None)) is not None:
            replacements[id(real)] = replacement = _BuiltIn(real, "os", function)
            # `shutil` and others look a function up in these sets, to learn which arguments it takes.
            for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
                if real in able:
                    able.add(replacement)
    replacements[id(io.open)] = _BuiltIn(io.open, "io", _open)
    replacements[id(_io.open_code)] = _BuiltIn(_io.open_code, "io", lambda path: _open(path, "rb"))
    replacements[id(io.FileIO)] = FileIO
    _replace_everywhere(replacements)
    native.install(overlay)


def _open_descriptor(path: Path, flags: int) -> int:
    return os.open(path, flags, 0o666)


def _open(
    file: Path | int,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: Opener | None = None,
) -> object:
    """Open a file through an opener, so that it keeps the name that the program gave."""
    return system.open_file(file, mode, buffering, encoding, errors, newline, closefd, opener or _open_descriptor)


class _AnyFileIO(type):
    """Makes the files that `open` returns count as instances of our `FileIO`."""

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, system.FileIO) if cls is FileIO else super().__instancecheck__(value)


class FileIO(io.FileIO, metaclass=_AnyFileIO):  # type: ignore[metaclass]
    def __init__(self, file: Path | int, mode: str = "r", closefd: bool = True, opener: Opener | None = None) -> None:
        super().__init__(file, mode, closefd, opener or _open_descriptor)


class _BuiltIn:
    """A function that, like the one it replaces, is pickled by name and does not become a method of a class."""

    def __init__(self, real: Callable[..., object], module: str, function: Callable[..., object]) -> None:
        functools.update_wrapper(self, real)
        self.__module__ = module
        self._function = function
        self._name = real.__name__

    def __call__(self, *args: object, **kwargs: object) -> object:
        try:
            return self._function(*args, **kwargs)
        except OSError as error:
            # It must name the program's paths, and not the places of their copies.
            paths = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in (*args, *kwargs.values())]
            if paths and error.errno is not None:
                error.filename = paths[0]
            if self._name in _WITH_TWO_PATHS:
                error.filename2 = paths[1]
            raise

    def __reduce__(self) -> str:
        return self._name


def _replace_everywhere(replacements: Mapping[int, object]) -> None:
    """Replace the functions in every imported module, which may hold them by other names, in classes or as defaults."""

    def replace_in(owner: object) -> None:
        for name, value in list(vars(owner).items()):
            inner = value.__func__ if type(value) is staticmethod else value
            if id(inner) in replacements:
                setattr(owner, name, replacements[id(inner)])
            elif type(inner) is types.FunctionType and inner.__defaults__:
                inner.__defaults__ = tuple(replacements.get(id(each), each) for each in inner.__defaults__)

    for name, module in list(sys.modules.items()):
        if type(module) is types.ModuleType:
            replace_in(module)
            for value in list(vars(module).values()):
                if issubclass(type(value), type) and getattr(value, "__module__", None) == name:
                    replace_in(value)
