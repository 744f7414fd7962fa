"""`scan`: show what breaks on this Triton, and with `--fix` rewrite what can be shown to keep its meaning."""

from __future__ import annotations

import gc
import os
import stat
from collections.abc import Sequence
from pathlib import Path

from tritoncompat._base import files
from tritoncompat._tools.scan import edits, findings, patches
from tritoncompat._tools.scan.findings import Repair
from tritoncompat._tools.scan.output import CopiedGlobal, ScanJson, SkippedFile, conclusion, render
from tritoncompat._triton.targets import Target

__all__ = ["conclusion", "render", "scan"]

_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def scan(
    paths: Sequence[str], targets: Sequence[Target], *, fix: bool, diff: bool, exclude: Sequence[str] = ()
) -> tuple[ScanJson, bytes]:
    """Return the JSON, and with `diff` the patch, in which each file keeps its own encoding."""
    gc.disable()  # syntax trees have no cycles, and searching them for some takes a third of the time
    try:
        result = findings.scan(paths, targets, exclude)
        data: ScanJson = {"triton": result.triton, "files": result.files, "findings": result.findings}
        if not fix and not diff:
            return data, b""
        patch = _repair_all(result, data, in_place=not diff)
        if data["fixed"]:
            data["findings"] = findings.scan(paths, targets, exclude).findings
        return data, patch
    finally:
        gc.enable()


def _repair_all(result: findings.Scan, data: ScanJson, *, in_place: bool) -> bytes:
    """Rewrite the files, or return the patch that would. What was done is added to `data`."""
    fixed = 0
    patch = b""
    skipped: list[SkippedFile] = []
    copied: list[CopiedGlobal] = []
    # Symbolic links may lead to one file more than once.
    by_real_path = {os.path.realpath(repair.source.path): repair for repair in result.repairs}
    for repair in by_real_path.values():
        path = repair.source.path
        try:
            if in_place:
                _rewrite(repair)
                fixed += repair.count
            else:
                patch += _patch_of(repair)
        except OSError as error:
            skipped.append({"file": path, "reason": error.strerror or str(error)})
        except ValueError as error:
            skipped.append({"file": path, "reason": str(error)})
        else:
            copied += [{"file": path, "name": name} for name in repair.copied]
    data["fixed"] = fixed
    data["skipped"] = skipped
    data["copied"] = copied
    data["searched"] = result.project.searched() if copied else None
    return patch


def _patch_of(repair: Repair) -> bytes:
    old = Path(repair.source.path).read_bytes()
    return patches.unified(repair.source.path, old, edits.applied(repair.source, old, repair.edits))


def _rewrite(repair: Repair) -> None:
    """Replace a file with its fixed text. Raise ValueError, with the reason, for one that must stay as it is."""
    path = os.path.realpath(repair.source.path)  # a symbolic link stays a link
    status = os.stat(path)
    # The new file is renamed over the old one, which the old one's mode would not stop. Nor does any mode stop root.
    if not status.st_mode & _WRITE_BITS or not os.access(path, os.W_OK):
        raise ValueError("it is read-only. Make it writable, or use --diff")
    if status.st_nlink > 1:
        raise ValueError(
            f"it has {status.st_nlink} hard links, as a file from uv's or conda's cache does, and a fix would either "
            "change them all or part them. Put a copy in its place, or use --diff"
        )
    files.replace(path, edits.applied(repair.source, Path(path).read_bytes(), repair.edits))
