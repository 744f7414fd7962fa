"""Let the ranks of one job share results, through a `Store` of torch.distributed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tritoncompat._ranks.sharing import Job
from tritoncompat._ranks.stores import are_several

__all__ = ["Job", "are_several", "job", "joined", "leave", "membership"]

membership: Job | None = None
"""This process's link to any other ranks while `install` is in force, and otherwise None."""


@contextlib.contextmanager
def joined() -> Iterator[None]:
    """Share results with the other ranks, if there are any, within the block."""
    global membership
    membership = Job()
    try:
        yield
    finally:
        leave()


def leave() -> None:
    """Stop talking to the other ranks, as a fork that only helps its own rank must."""
    global membership
    membership = None


def job() -> Job | None:
    """Return the job, if `install` is in force and there are other ranks."""
    return membership if membership is not None and are_several() else None
