"""The format of a winners file. Every schema version that was ever written must open here."""

from __future__ import annotations

from tritoncompat._autotune.winners import entries
from tritoncompat._autotune.winners.entries import Entry
from tritoncompat._base import json_files
from tritoncompat._base.entry_files import EntryFormat

FORMAT = EntryFormat(
    json_files.Format(
        noun="winners file",
        field="winners",
        version=1,
        largest=64 * 2**20,
        cure="It was left as it is. Restore it, remove it or name another file.",
    ),
    entry_noun="winner",
    entry_type=Entry,
    order=entries.order,
    merge=entries.merged,
)


def read(path: str) -> list[Entry]:
    return FORMAT.read(path)[0]
