"""In the program: give native code and other programs the place of a file in the overlay, in place of its path."""

from __future__ import annotations

import _imp
import contextlib
import copy
import functools
import os
import pkgutil
import re
import stat
import sys
import urllib.parse
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from tritoncompat._base import patching
from tritoncompat._base.imports import after_import
from tritoncompat._base.patching import FOR_GOOD
from tritoncompat._tools.program.files.overlay import Entry, Overlay, Path, system

if TYPE_CHECKING:
    import socket

T = TypeVar("T")
Access = Literal["read", "edit", "replace"]


class _Parameter(NamedTuple):
    """Where a function takes one of its arguments."""

    position: int
    keyword: str = ""

    def value(self, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        return args[self.position] if self.position < len(args) else kwargs.get(self.keyword)


@dataclass(frozen=True)
class _Opener:
    """A function that opens a file in native code, and its parameter for the path.

    `mode` is a parameter that decides the access, and `access` holds for a function that has none. One that `searches`
    looks for a bare name on a path of its own, and never in the current folder.
    """

    function: str
    path: _Parameter
    access: Access = "read"
    mode: _Parameter | None = None
    searches: bool = False


# By the module that defines them. What is missing here cannot write, since the kernel refuses that.
_OPENERS = {
    "ctypes": [_Opener("ctypes:CDLL.__init__", _Parameter(1, "name"), searches=True)],
    "torch": [
        _Opener("torch._C:PyTorchFileWriter.__init__", _Parameter(1), "replace"),
        _Opener("torch._C:PyTorchFileReader.__init__", _Parameter(1)),
        _Opener("torch._C:ScriptModule.save", _Parameter(1, "filename"), "replace"),
        _Opener("torch._C:ScriptFunction.save", _Parameter(1, "filename"), "replace"),
        _Opener("torch._C:import_ir_module", _Parameter(1)),
        _Opener("torch:from_file", _Parameter(0, "filename"), mode=_Parameter(1, "shared")),
        _Opener("torch:UntypedStorage.from_file", _Parameter(0, "filename"), mode=_Parameter(1, "shared")),
        _Opener("torch.distributed:FileStore.__init__", _Parameter(1, "file_name"), "edit"),
    ],
    "safetensors": [
        _Opener("safetensors:serialize_file", _Parameter(1, "filename"), "replace"),
        _Opener("safetensors:safe_open", _Parameter(0, "filename")),
    ],
    "tokenizers": [
        _Opener("tokenizers:Tokenizer.save", _Parameter(1, "path"), "replace"),
        _Opener("tokenizers:Tokenizer.from_file", _Parameter(0, "path")),
    ],
    "sentencepiece": [_Opener("sentencepiece:SentencePieceProcessor.LoadFromFile", _Parameter(1, "arg"))],
    "h5py": [_Opener("h5py:File.__init__", _Parameter(1, "name"), mode=_Parameter(2, "mode"))],
    "pyarrow": [
        _Opener("pyarrow:memory_map", _Parameter(0, "path"), mode=_Parameter(1, "mode")),
        _Opener("pyarrow:OSFile", _Parameter(0, "path"), mode=_Parameter(1, "mode")),
        _Opener("pyarrow:input_stream", _Parameter(0, "source")),
        _Opener("pyarrow:output_stream", _Parameter(0, "source"), "replace"),
    ],
    "pyarrow.parquet": [
        _Opener("pyarrow.parquet:ParquetWriter.__init__", _Parameter(1, "where"), "replace"),
        _Opener("pyarrow.parquet:ParquetFile.__init__", _Parameter(1, "source")),
        _Opener("pyarrow.parquet:read_table", _Parameter(0, "source")),
    ],
}
_ACCESS_BY_MODE: dict[object, Access] = {
    **dict.fromkeys((None, False, "r", "rb"), "read"),
    **dict.fromkeys(("w", "wb"), "replace"),
}


def install(overlay: Overlay) -> None:
    for module, openers in _OPENERS.items():
        after_import(module, functools.partial(_redirect_all, overlay, openers))
    for module, redirect in (
        ("sqlite3", _redirect_sqlite),
        ("socket", _redirect_sockets),
        ("tempfile", _redirect_temp),
    ):
        after_import(module, functools.partial(redirect, overlay))
    _redirect_extensions(overlay)


def place(overlay: Overlay, path: T, access: Access = "read") -> T | str:
    """Return what native code must be given for a path. Anything else, such as an open file, is returned as it is."""
    if not isinstance(path, str | bytes | os.PathLike):
        return path
    try:
        entry = overlay.find(os.fsdecode(path))
    except (OSError, ValueError):  # the library finds that out in its own way
        return path
    if access != "read":
        return overlay.place_to_write(entry, keeps_content=access == "edit")
    return path if _is_same_on_disk(path, entry) else entry.place


def _is_same_on_disk(path: Path, entry: Entry) -> bool:
    """Say whether the kernel resolves a path to the file that the view has there, or to none as the view does."""
    try:
        status = system.stat(path)
    except OSError:
        return not entry.kind
    return bool(entry.kind) and os.path.samestat(status, system.stat(entry.place))


def temporary_folder(overlay: Overlay, path: str) -> str:
    """Return a name for a folder under which native code may write too, and sees what Python has written there."""
    with contextlib.suppress(OSError):
        entry = overlay.find(path)
        is_real = entry.is_real or overlay.is_real_folder(entry)
        if entry.is_folder and not is_real and not path.startswith(f"{overlay.folder}/"):
            return overlay.make_copy(entry)
    return path


def command(overlay: Overlay, words: Sequence[Path], cwd: Path | None = None) -> list[Path]:
    """Return a command to be run in `cwd`, in which each word that names a file of the overlay has its place."""
    is_python = bool(words) and re.fullmatch(r"python[\d.]*", os.path.basename(os.fsdecode(words[0]))) is not None

    def placed(word: Path) -> Path:
        text = os.fsdecode(word)
        # A Python has the overlay once it has found its script. A bare word is more likely a command than a file.
        may_be_file = text.endswith(".py") if is_python else "/" in text or "." in text
        if not may_be_file:
            return word
        path = os.path.join(os.fsdecode(cwd or ""), text)
        with contextlib.suppress(OSError, ValueError):
            entry = overlay.find(path)
            if entry.is_folder and entry.has_original:
                return word
            if not entry.kind and "/" in text:  # an output, perhaps in a folder that only the overlay has
                is_in_new_folder = not overlay.find(os.path.dirname(entry.path)).has_original
                return entry.place if is_in_new_folder else word
            return word if _is_same_on_disk(path, entry) else entry.place
        return word

    return [placed(word) for word in words]


def _redirect_all(overlay: Overlay, openers: Sequence[_Opener]) -> None:
    for opener in openers:
        module, _, dotted = opener.function.partition(":")
        owner_name, _, name = dotted.rpartition(".")
        # Another release of the library may lack the function. Its writes are then refused, and not redirected.
        with contextlib.suppress(AttributeError, TypeError):
            owner = pkgutil.resolve_name(f"{module}:{owner_name}")
            real = getattr(owner, name)
            call = _with_place(overlay, real, opener)
            if isinstance(real, type):
                patching.replace(FOR_GOOD, owner, name, _class_made_by(call, real))
            else:
                is_static = bool(owner_name) and opener.path.position == 0  # a method would have `self` there
                patching.replace(FOR_GOOD, owner, name, staticmethod(call) if is_static else call)


def _class_made_by(make: Callable[..., object], real: type) -> type:
    """Return what stands for a native class, whose constructor cannot be replaced."""

    class Maker(type):
        def __call__(cls, *args: object, **kwargs: object) -> object:
            return make(*args, **kwargs)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real)

    return Maker(real.__name__, (), {"__module__": real.__module__, "__doc__": real.__doc__})


