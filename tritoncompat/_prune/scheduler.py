"""Decide when each compile of a batch runs: when a core is free, and unless another process does it first.

Processes need not know of each other, since they meet in lock files:

- There is one for each core, among all of one user's processes. So eight ranks that compile at once get an eighth of
  the cores each, and one that compiles alone gets all.
- There is one for each compile, its claim, among the processes that share Triton's cache.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
import platform
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from tritoncompat._base import settings
from tritoncompat._base.locks import FileLock
from tritoncompat._base.processes.pool import WorkerPool
from tritoncompat._base.processes.worker_loop import Outcome
from tritoncompat._triton import cache

# Each worker is forked from the thread that waits. Beyond this count, that takes longer than a further worker saves.
_MOST_IN_FOREGROUND = 16
_PATIENCE_SECONDS = 30.0
_TICK_SECONDS = 0.02


# Cores


def available_cores() -> int:
    """Count the cores that this process may use."""
    cores = len(_affinity())
    return min(cores, _quota() or cores)


class Cores:
    """The cores that one batch of compiles holds. `workers` is the count that the user has asked for, if any.

    A batch that its program waits for can always run one compile, since the waiting thread leaves a core idle. A batch
    in the background uses only idle cores.
    """

    def __init__(self, workers: int | None, *, in_background: bool) -> None:
        default = available_cores() if in_background else min(available_cores(), _MOST_IN_FOREGROUND)
        self.limit = workers or default
        self._workers = workers
        self._in_background = in_background
        self._held: list[FileLock] = []
        self._count = 0  # of compiles, which is more than that of locks if one runs without

    def take(self) -> bool:
        """Take a core for one more compile, and return whether there was one."""
        if self._count >= self.limit or (self._in_background and self._is_wanted()):
            return False
        lock = next((lock for lock in self._locks if lock not in self._held and lock.claim()), None)
        if lock is not None:
            self._held.append(lock)
        elif self._locks and (self._in_background or self._count):
            if not self._in_background:
                self._wanted.claim()
            return False
        self._count += 1
        return True

    def give_back(self) -> None:
        self._count -= 1
        if len(self._held) > self._count:
            self._held.pop().release()

    def stop_asking(self) -> None:
        """Let background work have the cores that become free."""
        if "_wanted" in vars(self):  # most batches never make that lock
            self._wanted.release()

    def close(self) -> None:
        self.stop_asking()
        while self._count:
            self.give_back()

    def _is_wanted(self) -> bool:
        """Say whether some batch that a program waits for has found no free core."""
        is_free = not self._locks or self._wanted.claim()
        self.stop_asking()
        return not is_free

    @functools.cached_property
    def _wanted(self) -> FileLock:
        """The lock that a waiting batch holds, to keep background work from taking the next free core."""
        return FileLock(f"{self._locks[0].path}-wanted")

    @functools.cached_property
    def _locks(self) -> list[FileLock]:
        """One lock for each core. Processes that are pinned apart take different ones, unless they share a quota."""
        folder = lock_folder()
        quota = _quota()
        names = [f"core-{number}" for number in _affinity()]
        if quota is not None and quota < (os.cpu_count() or 1):
            names = [f"quota-{number}" for number in range(quota)]
        names += [f"extra-{number}" for number in range(self.limit - len(names))]
        if self._in_background and self._workers:  # several such batches run at once
            names = names[: self._workers]
        return [] if folder is None else [FileLock(os.path.join(folder, name)) for name in names]


def lock_folder() -> str | None:
    """Return the folder of the locks, or None if there can be none that only this user may write."""
    try:
        folder = os.path.join(tempfile.gettempdir(), f"tritoncompat-{os.getuid()}-{platform.node()}")
        os.makedirs(folder, 0o700, exist_ok=True)
        return folder if os.lstat(folder).st_uid == os.getuid() else None
    except (OSError, AttributeError):  # Windows has no `getuid`
        return None


def _affinity() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


@functools.cache
def _quota() -> int | None:
    return cgroup_quota(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))


def cgroup_quota(membership: Path, mount: Path) -> int | None:
    """Return the cores' worth of time that a process's control groups allow, or None for no limit."""
    quotas = []
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        for group in (Path(path), *Path(path).parents):
            folder = mount / controllers / str(group).lstrip("/")
            # Version 2 has both numbers in one file. No limit is "max" there, and -1 in version 1.
            text = _read(folder / "cpu.max") or _read(folder / "cpu.cfs_quota_us") + _read(folder / "cpu.cfs_period_us")
            numbers = [int(word) for word in text.split() if word.isdecimal()]
            if len(numbers) == 2:
                quotas.append(math.ceil(numbers[0] / numbers[1]))
    return min(quotas, default=None)


def _read(file: Path) -> str:
    with contextlib.suppress(OSError):
        return file.read_text()
    return ""


# Claims


def claim_patience() -> float:
    """Return the seconds for which a process waits on another's work, before it starts the same."""
    return min(_PATIENCE_SECONDS, settings.compile_timeout() or _PATIENCE_SECONDS)


