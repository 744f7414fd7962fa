"""What the public calls return.

What came of giving one request to the compiler, and the limits that it is held to.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tritoncompat._triton.launches import config_label
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.targets import Limits, Target


class Status(str, enum.Enum):
    """How a feature fares. Each member equals its string."""

    NATIVE = "native"
    EMULATED = "emulated"
    UNSUPPORTED = "unsupported"
    UNKNOWN = "unknown"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Answer:
    """A probe's result: one line of `reason`, and as `evidence` the instruction found or the compiler's words."""

    feature: str
    status: Status
    reason: str
    evidence: str

    def __bool__(self) -> bool:
        """True only for native, as `supports` is."""
        return self.status is Status.NATIVE

    def __str__(self) -> str:
        return f"{self.feature} is {self.status}: {self.reason}"


@dataclass(frozen=True)
class Resources:
    """What one block of a compiled kernel takes: bytes of shared memory, columns of tensor memory, and threads."""

    shared_memory: int
    tensor_memory: int
    threads: int


@dataclass(frozen=True)
class Compiled:
    """The text of each stage, such as "ttir", "ttgir" and "ptx" or "amdgcn", and what the kernel takes.

    `registers` are those of one thread, and `spills` its 4-byte words of local memory. None is unknown.
    """

    asm: dict[str, str] = field(repr=False)
    resources: Resources
    registers: int | None = None
    spills: int | None = None


@dataclass(frozen=True)
class Verdict:
    """Whether one config fits; None if that could not be found out, in which case it is kept.

    `need` and `limit` are those of the `resource` that it exceeds, and otherwise of shared memory.
    """

    config: ConfigLike
    fits: bool | None
    resource: str
    need: int | None
    limit: int | None
    reason: str
    error: Exception | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class PruneResult:
    """A verdict for each config, in the order given."""

    target: Target
    verdicts: list[Verdict]

    @property
    def kept(self) -> list[ConfigLike]:
        """The configs that fit or could not be measured, ready for the target."""
        return [verdict.config for verdict in self.verdicts if verdict.fits is not False]

    @property
    def dropped(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.fits is False]

    @property
    def unmeasured(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.fits is None]

    def __str__(self) -> str:
        return f"{self.target}: {len(self.kept)} kept, {len(self.dropped)} dropped\n{table(self.verdicts)}"


def table(verdicts: Sequence[Verdict]) -> str:
    def number(value: int | None) -> str:
        return "?" if value is None else f"{value:,}"

    rows = [("config", "need", "limit", "outcome")]
    for verdict in verdicts:
        outcome = {True: "kept", False: f"dropped: {verdict.resource}", None: f"kept, {verdict.reason}"}[verdict.fits]
        rows.append((config_label(verdict.config), number(verdict.need), number(verdict.limit), outcome))
    a, b, c = (max(len(row[column]) for row in rows) for column in range(3))
    return "\n".join(f"{config:<{a}}  {need:>{b}}  {limit:>{c}}  {outcome}" for config, need, limit, outcome in rows)


Goal = Literal["ir", "resources", "assembly", "cache"]
"""How far to compile: to the first IR, until the resources are known, to the text of each stage, or into Triton's cache
for a launch."""

# Beside Triton's own stages, a compile can end in one of these.
FRONT_END = "front end"  # where Triton runs Python of the user's
HASHING = "hashing"
TIMED_OUT = "timed out"
CRASHED = "crashed"


class LaunchNeeds(NamedTuple):
    """What a kernel's code asks of its launch: memory from an allocator. A constant `misaligned_offset` of a TMA copy,
    in bytes, is one that the hardware faults on."""

    scratch: bool = False
    misaligned_offset: int = 0


@dataclass(frozen=True)
class CompileResult:
    """How far a request was compiled.

    - "measured": to where its `resources` are known or, for the goal "ir", to the one text in `asm`.
    - "compiled": to the binary.
    - "duplicate": to where its `code` proved to be that of another request, which was compiled in its place.
    - "failed": to `error`, in `stage`.
    - "unknown": not at all, for the reason in `error`. A real launch may still work.
    - "late": it was given up for lack of time.

    `estimate` is the shortcut's figure, where the compile went on to the real one. `key` is Triton's. `fallback` says
    why only Triton's public calls were used, if that is so. `times` are for Triton's compile listener, if there is one
    and this was no hit of the cache.
    """

    status: Literal["measured", "compiled", "duplicate", "failed", "unknown", "late"]
    resources: Resources | None = None
    estimate: Resources | None = None
    code: str = ""
    asm: dict[str, str] = field(default_factory=dict, repr=False)
    error: Exception | None = None
    stage: str = ""
    key: str = ""
    registers: int | None = None
    spills: int | None = None
    fallback: str = ""
    met_io_error: bool = False
    needs: LaunchNeeds = LaunchNeeds()  # noqa: RUF009
    times: object = None


class Resource(NamedTuple):
    """A field of `Resources` and `Limits`, Triton's name for it in `OutOfResources`, and its unit."""

    field: str
    name: str
    unit: str


SHARED_MEMORY = Resource("shared_memory", "shared memory", "bytes of shared memory")
TENSOR_MEMORY = Resource("tensor_memory", "tensor memory", "columns of tensor memory")
THREADS = Resource("threads", "threads", "threads a block")
RESOURCES = (SHARED_MEMORY, TENSOR_MEMORY, THREADS)


def exceeded(needs: Resources | None, limits: Limits | None) -> Resource | None:
    """Return the first resource of which a kernel is known to need more than there is."""
    if needs is None or limits is None:
        return None
    for resource in RESOURCES:
        limit = getattr(limits, resource.field)
        if limit is not None and getattr(needs, resource.field) > limit:
            return resource
    return None
