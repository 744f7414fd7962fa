"""What the program of a dry run tells its command: a line of JSON for each event, from any of its processes."""

from __future__ import annotations

import contextlib
import json
import os
import typing
from dataclasses import asdict, dataclass, field

from tritoncompat._base import typed_json
from tritoncompat._tools.check.result import InductorKind, Status

GAPS = {
    "region": "a region of torch.compile",
    "worker": "a worker",
    "launcher": "a launch of a compiled kernel",
    "torch": "the program's use of torch",
}
"""The kinds of `Unseen` that stand for launches with no verdict, in words. A check that has one is not complete."""


@dataclass(frozen=True)
class Defined:
    """A jitted function of the program's. One that another `reads` by name, or that `returns` a value, is a helper."""

    name: str
    file: str
    line: int
    reads: list[str]
    returns: bool
    is_installed: bool


@dataclass(frozen=True)
class Launched:
    """One specialisation of a kernel, with its configs. docs/guides/check.md describes the fields."""

    name: str
    file: str
    line: int
    called_from: str
    status: Status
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
    cure: str = ""
    arguments: str = ""
    tensor_cores: bool | None = None
    tma: bool | None = None
    inductor: InductorKind = ""
    loaded: bool = True
    under_run: str = ""
    runs_with: str = ""

    @property
    def may_be_caught(self) -> bool:
        return self.status in ("too big", "error") and not self.caught

    @property
    def kernel_place(self) -> str:
        """Where the kernel is defined."""
        return f"{self.file}:{self.line}"

    @property
    def launch_place(self) -> str:
        """Where the kernel is defined and launched, which names a launch from one run to the next."""
        return f"{self.kernel_place} from {self.called_from}"


@dataclass(frozen=True)
class Harmful:
    """A launch that would reach the wrong memory. It raises nothing, and its kernel has a record of its own too."""

    launch: Launched


@dataclass(frozen=True)
class Advice:
    """Something that costs the program time, and is no failure."""

    what: str
    at: str


@dataclass(frozen=True)
class Stopped:
    """The program, or one of its processes, threads or tests, ended before its time.

    It was `cut_short` if we have ended it, for a timeout or a signal.
    """

    error: str
    at: str
    needs_gpu: bool = False
    cut_short: bool = False
    under_run: str = ""


@dataclass(frozen=True)
class Unseen:
    """Something in which the run differs from a real one. docs/guides/check.md lists the kinds."""

    kind: str
    what: str
    at: str


@dataclass(frozen=True)
class Uncaught:
    """The error that was raised for the launch at this place has ended the program, or one of its tests."""

    launch_place: str


@dataclass(frozen=True)
class StaleEntry:
    """An entry of the launch list could not be launched."""

    kernel: str
    reason: str


@dataclass(frozen=True)
class Unlisted:
    """A launch could not be added to the launch list."""

    message: str


@dataclass(frozen=True)
class Bundled:
    """Facts for a bundle's manifest. `problem` says why it has no C modules."""

    triton: str
    triton_path: str
    toolchain: str
    variables: dict[str, str]
    too_big: dict[str, list[int]] = field(default_factory=dict)
    problem: str = ""


@dataclass(frozen=True)
class Secret:
    """A secret that only the program knows, such as a token that it has read from a file into its environment."""

    value: str


@dataclass(frozen=True)
class Pending:
    """A fork is about to report on a launch."""

    name: str


@dataclass(frozen=True)
class Settled:
    """A fork has reported on a launch that was `Pending`."""

    name: str


@dataclass(frozen=True)
class Reporter:
    """The session of a fork that reports on launches. It is spared when the program is cut short."""

    session: int


Record = (
    Defined
    | Launched
    | Harmful
    | Advice
    | Stopped
    | Uncaught
    | StaleEntry
    | Unlisted
    | Bundled
    | Pending
    | Settled
    | Reporter
    | Unseen
    | Secret
)
_KINDS: dict[str, type[Record]] = {kind.__name__: kind for kind in typing.get_args(Record)}


def write(path: str, record: Record) -> None:
    """Add a record. If it does not fit on the disk, remove the file, which tells the command and takes no room."""
    line = json.dumps([type(record).__name__, asdict(record)]).encode() + b"\n"
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    except FileNotFoundError:
        return
    try:
        is_whole = os.write(descriptor, line) == len(line)
    except OSError:
        is_whole = False
    finally:
        os.close(descriptor)
    if not is_whole:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


def read(path: str) -> list[Record]:
    """Return the records that are whole. The last may still be being written."""
    with open(path, encoding="utf-8") as file:
        rows = [json.loads(line) for line in file if line.endswith("\n")]
    return [typed_json.convert(_KINDS[kind], fields) for kind, fields in rows]
