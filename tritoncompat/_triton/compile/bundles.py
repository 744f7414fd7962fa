"""A bundle's manifest. Every schema version that was ever written must open here."""

from __future__ import annotations

import json
import os
import re
import sysconfig
from dataclasses import asdict, dataclass, field

from tritoncompat._base import json_files, typed_json
from tritoncompat._triton.targets import RESOURCES
from tritoncompat.errors import InputError

MANIFEST = "manifest.json"
FORMAT = json_files.Format(
    "bundle", "entries", version=1, largest=256 * 2**20, cure="Build it again with `tritoncompat warm`."
)
THIS_PYTHON = str(sysconfig.get_config_var("SOABI"))

# One part of a path, so that no name reaches outside the bundle or the cache.
_NAME = re.compile(r"(?!\.\.?$)[^/\\\0]{1,255}")


@dataclass(frozen=True)
class Entry:
    """One folder of Triton's cache: each file's SHA-256, and for a kernel the name of the file that leads the group."""

    files: dict[str, str]
    group: str | None = None


@dataclass
class Manifest:
    """What a bundle holds, and what it was built with. docs/reference/stability.md describes the fields."""

    triton: str
    variables: dict[str, str] = field(default_factory=dict)
    python: str = THIS_PYTHON
    targets: dict[str, str] = field(default_factory=dict)
    entries: dict[str, Entry] = field(default_factory=dict)
    too_big: dict[str, list[int]] = field(default_factory=dict)
    triton_path: str | None = None

    def text(self) -> str:
        fields = {name: value for name, value in asdict(self).items() if value is not None}
        return json.dumps({"schema_version": FORMAT.version, **fields}, indent=1, sort_keys=True) + "\n"


def read(folder: str) -> Manifest:
    path = os.path.join(folder, MANIFEST)
    data = json_files.read(path, FORMAT)
    # These have defaults for a new manifest. A file that lacks one is damaged, which None in its place shows.
    required = dict.fromkeys(("variables", "python", "targets", "too_big"))
    manifest = typed_json.convert_file(Manifest, {**required, **data}, path, FORMAT.cure)
    if problem := _problem(manifest):
        raise InputError(f"{path} is damaged: {problem}. {FORMAT.cure}")
    return manifest


def _problem(manifest: Manifest) -> str:
    """Return what is wrong with a manifest whose fields have the right types, or ""."""
    for name, entry in manifest.entries.items():
        for part in (name, *entry.files):
            if not _NAME.fullmatch(part):
                return f"{part!r} is no plain file name"
        if entry.group is not None and entry.group not in entry.files:
            return f"{entry.group!r} is not among the files of {name}"
    for key, figures in manifest.too_big.items():
        if len(figures) != len(RESOURCES):
            return f"too_big.{key} does not have {len(RESOURCES)} figures"
    return ""
