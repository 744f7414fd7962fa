"""Copy kernels from the bundle in use into Triton's cache, each when it is first missed.

Triton's cache holds absolute paths, so a folder of it cannot simply be moved. A bundle is only ever read.
"""

from __future__ import annotations

import atexit
import collections
import functools
import hashlib
import os
import platform
import re
import sys
from collections.abc import Callable

from triton.runtime.cache import FileCacheManager

from tritoncompat._base import files, settings
from tritoncompat._base.messages import printable, warn
from tritoncompat._triton import backends, knobs
from tritoncompat._triton.compile import bundles, keys, omissions
from tritoncompat._triton.protocols import CacheManager, SourceLike
from tritoncompat._triton.targets import Resources, Target
from tritoncompat.errors import InputError

# The groups of kernels that read an object with no description. No key can tell that a bundle's is up to date.
_undescribed: set[str] = set()


class _Bundle:
    """One bundle, with a count of what it lacked. Only its first problem is warned of."""

    def __init__(self, folder: str) -> None:
        self._folder = os.path.realpath(folder)
        self._has_warned = False
        self._misses: collections.Counter[str] = collections.Counter()
        self.used_by_inductor: set[str] = set()
        self.manifest = bundles.Manifest("")
        try:
            self.manifest = bundles.read(folder)
        except InputError as error:
            self._warn(f"cannot be used: {error}")
        atexit.register(self._report_misses)

    def supply(self, manager: CacheManager, key: str, wanted: str = "") -> bool:
        """Copy the files of a key through a cache manager, and return whether the bundle had them."""
        folder = key if key in self.manifest.entries else self._driver_module(wanted)
        entry = self.manifest.entries.get(folder)
        if entry is not None and entry.group in _undescribed:
            return False
        # Before 3.4 the name of a C module does not say which Python it is for.
        if entry is None or (entry.group is None and self.manifest.python != bundles.THIS_PYTHON):
            return False
        try:
            contents = files.retrying(functools.partial(self._read, folder, entry))
            if entry.group is None and any(map(_needs_newer_glibc, contents.values())):
                return False  # up to 3.3, Triton would keep it and never build its own
            paths = {name: manager.put(content, name) for name, content in contents.items()}
            if entry.group is not None:
                manager.put_group(entry.group, paths)
        except InputError as error:
            self._warn(f"is damaged: {error}. {bundles.FORMAT.cure}")
            return False
        except OSError as error:
            self._warn(f"cannot be copied into Triton's cache: {error}.")
            return False
        return True

    def note_miss(self, name: str, target: Target) -> None:
        if not self._misses:
            self.warn_of_difference(target)
        self._misses[name] += 1

    def warn_of_difference(self, target: Target) -> None:
        if difference := self._difference(target):
            self._warn(difference)

    def _driver_module(self, name: str) -> str:
        """Return the folder of the driver's C module, if that is the file with this name, or "".

        It is not found by its key, in which newer releases put the machine's library folders, to no effect on it.
        """
        if not name.startswith("cuda_utils.") or self.manifest.triton != backends.build_name():
            return ""
        return next((folder for folder, entry in self.manifest.entries.items() if name in entry.files), "")

    def _read(self, folder: str, entry: bundles.Entry) -> dict[str, bytes]:
        """Return an entry's files by name. One may be a link to anywhere, since its digest is checked."""
        contents = {}
        for name, digest in entry.files.items():
            path = os.path.join(self._folder, folder, name)
            if not os.path.isfile(path):
                problem = "is a link that leads to no file" if os.path.islink(path) else "is missing"
                raise InputError(f"{folder}/{name} {problem}")
            with open(path, "rb") as file:
                contents[name] = file.read()
            if hashlib.sha256(contents[name]).hexdigest() != digest:
                raise InputError(f"{folder}/{name} has changed")
        return contents

    def _difference(self, target: Target) -> str:
        """Say why the whole bundle does not suit this process, if it is not just one kernel that it lacks."""
        manifest = self.manifest
        name = str(target)
        if manifest.triton != backends.build_name():
            return f"was built for Triton {manifest.triton}, and this is {backends.build_name()}."
        if name not in manifest.targets:
            return f"was built for {', '.join(manifest.targets)}, and this GPU is {name}."
        if manifest.targets[name] != backends.toolchain(target):
            return f"was built with {manifest.targets[name]}, and this is {backends.toolchain(target)}."
        if manifest.variables != backends.compile_variables():
            return f"was built with the variables {manifest.variables}, and these are {backends.compile_variables()}."
        if target.backend == "hip" and manifest.triton_path not in (None, backends.triton_folder()):
            where = f"was built with Triton in {manifest.triton_path}, and this is in {backends.triton_folder()}."
            return f"{where} That folder is part of the key of each AMD kernel."
        return ""

    def _warn(self, problem: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"The bundle {self._folder} {problem} What it cannot supply is compiled.")

    def _report_misses(self) -> None:
        if self._has_warned or sys.stderr is None:
            return
        folder = printable(self._folder)
        used = self.used_by_inductor
        had = len(used & self.manifest.entries.keys())
        if had < len(used):
            print(
                f"tritoncompat: the bundle {folder} has {had} of the {len(used)} kernels of Inductor's.",
                file=sys.stderr,
            )
        if self._misses:
            names = ", ".join(f"{name} ({count})" for name, count in self._misses.most_common())
            print(
                f"tritoncompat: {self._misses.total()} kernel(s) were compiled because the bundle {folder} lacks "
                f"them: {names}. Warm it with the sizes, types and paths of this run.",
                file=sys.stderr,
            )


