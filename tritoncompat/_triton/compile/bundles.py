"""A bundle's manifest. Every schema version that was ever written must open here."""

from __future__ import annotations

import json
import os
import re
import sysconfig
from dataclasses import asdict, dataclass, field
from typing import Any

from tritoncompat._base import files
from tritoncompat.errors import InputError

MANIFEST = "manifest.json"
FORMAT = files.Format(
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
    data = files.read(path, FORMAT)
    try:
        return _checked(data)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}. {FORMAT.cure}") from None


def _checked(data: dict[str, Any]) -> Manifest:
    entries = {name: Entry(dict(entry["files"]), entry["group"]) for name, entry in data["entries"].items()}
    for name, entry in entries.items():
        for part in (name, *entry.files):
            if not _NAME.fullmatch(part):
                raise ValueError(f"{part!r} is no plain file name")
        if entry.group is not None and entry.group not in entry.files:
            raise ValueError(f"{entry.group!r} is not among the files of {name}")
    too_big = {
        key: [int(shared), int(tensor), int(threads)] for key, (shared, tensor, threads) in data["too_big"].items()
    }
    build = str(data["triton"]), dict(data["variables"]), str(data["python"])
    return Manifest(*build, dict(data["targets"]), entries, too_big, data.get("triton_path"))