def _with_place(overlay: Overlay, real: Callable[..., object], opener: _Opener) -> Callable[..., object]:
    """Return a function that calls `real` with the file's place for its path."""

    @functools.wraps(real, updated=())
    def call(*args: object, **kwargs: object) -> object:
        access = opener.access
        if opener.mode is not None:
            access = _ACCESS_BY_MODE.get(opener.mode.value(args, kwargs), "edit")
        position, keyword = opener.path
        path = opener.path.value(args, kwargs)
        if opener.searches and "/" not in str(path):
            return real(*args, **kwargs)
        if position < len(args):
            args = (*args[:position], place(overlay, path, access), *args[position + 1 :])
        elif keyword in kwargs:
            kwargs[keyword] = place(overlay, path, access)
        return real(*args, **kwargs)

    return call


def _redirect_extensions(overlay: Overlay) -> None:
    """Give the system's loader the place of a compiled module, which the program may have built itself."""

    def load_from_place(load: Callable[..., object], spec: ModuleSpec, *args: object) -> object:
        if (found := place(overlay, spec.origin)) != spec.origin:
            spec = copy.copy(spec)
            spec.origin = found
        return load(spec, *args)

    patching.wrap(FOR_GOOD, _imp, "create_dynamic", load_from_place)


def _redirect_sqlite(overlay: Overlay) -> None:
    sqlite = sys.modules["sqlite3"]
    real = sqlite.connect

    def database_place(path: str, access: Access) -> str:
        for journal in (f"{path}-wal", f"{path}-journal"):  # they may hold its last transactions
            if access != "read" and os.path.exists(journal):
                place(overlay, journal, access)
        return str(place(overlay, path, access))

    @functools.wraps(real)
    def connect(database: Path, *args: object, **kwargs: object) -> object:
        name = os.fsdecode(database)
        if not name.startswith("file:"):
            return real(name if name in ("", ":memory:") else database_place(name, "edit"), *args, **kwargs)
        uri = urllib.parse.urlsplit(name)
        path = urllib.parse.unquote(uri.path)
        options = dict(urllib.parse.parse_qsl(uri.query))
        if path in ("", ":memory:") or options.get("mode") == "memory" or options.get("vfs") == "memdb":
            return real(name, *args, **kwargs)
        # Even a reader writes an index beside a database that has a write-ahead log.
        only_reads = options.get("mode") == "ro" and not _has_write_ahead_log(path)
        found = database_place(path, "read" if only_reads else "edit")
        return real(f"file:{urllib.parse.quote(found)}?{uri.query}", *args, **kwargs)

    for module in (sqlite, sqlite.dbapi2):
        patching.replace(FOR_GOOD, module, "connect", connect)


