"""What came of giving one request to the compiler, and the limits that it is held to."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tritoncompat._model.results import Resources
from tritoncompat._model.targets import Limits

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
