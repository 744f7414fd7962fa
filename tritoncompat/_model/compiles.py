"""What came of giving one launch to the compiler, and the limits that it is held to."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tritoncompat._model.results import Resources
from tritoncompat._model.targets import Limits

FRONT_END = "front end"
"""The stage in which Triton runs Python of the user's."""


@dataclass(frozen=True)
class CompileResult:
    """How far a launch was compiled.

    - "measured": to where its `resources` are known.
    - "compiled": to the binary.
    - "twin": to where its `code` proved to be that of another launch, which was compiled in its place.
    - "failed": to `error`, in `stage`.
    - "unknown": not at all, for the reason in `error`. A real launch may still work.
    - "late": it was given up for lack of time.

    `estimate` is the shortcut's figure, where the compile went on to the real one. `key` is Triton's.
    """

    status: Literal["measured", "compiled", "twin", "failed", "unknown", "late"]
    resources: Resources | None = None
    estimate: Resources | None = None
    code: str = ""
    asm: dict[str, str] = field(default_factory=dict, repr=False)
    error: Exception | None = None
    stage: str = ""
    key: str = ""
    registers: int | None = None
    spills: int | None = None


class Resource(NamedTuple):
    """A field of `Resources` and `Limits`, Triton's name for it in `OutOfResources`, and its unit."""

    field: str
    name: str
    unit: str


SHARED_MEMORY = Resource("shared_memory", "shared memory", "bytes of shared memory")
TENSOR_MEMORY = Resource("tensor_memory", "tensor memory", "columns of tensor memory")
THREADS = Resource("threads", "threads", "threads a block")
RESOURCES = (SHARED_MEMORY, TENSOR_MEMORY, THREADS)


def exceeded(needs: Resources, limits: Limits) -> Resource | None:
    """The first resource of which a kernel needs more than there is."""
    for resource in RESOURCES:
        limit = getattr(limits, resource.field)
        if limit is not None and getattr(needs, resource.field) > limit:
            return resource
    return None
