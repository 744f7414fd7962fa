"""The winners file. Every schema version that was ever written must open here."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import Any

from tritoncompat._autotune.winners import entries
from tritoncompat._autotune.winners.entries import FIELDS, Entry
from tritoncompat._model import files
from tritoncompat.errors import InputError

FORMAT = files.Format(
    noun="winners file",
    field="winners",
    version=1,
    largest=64 * 2**20,
    cure="It was left as it is. Restore it, remove it or name another file.",
)


def read(path: str) -> list[Entry]:
    return read_all(path)[0]


def read_all(path: str) -> tuple[list[Entry], dict[str, Any]]:
    """The winners, and any other fields that the file has."""
    data = files.read(path, FORMAT)
    return _checked(path, data), {name: data[name] for name in data if name not in ("schema_version", "winners")}


def text_of(winners: Iterable[Entry], others: dict[str, Any] | None = None) -> str:
    """One line an entry, so that a review shows just the winners that changed."""
    head = {"schema_version": FORMAT.version, **(others or {})}
    lines = [f"  {json.dumps(name)}: {json.dumps(value)},\n" for name, value in head.items()]
    rows = ",".join(f"\n    {json.dumps(entry)}" for entry in sorted(winners, key=entries.order))
    return "".join(["{\n", *lines, f'  "winners": [{rows}\n  ]\n', "}\n"])


def merge_into(path: str, winners: Iterable[Entry]) -> None:
    target = os.path.realpath(path)  # a link stays a link
    try:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with files.locked(target):
            held, others = read_all(path) if os.path.exists(target) else ([], {})
            by_identity = {entries.identity(entry): entry for entry in held}
            for entry in winners:
                identity = entries.identity(entry)
                by_identity[identity] = entries.merged(by_identity.get(identity), entry)
            text = text_of(by_identity.values(), others)
            if len(text) > FORMAT.largest:
                raise InputError(f"{path} would grow past {FORMAT.largest // 2**20} MiB. Save to another file.")
            files.replace(target, text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. The winners are kept: save them again.") from error


def _checked(path: str, data: dict[str, Any]) -> list[Entry]:
    winners = data["winners"]
    if not isinstance(winners, list):
        raise InputError(f"{path} is damaged: winners is not a list. {FORMAT.cure}")
    for name, kinds in FIELDS.items():
        for number, entry in enumerate(winners, 1):
            if type(entry) is not dict or type(entry.get(name, ...)) not in kinds:
                problem = f"in winner {number}, {name} is missing or of the wrong type"
                raise InputError(f"{path} is damaged: {problem}. {FORMAT.cure}")
    return winners
