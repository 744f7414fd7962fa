"""What a pretending program tells its command: one line of JSON for each event, appended by any of its processes."""

from __future__ import annotations

import json
import os
import typing
from dataclasses import asdict, dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Defined:
    """A jitted function, and the names that its code reads."""

    name: str
    file: str
    line: int
    reads: list[str]
    returns: bool


@dataclass(frozen=True)
class Launched:
    """One specialisation of a kernel, with its configs. docs/programs.md describes the fields."""

    name: str
    file: str
    line: int
    called_from: str
    status: Literal["ok", "too big", "error", "unknown"]
    configs: int
    fit: int
    config: str = ""
    resource: str | None = None
    need: int | None = None
    limit: int | None = None
    stages: int | None = None
    error: str | None = None
    error_at: str | None = None
    registers: int | None = None
    spills: int | None = None
    caught: bool = False


@dataclass(frozen=True)
class Stopped:
    """The program, or one of its tests, ended before its time."""

    error: str
    at: str


@dataclass(frozen=True)
class Bundled:
    """Facts for a bundle's manifest. `problem` says why it has no C modules."""

    triton: str
    toolchain: str
    variables: dict[str, str]
    too_big: dict[str, list[int]] = field(default_factory=dict)
    problem: str = ""


@dataclass(frozen=True)
class Pending:
    """A fork is about to appraise a launch."""

    name: str


@dataclass(frozen=True)
class Settled:
    """It has."""

    name: str


Record = Defined | Launched | Stopped | Bundled | Pending | Settled
_KINDS: dict[str, type[Record]] = {kind.__name__: kind for kind in typing.get_args(Record)}


def write(path: str, record: Record) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    try:
        os.write(descriptor, json.dumps([type(record).__name__, asdict(record)]).encode() + b"\n")
    finally:
        os.close(descriptor)


def read(path: str) -> list[Record]:
    with open(path, encoding="utf-8") as file:
        rows = [json.loads(line) for line in file if line.endswith("\n")]
    return [_KINDS[kind](**fields) for kind, fields in rows]
