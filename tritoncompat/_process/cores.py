"""Share the machine's cores between all of one user's processes that compile.

There is a lock file for each core. A compile holds one, so ranks need not know of each other: eight that compile at
once get an eighth each, and one that compiles alone gets all.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
import platform
import tempfile
from pathlib import Path

from tritoncompat._model.locks import FileLock

# Each worker is forked from the thread that waits, which takes longer than a further one would save.
_MOST_IN_FOREGROUND = 16


def available() -> int:
    """Count the cores that this process may use."""
    return min(len(_affinity()), _quota() or len(_affinity()))


class Cores:
    """The cores that one batch of compiles holds. `workers` is the count that the user has asked for, if any.

    A batch that its program waits for can always run one compile, since the waiting thread leaves a core idle. A batch
    in the background takes a core only while no such batch wants one.
    """

    def __init__(self, workers: int | None, *, in_background: bool) -> None:
        self.limit = workers or (available() if in_background else min(available(), _MOST_IN_FOREGROUND))
        self._workers, self._in_background = workers, in_background
        self._held: list[FileLock] = []
        self._count = 0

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
        if "_wanted" in vars(self):
            self._wanted.release()

    def close(self) -> None:
        self.stop_asking()
        while self._count:
            self.give_back()

    def _is_wanted(self) -> bool:
        is_free = not self._locks or self._wanted.claim()
        self.stop_asking()
        return not is_free

    @functools.cached_property
    def _wanted(self) -> FileLock:
        return FileLock(f"{self._locks[0].path}-wanted")

    @functools.cached_property
    def _locks(self) -> list[FileLock]:
        """Processes that are pinned to different cores take different locks, unless they share a quota."""
        folder, quota = lock_folder(), _quota()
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
    except (OSError, AttributeError):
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
