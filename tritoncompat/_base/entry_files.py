"""JSON files of sorted entries, one a line, to which many processes add. Winners and launch lists are such files."""

from __future__ import annotations

import bisect
import contextlib
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Generic, TypeVar

from tritoncompat._base import files, json_files, typed_json
from tritoncompat.errors import InputError

E = TypeVar("E")

# What `EntryFormat.text` puts before the first entry, between two, and after the last.
_FIRST = b"[\n    "
_BETWEEN = b",\n    "
_LAST = b"\n  ]\n}\n"


@dataclass(frozen=True)
class EntryFormat(Generic[E]):
    """The rules of one kind of file.

    `entry_type` is the `TypedDict` of an entry. A file holds one entry for each value of `order`, and `merge` makes
    that one from an old and a new entry.
    """

    file: json_files.Format
    entry_noun: str
    order: Callable[[E], tuple[Any, ...]]
    merge: Callable[[E, E], E]
    entry_type: type[E]

    def read(self, path: str) -> tuple[list[E], dict[str, object]]:
        """Return a file's entries, and any other fields that it has."""
        data = json_files.read(path, self.file)
        del data["schema_version"]
        entries = data.pop(self.file.field)
        if not isinstance(entries, list):
            raise InputError(f"{path} is damaged: {self.file.field} is not a list. {self.file.cure}")
        for number, entry in enumerate(entries, 1):
            try:
                typed_json.convert(self.entry_type, entry)
            except typed_json.Mismatch as error:
                raise InputError(
                    f"{path} is damaged: in {self.entry_noun} {number}, {error}. {self.file.cure}"
                ) from None
        return entries, data

    def text(self, entries: Iterable[E], others: Mapping[str, object]) -> str:
        """Write one line an entry, so that a review shows just those that changed."""
        head = {"schema_version": self.file.version, **others}
        lines = [f"  {json.dumps(name)}: {json.dumps(value)},\n" for name, value in head.items()]
        rows = ",".join(f"\n    {json.dumps(entry)}" for entry in sorted(entries, key=self.order))
        return "".join(["{\n", *lines, f'  "{self.file.field}": [{rows}\n  ]\n', "}\n"])


class EntryFile(Generic[E]):
    """One file on disk, which need not exist yet."""

    def __init__(self, path: str, kind: EntryFormat[E]) -> None:
        self.path = path
        self._kind = kind
        self._is_sorted = False

    def read(self) -> list[E]:
        """Return the entries. A file that does not exist has none."""
        entries = self._kind.read(self.path)[0] if os.path.exists(self.path) else []
        self._is_sorted = all(first < second for first, second in pairwise(map(self._kind.order, entries)))
        return entries

    def add(self, entries: Sequence[E]) -> None:
        """Merge entries into the file. A writer that is killed leaves it whole."""
        target = os.path.realpath(self.path)  # so that a link stays a link
        largest = self._kind.file.largest
        files.check_writable(self.path)
        try:
            with files.locked(target):
                old = b""
                with contextlib.suppress(FileNotFoundError), open(target, "rb") as file:
                    old = file.read(min(os.fstat(file.fileno()).st_size, largest))
                new = self._spliced(old, entries) or self._merged(entries)
                if len(new) > largest:
                    raise InputError(f"{self.path} would grow past {largest // 2**20} MiB. Name another file.")
                if new != old:
                    files.replace(target, new)
                self._is_sorted = True
        except OSError as error:
            raise InputError(f"Cannot write {self.path}: {error.strerror}. It was left as it is.") from error

    def _merged(self, entries: Sequence[E]) -> bytes:
        """Read the whole file, and return its content with these entries merged in."""
        kind = self._kind
        held, others = kind.read(self.path) if os.path.exists(self.path) else ([], {})
        by_order = {kind.order(entry): entry for entry in held}
        for entry in entries:
            order = kind.order(entry)
            by_order[order] = kind.merge(by_order[order], entry) if order in by_order else entry
        return kind.text(by_order.values(), others).encode()

    def _spliced(self, content: bytes, entries: Sequence[E]) -> bytes | None:
        """Insert lines by a binary search, which parses only a few. Return None if the file is not as we write it."""
        kind = self._kind
        head, opening, rest = content.partition(f'\n  "{kind.file.field}": '.encode() + _FIRST)
        has_our_head = head.startswith(b'{\n  "schema_version": %d,' % kind.file.version)
        if not (self._is_sorted and has_our_head and rest.endswith(_LAST)):
            return None
        lines = rest[: -len(_LAST)].split(_BETWEEN)
        try:
            for entry in entries:
                at = bisect.bisect_left(lines, kind.order(entry), key=lambda line: kind.order(json.loads(line)))
                held = json.loads(lines[at]) if at < len(lines) else None
                if held is not None and kind.order(held) == kind.order(entry):
                    lines[at] = json.dumps(kind.merge(held, entry)).encode()
                else:
                    lines.insert(at, json.dumps(entry).encode())
        except (ValueError, LookupError, TypeError, AttributeError):  # reading it in full names the damage
            return None
        return b"".join([head, opening, _BETWEEN.join(lines), _LAST])