class Claim:
    """The right to do one compile. It ends with its holder.

    Against a holder that hangs, those who wait move on to a new lock each time that their patience runs out.
    """

    def __init__(self, name: str) -> None:
        self._path = _path(name)
        self._lock: FileLock | None = None
        self._refused_at: float | None = None

    @property
    def was_refused(self) -> bool:
        """Whether another process has held it."""
        return self._refused_at is not None

    @property
    def is_overdue(self) -> bool:
        """Whether our patience with that process has run out."""
        return self._round > 0

    def take(self) -> bool:
        """Return whether this process may do the compile now."""
        if os.path.exists(f"{self._path}.failed"):
            return True
        self._lock = FileLock(f"{self._path}.{self._round}")
        if self._lock.claim():
            return True
        self._refused_at = self._refused_at or time.monotonic()
        return False

    def release(self) -> None:
        if self._lock is not None:
            self._lock.release()

    def mark_failed(self) -> None:
        """Let all others compile it at once. Each needs the error, and in turn they would wait for one another."""
        with contextlib.suppress(OSError), open(f"{self._path}.failed", "w"):
            pass

    @property
    def _round(self) -> int:
        """How many times our patience has run out."""
        if self._refused_at is None:
            return 0
        return int((time.monotonic() - self._refused_at) / claim_patience())


def is_first_with(family: str, key: str, code: str) -> bool:
    """Say whether the request with this key is the first of its family, in any process, to arrive at this code."""
    path = _path(cache.key(family, code))
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with contextlib.suppress(FileExistsError), open(path, "x") as file:
            file.write(key)
        with open(path) as file:
            return file.read() == key
    except OSError:  # compiling it twice does no harm
        return True


def _path(name: str) -> str:
    return os.path.join(cache.shared_folder("claims"), name)


# Running a batch


class Task(Protocol):
    """A piece of work. Only the holder of its `claim`, if it has one, may start it."""

    @property
    def claim(self) -> Claim | None: ...

    @property
    def is_thread_safe(self) -> bool: ...

    def is_done_elsewhere(self) -> bool:
        """Look for the result of another process, and keep it."""

    def do(self) -> object:
        """Do the work, in a worker."""

    def finish(self, outcome: Outcome[Any]) -> bool:
        """Keep the worker's result. Return False to have the task done again."""


class Scheduler:
    """Starts tasks in the order given. The thread that waits drives it, so it needs none of its own."""

    def __init__(self, tasks: Sequence[Task], cores: Cores) -> None:
        self._tasks = tasks
        self._cores = cores
        # An unfinished task's index is in one of these three. The first is a dict for its order.
        self._waiting = dict.fromkeys(range(len(tasks)))
        self._claimed_elsewhere: set[int] = set()
        self._running: set[int] = set()
        self._pool = WorkerPool([task.do for task in tasks], self._may_have_thread)

    def run(self, is_enough: Callable[[], bool]) -> None:
        """Return when all tasks are done or `is_enough` says so, which abandons the rest."""
        try:
            with self._pool, contextlib.closing(self._cores):
                while self._has_work() and not is_enough():
                    self._watch_other_processes()
                    # A fork is slow, so look for a worker that has become idle before making the next.
                    has_started = self._start_next()
                    is_waiting = not has_started and self._has_work()
                    for outcome in self._pool.collect(_TICK_SECONDS if is_waiting else 0):
                        if not self._tasks[outcome.index].finish(outcome):
                            self._waiting[outcome.index] = None
                        self._end(outcome.index)
        finally:
            for task in self._tasks:
                _release(task)

    def _has_work(self) -> bool:
        return bool(self._waiting or self._claimed_elsewhere or self._running)

    def _may_have_thread(self, index: int) -> bool:
        """Say whether a task is to get a thread where there can be no fork. If not, the waiting thread does it."""
        return self._cores.limit > 1 and len(self._tasks) > 1 and self._tasks[index].is_thread_safe

    def _start_next(self) -> bool:
        """Start the first waiting task that no other process has claimed, and return whether one has started."""
        if not self._waiting:
            self._cores.stop_asking()
            return False
        if not self._cores.take():
            return False
        for index in list(self._waiting):
            del self._waiting[index]
            task = self._tasks[index]
            if task.claim is not None and not task.claim.take():
                self._claimed_elsewhere.add(index)
            elif task.claim is not None and task.is_done_elsewhere():
                task.claim.release()
            else:
                self._running.add(index)
                self._pool.start(index)
                return True
        self._cores.give_back()
        return False

    def _watch_other_processes(self) -> None:
        """Drop the tasks that others have finished, and take back those whose claim has ended with no result."""
        for index in [*self._claimed_elsewhere, *self._running]:
            task = self._tasks[index]
            if task.claim is None:
                continue
            if task.claim.is_overdue and task.is_done_elsewhere():  # its first holder was only slow
                self._claimed_elsewhere.discard(index)
                self._pool.cancel(index)
                self._end(index)
            elif index in self._claimed_elsewhere and task.claim.take():
                task.claim.release()
                self._claimed_elsewhere.remove(index)
                if not task.is_done_elsewhere():
                    self._waiting[index] = None

    def _end(self, index: int) -> None:
        if index in self._running:
            self._running.remove(index)
            self._cores.give_back()
            _release(self._tasks[index])


def _release(task: Task) -> None:
    if task.claim is not None:
        task.claim.release()
