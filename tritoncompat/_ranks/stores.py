"""Tell whether there are other ranks, and find the store in which to meet them."""

from __future__ import annotations

import datetime
import functools
import os
import sys
from typing import Protocol

from tritoncompat._ranks import job_files

SECONDS_TO_ANSWER = 10.0

# SLURM_NTASKS is set in a whole batch script, and so counts only inside one of its steps.
_SIZES = ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")

_has_inherited_group = False


class Store(Protocol):
    """What we use of a `torch.distributed.Store`."""

    def compare_set(self, key: str, expected: str, desired: str, /) -> bytes: ...


def are_several() -> bool:
    """Say whether this process is one of several ranks, by its launcher's variables or by its process group."""
    names = (*_SIZES, "SLURM_NTASKS") if "SLURM_STEP_ID" in os.environ else _SIZES
    sizes = [int(text) for name in names if (text := os.environ.get(name, "")).isdecimal()]
    if max(sizes, default=1) > 1:
        return True
    return _has_group() and sys.modules["torch.distributed"].get_world_size() > 1


def _has_group() -> bool:
    # A torch that was built without distributed support lacks the function.
    is_initialized = getattr(sys.modules.get("torch.distributed"), "is_initialized", None)
    return not _has_inherited_group and is_initialized is not None and bool(is_initialized())


def _note_fork() -> None:
    """A fork must not use the connection of its parent's process group."""
    global _has_inherited_group
    _has_inherited_group = _has_inherited_group or _has_group()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def key_of(topic: str) -> str:
    """Return a topic's key. It has the count of restarts, since torchrun's store outlasts the workers."""
    return f"tritoncompat/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{topic}"


def current() -> Store:
    """Return the store of torchrun, else that of the process group, else a file in the cache."""
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        return _agents_store(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), os.getpid())
    return _groups_store() or _file_store(os.getpid())


def _groups_store() -> Store | None:
    """Return None if there is no group, or if its store is a placeholder, as that of MPI's backend is."""
    if not _has_group():
        return None
    distributed = sys.modules["torch.distributed"]
    # torch has no public way to the store. Were this name to go, `Job` would warn, and each rank choose for itself.
    store = distributed.distributed_c10d._get_default_store()
    innermost = store
    while hasattr(innermost, "underlying_store"):
        innermost = innermost.underlying_store
    is_placeholder = distributed.get_backend() in ("mpi", "fake") or type(innermost) is distributed.Store
    return None if is_placeholder else store


# The next two take the process's id, so that a fork opens a connection of its own.


@functools.cache
def _agents_store(host: str, port: int, pid: int) -> Store:
    from torch.distributed import TCPStore

    store: Store = TCPStore(host, port, is_master=False, timeout=datetime.timedelta(seconds=SECONDS_TO_ANSWER))
    return store


@functools.cache
def _file_store(pid: int) -> Store:
    from torch.distributed import FileStore

    store: Store = FileStore(job_files.join(), -1)  # for any number of ranks
    return store
