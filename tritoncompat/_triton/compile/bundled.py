"""Copy kernels from the bundle in use into Triton's cache, each when it is first missed.

Triton's cache holds absolute paths, so a folder of it cannot simply be moved. A bundle is only ever read.
"""

from __future__ import annotations

import functools
import hashlib
import os
from typing import Any

import triton
from triton.runtime.cache import FileCacheManager

from tritoncompat._host import driver
from tritoncompat._model import bundles, settings
from tritoncompat._model.results import Resources
from tritoncompat._triton.compile import identity
from tritoncompat.errors import InputError, warn


class _Bundle:
    def __init__(self, folder: str) -> None:
        self._folder = os.path.realpath(folder)
        self._has_warned = False
        self._checked_kinds: set[str] = set()
        self.manifest = bundles.Manifest("")
        try:
            self.manifest = bundles.read(folder)
        except InputError as error:
            self._warn(f"cannot be used: {error}")

    def supply(self, manager: Any, wanted: str = "") -> bool:
        folder = manager.key if manager.key in self.manifest.entries else self._driver_module(wanted)
        entry = self.manifest.entries.get(folder)
        if entry is None:
            return False
        # Before 3.4 the name of a C module does not say which Python it is for.
        if entry.group is None and self.manifest.python != bundles.THIS_PYTHON:
            return False
        try:
            contents = {name: self._read(folder, name, digest) for name, digest in entry.files.items()}
            paths = {name: manager.put(content, name) for name, content in contents.items()}
            if entry.group is not None:
                manager.put_group(entry.group, paths)
        except OSError as error:
            self._warn(f"is damaged: {error}. {bundles.FORMAT.cure}")
            return False
        return True

    def _driver_module(self, name: str) -> str:
        """Its folder, or "". Newer releases put the machine's library folders in its key, which do not change it."""
        if not name.startswith("cuda_utils.") or self.manifest.triton != identity.build_name():
            return ""
        return next((folder for folder, entry in self.manifest.entries.items() if name in entry.files), "")

    def _read(self, folder: str, name: str, digest: str) -> bytes:
        path = os.path.realpath(os.path.join(self._folder, folder, name))
        if not path.startswith(self._folder + os.sep) or not os.path.isfile(path):
            raise OSError(f"it has no file {folder}/{name}")
        with open(path, "rb") as file:
            content = file.read()
        if hashlib.sha256(content).hexdigest() != digest:
            raise OSError(f"{folder}/{name} has changed")
        return content

    def explain_miss(self) -> None:
        """Warn if it is the bundle that does not suit this process, and not just one kernel that it lacks."""
        device = driver.device() if driver.running_driver() is not None else None
        if device is None or self._has_warned or device.kind in self._checked_kinds:
            return
        self._checked_kinds.add(device.kind)
        manifest, target = self.manifest, triton.runtime.driver.active.get_current_target()
        name = identity.target_name(target)
        if manifest.triton != identity.build_name():
            self._warn(f"was built for Triton {manifest.triton}, and this is {identity.build_name()}.")
        elif name not in manifest.targets:
            self._warn(f"was built for {', '.join(manifest.targets)}, and this GPU is {name}.")
        elif manifest.targets[name] != identity.toolchain(target):
            self._warn(f"was built with {manifest.targets[name]}, and this is {identity.toolchain(target)}.")
        elif manifest.variables != identity.variables():
            self._warn(f"was built with the variables {manifest.variables}, and these are {identity.variables()}.")

    def _warn(self, problem: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = f"The bundle {self._folder} {problem} What it cannot supply is compiled."
            warn(message)


_open = functools.cache(_Bundle)


def _in_use() -> _Bundle | None:
    folder = settings.bundle()
    return None if folder is None else _open(folder)


def supply(manager: Any, wanted: str = "") -> bool:
    """Give one of Triton's cache managers the files for its key, and return whether the bundle had them."""
    bundle = _in_use()
    if bundle is None or not isinstance(manager, FileCacheManager) or manager.lock_path is None:
        return False
    if bundle.supply(manager, wanted):
        return True
    bundle.explain_miss()
    return False


def needs_asking() -> bool:
    """Whether there is a bundle in which Triton does not look by itself, as it does under `install`."""
    return settings.bundle() is not None and not hasattr(FileCacheManager.get_group, "__wrapped__")


def supply_modules() -> None:
    """Without `install`, nothing tells us when Triton misses a C module. They are few and small."""
    bundle = _in_use()
    for key, entry in bundle.manifest.entries.items() if bundle is not None else ():
        manager = FileCacheManager(key) if entry.group is None else None
        if bundle is not None and manager is not None and not all(map(manager.has_file, entry.files)):
            bundle.supply(manager)


def too_big(cache_key: str) -> Resources | None:
    """What a config takes that the bundle left out because it did not fit."""
    bundle = _in_use()
    figures = None if bundle is None else bundle.manifest.too_big.get(cache_key)
    return None if figures is None else Resources(*figures)