def _needs_newer_glibc(module: bytes) -> bool:
    needed = [(int(major), int(minor)) for major, minor in re.findall(rb"\0GLIBC_(\d+)\.(\d+)", module)]
    library, version = platform.libc_ver()
    return bool(needed) and (library != "glibc" or max(needed) > tuple(map(int, version.split(".")[:2])))


_open = functools.cache(_Bundle)


def _in_use() -> _Bundle | None:
    folder = settings.bundle()
    return None if folder is None else _open(folder)


def whole_hash(tritons: Callable[[SourceLike], str], source: SourceLike) -> str:
    """Return Triton's hash of an `ASTSource`, with a digest of what it leaves out. A bundle's kernels go by this."""
    omission = omissions.omission(source)
    if omission is None:
        return tritons(source)
    # Files that replace a kernel's IR lie in a folder that is named by Triton's own hash.
    is_dumping = knobs.is_on("compilation.dump_ir", "TRITON_KERNEL_DUMP")
    is_overriding = knobs.is_on("compilation.override", "TRITON_KERNEL_OVERRIDE")
    if not omission.complete or is_dumping or is_overriding:
        _undescribed.add(f"{keys.file_stem(source.name)}.json")
    if is_dumping or is_overriding:
        return tritons(source)
    return hashlib.sha256(f"{tritons(source)}-{omission.digest}".encode()).hexdigest()


def supply(manager: CacheManager, wanted: str = "", *, named_by: CacheManager | None = None) -> bool:
    """Give one of Triton's cache managers the files for its key, or for that of the manager `named_by`.

    Return whether the bundle had them.
    """
    bundle = _in_use()
    # A remote manager keeps its key in the manager of its local copies. One for overrides has no lock path.
    keyed = named_by or manager
    local = getattr(keyed, "_file_cache_manager", keyed)
    if bundle is None or not hasattr(local, "key") or getattr(local, "lock_path", "") is None:
        return False
    return bundle.supply(manager, local.key, wanted)


def supply_named(name: str, cache: str) -> None:
    """Copy every kernel of this name into the cache in a folder."""
    if (bundle := _in_use()) is None:
        return
    for key, entry in bundle.manifest.entries.items():
        if entry.group != f"{name}.json":
            continue
        with knobs.switched(None if cache == knobs.cache_directory() else "TRITON_CACHE_DIR", cache):
            manager = FileCacheManager(key)
        if not manager.has_file(f"__grp__{entry.group}"):
            bundle.supply(manager, key)


def note_use(key: str, target: Target) -> None:
    """Count a kernel of Inductor's. One line at exit gives the share that the bundle has, unless that is all."""
    if (bundle := _in_use()) is not None:
        if not bundle.used_by_inductor:
            bundle.warn_of_difference(target)
        bundle.used_by_inductor.add(key)


def note_miss(name: str, target: Target) -> None:
    """Count a kernel that had to be compiled. One line at exit names them all."""
    if (bundle := _in_use()) is not None:
        bundle.note_miss(name, target)


def needs_asking() -> bool:
    """Say whether there is a bundle in which Triton does not look by itself, as it does under `install`."""
    return settings.bundle() is not None and not hasattr(FileCacheManager.get_group, "__wrapped__")


def supply_modules() -> None:
    """Copy all C modules, which are few and small. Without `install`, nothing tells us when Triton misses one."""
    if (bundle := _in_use()) is None:
        return
    for key, entry in bundle.manifest.entries.items():
        if entry.group is None:
            manager = FileCacheManager(key)
            if not all(manager.has_file(name) for name in entry.files):
                bundle.supply(manager, key)


def too_big(cache_key: str) -> Resources | None:
    """Return what a config takes that the bundle left out because it did not fit."""
    bundle = _in_use()
    figures = None if bundle is None else bundle.manifest.too_big.get(cache_key)
    return None if figures is None else Resources(*figures)
