"""Read the JSON files that users keep, and say plainly what is wrong with one that cannot be read."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from typing import Any

from tritoncompat.errors import InputError


@dataclass(frozen=True)
class Format:
    """A kind of file.

    `field` is one that only its files have, `largest` is their limit in bytes, and `cure` says what to do about a bad
    one. If it `began_unversioned`, a file with no `schema_version` is of version 1.
    """

    noun: str
    field: str
    version: int
    largest: int
    cure: str
    began_unversioned: bool = False


def read(path: str, kind: Format) -> dict[str, Any]:
    """Return the file's object. Raise unless it is of this kind, with a `schema_version` that this release reads."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            content = file.read(kind.largest + 1) if size <= kind.largest else b""
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if max(size, len(content)) > kind.largest:
        raise InputError(f"{path} is over {kind.largest // 2**20} MiB, the limit for a {kind.noun}. {kind.cure}")
    data = _parse(path, content, kind)
    not_this_kind = InputError(f"{path} is JSON, but not a tritoncompat {kind.noun}. {kind.cure}")
    if not isinstance(data, dict):
        raise not_this_kind
    version = data.get("schema_version", 1 if kind.began_unversioned else None)
    if type(version) is not int or version < 1:
        raise not_this_kind
    if version > kind.version:
        raise InputError(
            f"{path} has the newer schema version {version}, and this release reads up to {kind.version}. "
            "Upgrade tritoncompat."
        )
    if kind.field not in data:
        raise not_this_kind
    return data


def _parse(path: str, content: bytes, kind: Format) -> object:
    # PowerShell's `>` writes UTF-16, and its -Encoding utf8 a BOM. A cut can fall inside a character.
    text = content.decode(json.detect_encoding(content), errors="replace").strip()
    if not text:
        raise InputError(f"{path} is empty. {kind.cure}")
    try:
        return json.loads(text)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a tritoncompat {kind.noun}. {kind.cure}") from None
    except ValueError as error:
        if text[0] not in "{[":
            problem = f"is not JSON: it starts with {text[:30]!r}"
        elif "\n<<<<<<< " in text:
            problem = "has an unresolved merge conflict"
        elif isinstance(error, json.JSONDecodeError) and _breaks_off(error):
            problem = f"is truncated: the JSON breaks off after {len(content):,} bytes"
        else:
            problem = f"is not valid JSON: {error}"
        raise InputError(f"{path} {problem}. {kind.cure}") from error


def _breaks_off(error: json.JSONDecodeError) -> bool:
    """Say whether the text ends in the middle of the value at which the parser stopped."""
    if error.msg.startswith("Unterminated string"):
        return True
    rest = error.doc[error.pos :]
    return error.msg != "Extra data" and not any(mark in rest for mark in "\n]}")
