"""A tuner's table of winners, one for each kind of GPU."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping

from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.tuner.stock import Key

Table = MutableMapping[Key, ConfigLike]


class Tables:
    """The table that the tuner was given belongs to the first kind that launches. Each further kind gets its own."""

    def __init__(self, first: Table) -> None:
        self.first = first
        self.by_kind: dict[str, Table] = {}

    def of(self, kind: str) -> Table:
        table = self.by_kind.get(kind)
        if table is None:
            table = self.by_kind.setdefault(kind, {} if self.by_kind else self.first)
        return table


class Bucket(MutableMapping[Key, ConfigLike]):
    """One entry of a table, under whatever key is asked for. Triton's `run` does not round its own."""

    def __init__(self, table: Table, key: Key) -> None:
        self._table, self._key = table, key

    def __getitem__(self, key: Key) -> ConfigLike:
        return self._table[self._key]

    def __setitem__(self, key: Key, config: ConfigLike) -> None:
        self._table[self._key] = config

    def __delitem__(self, key: Key) -> None:
        del self._table[self._key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)
