"""Keep polyfilled kernels in Triton's cache, where a later `run` finds them and stock Triton does not.

Whether a kernel needs a polyfill shows only in the front end, after its key has been made. So it keeps that key, and
its folder. But Triton finds a kernel by the file that lists its parts, the group, and that gets another name. Workers,
bundles and remote caches all go by groups, so none of them needs to know.
"""

from __future__ import annotations

import functools
import hashlib
import json
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from importlib import resources
from pathlib import Path
from typing import Any

from triton.compiler import ASTSource, compiler
from triton.runtime import cache

from tritoncompat._base import patching
from tritoncompat._install.polyfills import usage
from tritoncompat._shim.language.builtin import source_digest
from tritoncompat._triton import knobs
from tritoncompat._triton.compile import keys, omissions
from tritoncompat._triton.protocols import CacheManager, CompiledKernelLike, JitFunction, SourceLike

GROUP_PREFIX = "polyfilled."

_FIELD = "tritoncompat_polyfills"
"""The field of a kernel's metadata that has the digest of the polyfills, and their uses.

Until the kernel is stored, its cache manager holds that record in an attribute of the same name.
"""

Group = Mapping[str, str]
"""The path of each of a kernel's files, by its name."""


class _ThreadState(threading.local):
    manager: CacheManager | None = None
    """The manager of the compile that has last looked in the cache."""


_thread = _ThreadState()
_functions: weakref.WeakValueDictionary[int, JitFunction] = weakref.WeakValueDictionary()


@functools.cache
def digest() -> str:
    """Return a digest of the code that polyfills run. It goes by content, so that machines can share a cache."""
    hasher = hashlib.sha256(source_digest().encode())
    folder = resources.files("tritoncompat._install.polyfills")  # which may lie in an archive
    for directory in (folder, folder / "entries", folder / "rules"):
        for file in sorted(directory.iterdir(), key=lambda file: file.name):
            if file.name.endswith(".py"):
                hasher.update(file.read_bytes())
    return hasher.hexdigest()


def digest_with(kernel: JitFunction) -> str:
    """Return a digest of the polyfills, and of all that a kernel reads."""
    return hashlib.sha256((digest() + keys.Description(kernel).text).encode()).hexdigest()[:32]


def keep_apart(undo: ExitStack) -> None:
    """Have Triton's cache managers store and find polyfilled kernels under their other name."""
    patched = undo.enter_context(ExitStack())  # a custom class may turn up after `undo` has been handed on
    watched: list[type] = []

    def watch(kind: type) -> None:
        for base in kind.__mro__:
            if base not in watched and base is not cache.CacheManager:
                watched.append(base)
                for name, around in (("get_group", _get_group), ("put_group", _put_group)):
                    if name in vars(base):
                        patching.wrap(patched, base, name, around)

    def get_cache_manager(original: Callable[[str], object], key: str) -> object:
        manager = original(key)
        watch(type(manager))  # TRITON_CACHE_MANAGER may name any class
        return manager

    watch(cache.FileCacheManager)
    watch(cache.RemoteCacheManager)
    patching.wrap(undo, compiler, "get_cache_manager", get_cache_manager)
    # This library's own cache of figures has it in its keys.
    patching.replace(undo, ASTSource, "polyfills_digest", property(lambda source: digest()))
    undo.callback(_forget_polyfilled_kernels)


def is_keeping_apart() -> bool:
    """Say whether `keep_apart` is in force."""
    return "polyfills_digest" in vars(ASTSource)


def take_manager() -> CacheManager | None:
    """Return the cache manager of the compile whose front end is starting. A front end that runs alone has none."""
    manager = _thread.manager
    _thread.manager = None
    return manager


def mark_as_polyfilled(manager: CacheManager, source: SourceLike, uses: set[usage.Use]) -> None:
    """Record that the kernel which this manager is about to store has needed polyfills."""
    # Without a digest it is stored, since Triton loads it from there, and never found again.
    vars(manager)[_FIELD] = {"digest": digest() if _is_all_in_key(source) else "", "uses": sorted(uses)}


def polyfills_of(kernel: CompiledKernelLike) -> set[str]:
    """Return the names of the entries that a compiled kernel has needed."""
    record = getattr(kernel.metadata, _FIELD, None)
    return set() if record is None else {name for name, _ in record["uses"]}


def remember(function: JitFunction) -> None:
    """Record a jitted function that is about to be compiled, so that `uninstall` finds its kernels."""
    _functions[id(function)] = function  # hashing a jitted function would compute its key


def remembered() -> list[JitFunction]:
    """Return the jitted functions that have been compiled while the polyfills were on, and are still alive."""
    return list(_functions.values())


def kernel_tables(function: Any) -> Iterator[dict[object, Any]]:
    """Yield the tables in which a jitted function keeps its compiled kernels, one for each device."""
    if hasattr(function, "device_caches"):
        yield from (caches[0] for caches in function.device_caches.values())
    else:
        yield from getattr(function, "cache", {}).values()


def _is_all_in_key(source: SourceLike) -> bool:
    """Say whether the key has every value that the kernel reads. It lacks them while IR is dumped or overridden."""
    omission = omissions.omission(source)
    if omission is None:
        return True
    is_dumping = knobs.is_on("compilation.dump_ir", "TRITON_KERNEL_DUMP")
    is_overriding = knobs.is_on("compilation.override", "TRITON_KERNEL_OVERRIDE")
    return omission.complete and not is_dumping and not is_overriding


def _get_group(original: Callable[[object, str], Group | None], manager: CacheManager, name: str) -> Group | None:
    if name.startswith(GROUP_PREFIX):  # a subclass is passing our call on
        return original(manager, name)
    group = original(manager, name) or _polyfilled(original(manager, GROUP_PREFIX + name), name)
    _thread.manager = manager
    return group


def _polyfilled(group: Group | None, name: str) -> Group | None:
    """Return a polyfilled group as Triton expects one, and note its uses. Return None if other code has made it."""
    files = dict(group or {})
    try:
        files[name] = files.pop(GROUP_PREFIX + name)
        record = json.loads(Path(files[name]).read_text())[_FIELD]
    except (OSError, ValueError, KeyError):
        return None  # it is compiled again, as Triton does with a damaged group
    if record["digest"] != digest():
        return None
    usage.note_all(usage.Use(*pair) for pair in record["uses"])
    return files


def _put_group(
    original: Callable[[object, str, Group], object], manager: CacheManager, name: str, group: dict[str, str]
) -> object:
    """A group is named after the file of its metadata, so that file gets the prefix too."""
    record = getattr(manager, _FIELD, None)
    if record is None or name not in group or name.startswith(GROUP_PREFIX):
        return original(manager, name, group)
    metadata = {**json.loads(Path(group[name]).read_text()), _FIELD: record}
    # Triton goes on to load the kernel from this very dict.
    group[name] = manager.put(json.dumps(metadata), GROUP_PREFIX + name, binary=False)
    renamed = {GROUP_PREFIX + name if each == name else each: path for each, path in group.items()}
    return original(manager, GROUP_PREFIX + name, renamed)


def _forget_polyfilled_kernels() -> None:
    for function in remembered():
        for table in kernel_tables(function):
            for key, kernel in list(table.items()):
                # `vars`, since asking a kernel that is still being compiled for an attribute would wait for it
                if hasattr(vars(kernel).get("metadata"), _FIELD):
                    del table[key]
