"""Turn the cache that a dry run has filled into a bundle."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from tritoncompat._base import files
from tritoncompat._tools.check.records import Bundled
from tritoncompat._tools.check.runner import DryRun
from tritoncompat._triton.compile import bundles
from tritoncompat._triton.compile.bundles import Entry, Manifest
from tritoncompat.errors import InputError

_GROUP = "__grp__"  # Triton's list of a kernel's files, by absolute path


def check_output(folder: str) -> None:
    """Make the output folder, or raise if it is neither a bundle to add to, nor new, nor empty."""
    if os.path.exists(os.path.join(folder, bundles.MANIFEST)):
        bundles.read(folder)
    elif os.path.lexists(folder) and not (os.path.isdir(folder) and all(map(_is_our_leftover, os.listdir(folder)))):
        raise InputError(f"{folder} exists and is no bundle. Name a new or empty folder, or a bundle to add to.")
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make {folder}: {error.strerror}. Name another folder.") from error


def pack(cache: str, runs: Sequence[DryRun], folder: str) -> Manifest | None:
    """Add the cache's kernels and C modules to the bundle in `folder`. Return None if nothing was launched.

    Wherever this fails, the folder is a whole bundle: its manifest names a file only once that is there.
    """
    facts = [(run.gpu, fact) for run in runs for fact in run.all(Bundled)]
    if not facts:
        return None
    _, first = facts[0]
    path = os.path.join(folder, bundles.MANIFEST)
    try:
        with files.locked(path):
            if not os.path.exists(path):
                files.replace(path, Manifest(first.triton, first.variables, triton_path=first.triton_path).text())
            manifest = bundles.read(folder)
            if (manifest.triton, manifest.python) != (first.triton, bundles.THIS_PYTHON):
                raise InputError(
                    f"{folder} is a bundle for Triton {manifest.triton} on {manifest.python}, and this is "
                    f"{first.triton} on {bundles.THIS_PYTHON}. Remove it, or name another folder."
                )
            for gpu, fact in facts:
                manifest.targets[str(gpu.target)] = fact.toolchain
                manifest.too_big.update(fact.too_big)
            for source in sorted(Path(cache).iterdir()):
                destination = Path(folder, source.name)
                if _is_whole(destination, manifest.entries.get(source.name)):
                    continue
                if entry := _copy(source, destination):
                    manifest.entries[source.name] = entry
            files.replace(path, manifest.text())
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error}. Name another folder, or make room.") from error
    return manifest


def _is_our_leftover(name: str) -> bool:
    """Say whether a file is the lock or the unfinished manifest of a `warm` that was ended."""
    return name.startswith(f".{bundles.MANIFEST}.")


def _is_whole(folder: Path, entry: Entry | None) -> bool:
    """Say whether the bundle has all files of an entry, undamaged."""
    if entry is None or not all((folder / name).is_file() for name in entry.files):
        return False
    return all(_digest(folder / name) == digest for name, digest in entry.files.items())


def _copy(source: Path, destination: Path) -> Entry | None:
    """Copy one folder of Triton's cache, and describe it.

    Return None for one with neither a whole kernel nor a C module, such as that of a config that is too big.
    """
    members = sorted(file for file in source.iterdir() if file.is_file()) if source.is_dir() else []
    group = next((file.name.removeprefix(_GROUP) for file in members if file.name.startswith(_GROUP)), None)
    if group is None and not any(file.suffix == ".so" for file in members):
        return None
    destination.mkdir(exist_ok=True)
    digests = {}
    for file in members:
        if not file.name.startswith(_GROUP):
            (destination / file.name).unlink(missing_ok=True)  # a link there would be followed
            shutil.copyfile(file, destination / file.name)
            digests[file.name] = _digest(file)
    return Entry(digests, group)


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
