"""Let the ranks of one job share results, through a `Store` of torch.distributed.

No collective is used, since ranks reach a kernel at different times, or never. The first value for a topic stands.
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from tritoncompat._probes import cache
from tritoncompat._triton import knobs
from tritoncompat.errors import summary, warn

T = TypeVar("T")

_STORE_SECONDS = 10.0
_POLL_SECONDS = 0.01
_SIZES = ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_JOB_NAMES = ("SLURM_STEP_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")


class _Store(Protocol):
    def compare_set(self, key: str, expected: str, desired: str, /) -> bytes: ...


class Job:
    """The other ranks. If their store fails or hangs, this warns once and from then on answers as if it were alone."""

    def __init__(self) -> None:
        self._is_lost = False

    def get(self, topic: str) -> str | None:
        """Return the value of a topic, if a rank has given it one."""
        # Where the key is missing, `compare_set` returns the expected value and sets nothing. `get` would block.
        value = self._compare_set(topic, "?", "?")
        return None if value == "?" else value

    def agree(self, topic: str, proposal: str) -> str:
        """Return the value of a topic, which becomes `proposal` if it has none."""
        return self._compare_set(topic, "", proposal) or proposal

    def once(self, topic: str, work: Callable[[], str], seconds: float) -> str:
        """Return the result of `work` from the first rank to arrive. After `seconds` of waiting, do it here."""
        token, deadline = os.urandom(8).hex(), time.monotonic() + seconds
        if self.agree(f"{topic}/leader", token) == token:
            try:
                return self.agree(topic, work())
            finally:
                self.agree(f"{topic}/over", token)
        while time.monotonic() < deadline and not self._is_lost and self.get(f"{topic}/over") is None:
            time.sleep(_POLL_SECONDS)
        return self.get(topic) or self.agree(topic, work())

    def _compare_set(self, topic: str, expected: str, desired: str) -> str | None:
        if self._is_lost:
            return None
        try:
            return _in_time(lambda: _store().compare_set(f"tritoncompat/{topic}", expected, desired).decode())
        except Exception as error:
            self._is_lost = True
            warn(f"The other ranks cannot be reached ({summary(error)}), so this one may choose other winners.")
            return None


_jobs: list[Job] = []
_has_inherited_group = False


@contextlib.contextmanager
def joined() -> Iterator[None]:
    """Have `job` answer within the block."""
    _jobs.append(Job())
    try:
        yield
    finally:
        _jobs.clear()


def leave() -> None:
    """In a fork that only helps its rank: never talk to the others."""
    _jobs.clear()


def job() -> Job | None:
    """Return the job, if `install` is in force and there are other ranks."""
    return _jobs[-1] if _jobs and are_several() else None


def are_several() -> bool:
    """Say whether this process is one of several ranks, by its launcher's variables or by its process group."""
    sizes = [int(text) for name in _SIZES if (text := os.environ.get(name, "")).isdecimal()]
    return max(sizes, default=1) > 1 or (_has_group() and sys.modules["torch.distributed"].get_world_size() > 1)


def _has_group() -> bool:
    distributed = sys.modules.get("torch.distributed")
    return not _has_inherited_group and bool(getattr(distributed, "is_initialized", bool)())


def _note_fork() -> None:
    """A fork must not use the connection of its parent's process group."""
    global _has_inherited_group
    _has_inherited_group = _has_inherited_group or _has_group()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def _store() -> _Store:
    """Return the store of torchrun, else that of the process group, else a file in the cache."""
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        return _agents_store(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), os.getpid())
    if _has_group():
        store: _Store = sys.modules["torch.distributed"].distributed_c10d._get_default_store()
        return store
    names = [os.environ.get(name) for name in _JOB_NAMES]
    job_name = [os.environ.get(name) for name in ("SLURM_JOB_ID", "MASTER_PORT")], names if any(names) else os.getppid()
    return _file_store(os.path.join(knobs.cache_directory(), "tritoncompat", "jobs", cache.key(job_name)))


@functools.cache
def _agents_store(host: str, port: int, pid: int) -> _Store:
    from torch.distributed import TCPStore

    store: _Store = TCPStore(host, port, is_master=False, timeout=datetime.timedelta(seconds=_STORE_SECONDS))
    return store


@functools.cache
def _file_store(path: str) -> _Store:
    from torch.distributed import FileStore

    os.makedirs(os.path.dirname(path), exist_ok=True)
    store: _Store = FileStore(path, -1)
    return store


def _in_time(call: Callable[[], T]) -> T:
    """Return what `call` does, or raise if it hangs, as it does while the rank that hosts the store is stopped."""
    ended: queue.SimpleQueue[T | Exception] = queue.SimpleQueue()

    def work() -> None:
        try:
            ended.put(call())
        except Exception as error:
            ended.put(error)

    threading.Thread(target=work, name="tritoncompat", daemon=True).start()
    try:
        result = ended.get(timeout=_STORE_SECONDS)
    except queue.Empty:
        raise TimeoutError(f"their store has not answered in {_STORE_SECONDS:g} s") from None
    if isinstance(result, Exception):
        raise result
    return result
