"""The file of a launch list. Every schema version that was ever written must open here."""

from __future__ import annotations

from typing import Any, TypedDict

from tritoncompat._base import files
from tritoncompat._base.entry_files import EntryFile, EntryFormat


class _Required(TypedDict):
    kernel: str
    parameters: str
    specialization: str
    targets: list[str]
    args: list[Any]
    kwargs: dict[str, Any]


class Entry(_Required, total=False):
    """One launch as the program wrote it. docs/reference/stability.md describes the fields."""

    grid: list[int]
    heuristics: dict[str, Any]
    warmup: bool


def _merged(old: Entry, new: Entry) -> Entry:
    """Keep the sizes that were seen first, so that another run changes no line."""
    if old["parameters"] != new["parameters"]:
        return new
    kept = old.copy()
    kept["targets"] = sorted({*map(str, old["targets"]), *new["targets"]})
    return kept


FORMAT: EntryFormat[Entry] = EntryFormat(
    files.Format(
        noun="launch list",
        field="launches",
        version=1,
        largest=16 * 2**20,
        cure="It was left as it is. Restore it, remove it or name another file.",
    ),
    entry_noun="launch",
    fields={
        **dict.fromkeys(("kernel", "parameters", "specialization"), (str,)),
        **dict.fromkeys(("targets", "args"), (list,)),
        "kwargs": (dict,),
    },
    order=lambda entry: (entry["kernel"], entry["specialization"]),
    merge=_merged,
)


def at(path: str) -> EntryFile[Entry]:
    return EntryFile(path, FORMAT)


def module_of(entry: Entry) -> str:
    return entry["kernel"].partition(":")[0]
