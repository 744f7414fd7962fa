"""A case is one launch, saved as source and tensor layouts, which any release can repeat without the program.

The files of one case share a *stem*: their path without its suffix.
"""

from __future__ import annotations

import glob
import json
import os
import re
from dataclasses import asdict, dataclass, field

from tritoncompat._base import files, typed_json
from tritoncompat._triton import cache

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
class StorageLayout:
    """A range of memory that some arguments lie in. `place` is torch's type of device, or "pinned"."""

    size: int
    place: str


@dataclass(frozen=True)
class TensorLayout:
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
    """One launch of the kernel that is defined at `file` and `line`."""

    name: str
    file: str
    line: int
    arguments: str
    """The arguments in words, as a check describes them."""
    target: str = ""
    problem: str = ""
    """Why the launch cannot be repeated, or "" if it can."""
    symbol: str = ""
    source: str = ""
    """A module that defines the kernel under the name `symbol`."""
    definitions: str = ""
    """A module that defines what the expressions of the arguments need."""
    storages: list[StorageLayout] = field(default_factory=list)
    tensors: dict[str, TensorLayout] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    """The call that was made, and then one for each other config of its tuner."""
    tuning_key: str = ""
    """It is equal for cases that the tuner gives the same config, and "" if there is no choice."""
    variables: dict[str, str] = field(default_factory=dict)
    """The variables of Triton's that the program had set."""
    is_generated: bool = False
    """Whether Inductor has written the kernel."""

    @property
    def place(self) -> tuple[str, str, int]:
        return self.name, self.file, self.line

    def write(self, stem: str) -> None:
        files.replace(f"{stem}.json", json.dumps(asdict(self)), is_durable=False)

    @staticmethod
    def read(stem: str) -> Case:
        with open(f"{stem}.json", encoding="utf-8") as file:
            return typed_json.convert(Case, json.load(file))


@dataclass(frozen=True)
class Recording:
    """How a program's launches are recorded on the GPU."""

    folder: str
    limit: int
    """The bytes that the cases of all of the program's processes may take together."""
    given_variables: list[str]
    """The names of Triton's variables that were set before the program started."""
    as_run: bool = False


def in_folder(folder: str) -> dict[str, Case]:
    """Return a folder's cases, oldest first, by their stems."""
    paths = sorted(glob.glob(os.path.join(glob.escape(folder), "*.json")), key=os.path.getmtime)
    return {stem: Case.read(stem) for stem in (path.removesuffix(".json") for path in paths)}


def stem_of(folder: str, target: str, place: tuple[str, str, int], arguments: str) -> str:
    """Return the stem under which a check leaves the case of a launch."""
    return os.path.join(folder, cache.key(target, place, arguments))


def data_of(stem: str) -> str:
    """Return the path of the storages as they were before the launch."""
    return f"{stem}.safetensors"


def tally_of(stem: str) -> str:
    """Return the path of a file that has a byte for each time that the launch was made."""
    return f"{stem}.tally"


def count_of(stem: str) -> int:
    """Return how often a launch was made."""
    path = tally_of(stem)
    return os.path.getsize(path) if os.path.exists(path) else 0
