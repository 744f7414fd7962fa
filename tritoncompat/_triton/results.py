"""The results of probing, compiling and pruning: those that the public calls return, and the compile service's own."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tritoncompat._triton.launches import config_label
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.targets import Resources, Target


class Status(str, enum.Enum):
    """Whether a feature works for a target. Each member equals its string."""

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
        """Be true only for a native feature, as `supports` is."""
        return self.status is Status.NATIVE

    def __str__(self) -> str:
        return f"{self.feature} is {self.status}: {self.reason}"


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
    """Lay verdicts out in columns. This is for errors and `str`, which must not load rich."""

    def number(value: int | None) -> str:
        return "?" if value is None else f"{value:,}"

    rows = [("config", "need", "limit", "outcome")]
    for verdict in verdicts:
        outcome = {True: "kept", False: f"dropped: {verdict.resource}", None: f"kept, {verdict.reason}"}[verdict.fits]
        rows.append((config_label(verdict.config), number(verdict.need), number(verdict.limit), outcome))
    config_width, need_width, limit_width = (max(len(row[column]) for row in rows) for column in range(3))
    return "\n".join(
        f"{config:<{config_width}}  {need:>{need_width}}  {limit:>{limit_width}}  {outcome}"
        for config, need, limit, outcome in rows
    )


Goal = Literal["ir", "resources", "assembly", "cache"]
"""How far to compile: to the first IR, until the resources are known, to the text of each stage, or into Triton's cache
for a launch."""

# Beside Triton's own stages, a compile can end in one of these.
FRONT_END = "front end"  # where Triton runs Python of the user's
HASHING = "hashing"
TIMED_OUT = "timed out"
CRASHED = "crashed"


class LaunchNeeds(NamedTuple):
    """What a kernel's code asks of its launch.

    With `scratch`, it needs memory from an allocator. `misaligned_offset` is a constant offset of a TMA copy, in bytes,
    on which the hardware faults, or 0.
    """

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