def _has_write_ahead_log(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(19)[18:] == b"\2" and os.access(path, os.W_OK)  # SQLite's "file format write version"
    return False


def _redirect_sockets(overlay: Overlay) -> None:
    """Put the file of a Unix socket in the overlay. The program still gets back the address that it has given."""
    module = sys.modules["socket"]
    bound: weakref.WeakKeyDictionary[socket.socket, str] = weakref.WeakKeyDictionary()

    def call(real: Callable[..., object], instance: socket.socket, address: object, *, binds: bool = False) -> object:
        # An address that starts with a null byte is abstract, and has no file.
        if instance.family != module.AF_UNIX or not isinstance(address, str) or address[:1] in ("", "\0"):
            return real(instance, address)
        entry = overlay.find(address)
        if entry.is_real or (entry.kind == stat.S_IFSOCK and not entry.has_copy):
            return real(instance, address)
        found = overlay.place_to_write(entry) if binds and not entry.kind else entry.place
        # An address has at most 107 bytes, which a place in the overlay may exceed.
        folder = system.open(os.path.dirname(found), os.O_PATH)
        try:
            result = real(instance, f"/proc/self/fd/{folder}/{os.path.basename(found)}")
        finally:
            os.close(folder)
        if binds:
            bound[instance] = address
        return result

    def own_address(real: Callable[..., object], instance: socket.socket) -> object:
        return bound.get(instance) or real(instance)

    patching.wrap_method(FOR_GOOD, module.socket, "getsockname", own_address)
    patching.wrap_method(FOR_GOOD, module.socket, "bind", functools.partial(call, binds=True))
    patching.wrap_method(FOR_GOOD, module.socket, "connect", call)
    patching.wrap_method(FOR_GOOD, module.socket, "connect_ex", call)


def _redirect_temp(overlay: Overlay) -> None:
    """Keep the temporary folder open to compilers, also if the program chooses one of its own."""
    patching.wrap(FOR_GOOD, sys.modules["tempfile"], "gettempdir", lambda real: temporary_folder(overlay, real()))
