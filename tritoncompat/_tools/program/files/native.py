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
from typing import Any, Literal

from tritoncompat._base.imports import after_import
from tritoncompat._tools.program.files.overlay import Entry, Overlay, system

Access = Literal["read", "edit", "replace"]


@dataclass(frozen=True)
class _Opener:
    """A function that opens a file in native code, with the position and the name of its argument for the path.

    `mode` gives the same for an argument that decides the access, and `access` holds where that is left out. One that
    `searches` looks for a bare name on a path of its own, and never in the current folder.
    """

    function: str
    path: tuple[int, str]
    access: Access = "read"
    mode: tuple[int, str] | None = None
    searches: bool = False


# By the module that defines them. What is missing here cannot write, since the kernel refuses that.
_OPENERS = {
    "ctypes": [_Opener("ctypes:CDLL.__init__", (1, "name"), searches=True)],
    "torch": [
        _Opener("torch._C:PyTorchFileWriter.__init__", (1, ""), "replace"),
        _Opener("torch._C:PyTorchFileReader.__init__", (1, "")),
        _Opener("torch._C:ScriptModule.save", (1, "filename"), "replace"),
        _Opener("torch._C:ScriptFunction.save", (1, "filename"), "replace"),
        _Opener("torch._C:import_ir_module", (1, "")),
        _Opener("torch:from_file", (0, "filename"), mode=(1, "shared")),
        _Opener("torch:UntypedStorage.from_file", (0, "filename"), mode=(1, "shared")),
        _Opener("torch.distributed:FileStore.__init__", (1, "file_name"), "edit"),
    ],
    "safetensors": [
        _Opener("safetensors:serialize_file", (1, "filename"), "replace"),
        _Opener("safetensors:safe_open", (0, "filename")),
    ],
    "tokenizers": [
        _Opener("tokenizers:Tokenizer.save", (1, "path"), "replace"),
        _Opener("tokenizers:Tokenizer.from_file", (0, "path")),
    ],
    "sentencepiece": [_Opener("sentencepiece:SentencePieceProcessor.LoadFromFile", (1, "arg"))],
    "h5py": [_Opener("h5py:File.__init__", (1, "name"), mode=(2, "mode"))],
    "pyarrow": [
        _Opener("pyarrow:memory_map", (0, "path"), mode=(1, "mode")),
        _Opener("pyarrow:OSFile", (0, "path"), mode=(1, "mode")),
        _Opener("pyarrow:input_stream", (0, "source")),
        _Opener("pyarrow:output_stream", (0, "source"), "replace"),
    ],
    "pyarrow.parquet": [
        _Opener("pyarrow.parquet:ParquetWriter.__init__", (1, "where"), "replace"),
        _Opener("pyarrow.parquet:ParquetFile.__init__", (1, "source")),
        _Opener("pyarrow.parquet:read_table", (0, "source")),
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


def place(overlay: Overlay, path: Any, access: Access = "read") -> Any:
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


def _is_same_on_disk(path: Any, entry: Entry) -> bool:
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


def command(overlay: Overlay, words: Sequence[Any], cwd: Any = None) -> list[Any]:
    """Return a command to be run in `cwd`, in which each word that names a file of the overlay has its place."""
    is_python = bool(words) and re.fullmatch(r"python[\d.]*", os.path.basename(os.fsdecode(words[0]))) is not None

    def placed(word: Any) -> Any:
        text = os.fsdecode(word)
        # A Python has the overlay once it has found its script. A bare word is more likely a command than a file.
        if not (text.endswith(".py") if is_python else "/" in text or "." in text):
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
                setattr(owner, name, _class_made_by(call, real))
            else:
                setattr(owner, name, staticmethod(call) if owner_name and opener.path[0] == 0 else call)


def _class_made_by(make: Callable[..., Any], real: type) -> type:
    """Return what stands for a native class, whose constructor cannot be replaced."""

    class Maker(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return make(*args, **kwargs)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real)

    return Maker(real.__name__, (), {"__module__": real.__module__, "__doc__": real.__doc__})


def _with_place(overlay: Overlay, real: Callable[..., Any], opener: _Opener) -> Callable[..., Any]:
    @functools.wraps(real, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        access = opener.access
        if opener.mode is not None:
            access = _ACCESS_BY_MODE.get(_argument(opener.mode, args, kwargs), "edit")
        position, keyword = opener.path
        path = _argument(opener.path, args, kwargs)
        if opener.searches and "/" not in str(path):
            return real(*args, **kwargs)
        if position < len(args):
            args = (*args[:position], place(overlay, path, access), *args[position + 1 :])
        elif keyword in kwargs:
            kwargs[keyword] = place(overlay, path, access)
        return real(*args, **kwargs)

    return call


def _argument(where: tuple[int, str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    position, keyword = where
    return args[position] if position < len(args) else kwargs.get(keyword)


def _redirect_extensions(overlay: Overlay) -> None:
    """The system's loader opens a compiled module, which the program may have built itself."""
    load = _imp.create_dynamic

    def load_from_place(spec: Any, *args: Any) -> Any:
        if (found := place(overlay, spec.origin)) != spec.origin:
            spec = copy.copy(spec)
            spec.origin = found
        return load(spec, *args)

    _imp.create_dynamic = load_from_place


def _redirect_sqlite(overlay: Overlay) -> None:
    sqlite = sys.modules["sqlite3"]
    real = sqlite.connect

    def database_place(path: str, access: Access) -> str:
        for journal in (f"{path}-wal", f"{path}-journal"):  # they may hold its last transactions
            if access != "read" and os.path.exists(journal):
                place(overlay, journal, access)
        return str(place(overlay, path, access))

    @functools.wraps(real)
    def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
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

    vars(sqlite)["connect"] = vars(sqlite.dbapi2)["connect"] = connect


def _has_write_ahead_log(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(19)[18:] == b"\2" and os.access(path, os.W_OK)  # SQLite's "file format write version"
    return False


def _redirect_sockets(overlay: Overlay) -> None:
    socket = sys.modules["socket"]

    def redirect(name: str) -> None:
        real = getattr(socket.socket, name)

        def call(instance: Any, address: Any) -> Any:
            is_path = instance.family == socket.AF_UNIX and isinstance(address, str) and address[:1] not in "\0"
            if not is_path:
                return real(instance, address)
            entry = overlay.find(address)
            if entry.is_real or (entry.kind == stat.S_IFSOCK and not entry.has_copy):
                return real(instance, address)
            found = overlay.place_to_write(entry) if name == "bind" and not entry.kind else entry.place
            # An address has at most 107 bytes, which a place in the overlay may exceed.
            folder = system.open(os.path.dirname(found), os.O_PATH)
            try:
                result = real(instance, f"/proc/self/fd/{folder}/{os.path.basename(found)}")
            finally:
                os.close(folder)
            if name == "bind":
                bound[instance] = address
            return result

        setattr(socket.socket, name, call)

    bound: weakref.WeakKeyDictionary[object, str] = weakref.WeakKeyDictionary()
    real_name = socket.socket.getsockname
    socket.socket.getsockname = lambda instance: bound.get(instance) or real_name(instance)
    for name in ("bind", "connect", "connect_ex"):
        redirect(name)


def _redirect_temp(overlay: Overlay) -> None:
    """Compilers work in the temporary folder, and the program may choose another than the one that it was given."""
    tempfile = sys.modules["tempfile"]
    real = tempfile.gettempdir
    vars(tempfile)["gettempdir"] = functools.wraps(real)(lambda: temporary_folder(overlay, real()))
