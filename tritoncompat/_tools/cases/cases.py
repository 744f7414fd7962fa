"""A case: one launch as source and layouts, which any release can make without the program that it came from."""

from __future__ import annotations

import glob
import json
import os
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from tritoncompat._base import files

FOLDER = "TRITONCOMPAT_CASES"
"""Names the folder in which a dry run leaves a case for each launch. It is not for users to set."""

SIMILAR = "similar"
"""The stem of the tally of launches that differ from a case only in scalars, and were not recorded."""

HEADER_BYTES = 2**14
"""What a safetensors file may take beyond its storages."""

TOOL = re.compile(r"TRITON_(PTXAS|LIBDEVICE)\w*_PATH")
"""Matches the variables that name a part of the compiler."""

RESERVED = ("tensors", "storages", "load", "launch", "main", "Driver")
"""The names that a script adds to a case's own."""


@dataclass(frozen=True)
class Storage:
    """A range of memory that some arguments lie in. `place` is torch's type of device, or "pinned"."""

    size: int
    place: str


@dataclass(frozen=True)
class Tensor:
    """A view of the storage with this index. Strides and the offset count elements."""

    storage: int
    dtype: str
    shape: list[int]
    strides: list[int]
    offset: int


@dataclass(frozen=True)
class Call:
    """The launch with one config. Arguments are Python expressions, in which `tensors` holds the views by name."""

    config: str
    grid: list[int]
    args: list[str]
    kwargs: dict[str, str]


@dataclass(frozen=True)
class Case:
    """`source` defines the kernel as `symbol`, and `definitions` has what its arguments need.

    The first of `calls` is the one that was made, and the others have a tuner's other configs. Cases that share a
    winner have the same `tuning_key`. `variables` are those of Triton's that the program has set. A case with a
    `problem` cannot be replayed, for that reason.
    """

    name: str
    file: str
    line: int
    arguments: str
    target: str = ""
    problem: str = ""
    symbol: str = ""
    source: str = ""
    definitions: str = ""
    storages: list[Storage] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    tuning_key: str = ""
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def place(self) -> tuple[str, str, int]:
        return self.name, self.file, self.line

    def write(self, stem: str) -> None:
        files.replace(f"{stem}.json", json.dumps(asdict(self)), is_durable=False)

    @staticmethod
    def read(stem: str) -> Case:
        with open(f"{stem}.json", encoding="utf-8") as file:
            data: dict[str, Any] = json.load(file)
        data["storages"] = [Storage(**each) for each in data["storages"]]
        data["tensors"] = {name: Tensor(**each) for name, each in data["tensors"].items()}
        data["calls"] = [Call(**each) for each in data["calls"]]
        return Case(**data)


def in_folder(folder: str) -> dict[str, Case]:
    """Return a folder's cases, oldest first, by the stem that the paths of each one's files share."""
    paths = sorted(glob.glob(os.path.join(glob.escape(folder), "*.json")), key=os.path.getmtime)
    return {stem: Case.read(stem) for stem in (path.removesuffix(".json") for path in paths)}


def data_of(stem: str) -> str:
    """Return the path of the storages as they were before the launch."""
    return f"{stem}.safetensors"


def tally_of(stem: str) -> str:
    """Return the path of a file that has a byte for each time that the launch was made."""
    return f"{stem}.tally"
