"""The caches that outlast a dry run, because nothing in them is made up.

Those of downloads and builds stay real, since native code fills them. Triton's cache and ours lie under the overlay
like any other folder: they may share theirs with the user's files, and a tuner may save its made-up times in them.
After a run, only what a compiler has produced is copied back.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import json
import os
import re
import sysconfig
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tritoncompat._base import files
from tritoncompat._base.processes.child import PACKAGE
from tritoncompat._tools.program import inductor_cache
from tritoncompat._triton import cache, knobs

ANY_NAME = ".*"

_GROUP = "__grp__"  # Triton's list of a kernel's files
_TRITONS_NAMES = r"[0-9a-f]{32}|[0-9a-f]{64}|[A-Z2-7]{52}|[\w-]{43}|tritoncompat"  # each release spells its keys anew
_OUR_NAMES = r"[0-9a-f]{2}|written|claims|jobs"
_HUBS_NAMES = r"(models|datasets|spaces|kernels)--.*|blobs|tmp\w+|\.locks|CACHEDIR\.TAG|version\w*\.txt"
_INDUCTORS_NAMES = r"\w\w|triton|fxgraph|aotautograd|cache|locks|dynamo"
_FOLDER_NAMES = r"[^.]+"


def of_downloads_and_builds() -> dict[str, str]:
    """Return the folder of each cache of downloads or builds, with a pattern for the names in it that it owns."""

    def folder(variable: str, *default: str) -> str:
        return os.path.expanduser(os.environ.get(variable) or os.path.join(*default))

    shared = folder("XDG_CACHE_HOME", "~/.cache")
    hugging_face = folder("HF_HOME", shared, "huggingface")
    found = {
        folder("HF_HUB_CACHE", folder("HUGGINGFACE_HUB_CACHE", hugging_face, "hub")): _HUBS_NAMES,
        folder("HF_XET_CACHE", hugging_face, "xet"): _FOLDER_NAMES,
        os.path.join(folder("TORCH_HOME", shared, "torch"), "hub"): ANY_NAME,
        folder("TORCH_EXTENSIONS_DIR", shared, "torch_extensions"): _FOLDER_NAMES,
    }
    if os.path.isdir(compiler_cache := folder("CCACHE_DIR", shared, "ccache")):
        found[compiler_cache] = _FOLDER_NAMES
    # A variable that names the project's folder, or the home, must not turn all of it into a cache.
    general = [Path(each).resolve() for each in (os.getcwd(), os.path.expanduser("~"), tempfile.gettempdir())]
    resolved = {os.path.realpath(path): names for path, names in found.items()}
    return {path: names for path, names in resolved.items() if not any(each.is_relative_to(path) for each in general)}


def of_compilers() -> dict[str, str]:
    """Return the folders of Triton's cache and ours, each with a pattern for the names in it that it owns."""
    tritons, ours = _compilers_folders()
    if tritons == ours:
        return {tritons: f"{_TRITONS_NAMES}|{_OUR_NAMES}"}
    return {tritons: _TRITONS_NAMES, ours: _OUR_NAMES}


def of_inductor() -> dict[str, str]:
    """Return the folder of Inductor's cache, with a pattern for the names in it that it owns."""
    return {os.path.realpath(inductor_cache.folder()): _INDUCTORS_NAMES}


def is_cached(path: str, caches: dict[str, str]) -> bool:
    """Say whether a file belongs to one of these caches, or lies in a folder that is named as one."""
    if not {".cache", ".pytest_cache", "__pycache__"}.isdisjoint(path.split("/")):
        return True
    for folder, names in caches.items():
        outermost = path.removeprefix(f"{folder}/").partition("/")[0]
        if path.startswith(f"{folder}/") and re.fullmatch(names, outermost):
            return True
    return False


def keep_compiled(copies: str, paths: Iterable[str]) -> None:
    """Copy what compilers have produced from the overlay's tree `copies`, which has `paths`, to the real caches."""
    tritons, ours = _compilers_folders()

    def keep(path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        files.replace(path, Path(copies + path).read_bytes(), is_durable=False)

    for path in paths:
        folder, name = os.path.split(path)
        parent, key = os.path.split(folder)
        is_tritons = parent == tritons and re.fullmatch(_TRITONS_NAMES, key)
        with contextlib.suppress(OSError, ValueError, LookupError):  # a cache that cannot be written costs only time
            if is_tritons and name.startswith(_GROUP):
                # The group's files are the keys of a dict, or on Triton's main branch a list.
                for member in json.loads(Path(copies + path).read_bytes())["child_paths"]:
                    own = os.path.join(folder, os.path.basename(member))
                    if os.path.exists(copies + own):
                        keep(own)
                keep(path)  # last, since Triton takes it to mean that the kernel is whole
            elif is_tritons and name.endswith(".so"):
                keep(path)
            elif parent == ours and re.fullmatch(r"[0-9a-f]{64}\.json", key + name):
                keep(path)
                cache.note_entry(ours, os.path.getsize(path))
            elif name.endswith(".pyc") and _is_bytecode_of_installed(folder):
                keep(path)


def _compilers_folders() -> tuple[str, str]:
    """Return the folder of Triton's cache, and that of ours."""
    return os.path.realpath(knobs.cache_directory()), os.path.realpath(cache.directory())


def _is_bytecode_of_installed(folder: str) -> bool:
    """Say whether a folder holds the bytecode of an installed package.

    Some installers leave that to the first import. If it were not kept, each run would compile all of torch again.
    """
    prefix = os.environ.get("PYTHONPYCACHEPREFIX")
    if prefix and Path(folder).is_relative_to(os.path.realpath(prefix)):
        return True
    package, name = os.path.split(folder)
    return name == "__pycache__" and os.path.isdir(package) and _is_installed(package)


@functools.cache
def _is_installed(folder: str) -> bool:
    if folder in map(os.path.realpath, (PACKAGE, sysconfig.get_path("stdlib"))):
        return True
    parent = os.path.dirname(folder)
    return bool(glob.glob("*.dist-info", root_dir=folder)) or (parent != folder and _is_installed(parent))
