"""Find the file in which the ranks of this job meet, where there is no other store.

A launcher's variables do not tell one job from the next: a shell or a batch script starts several with the same ones.
So the jobs of one name are numbered. A process joins the first that it can belong to: one in which its rank is still
free, and that had not ended before the process started.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from pathlib import Path

from tritoncompat._base.locks import FileLock
from tritoncompat._triton import cache

_RANKS = ("RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK")
_STEP_NAMES = ("SLURM_STEP_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")
_JOB_NAMES = ("SLURM_JOB_ID", "SLURM_RESTART_COUNT", "MASTER_PORT")
_JOINING_SECONDS = 5.0

_imported_at = time.time()
# A member holds the lock on its own file for as long as it lives.
_memberships: list[FileLock] = []


def join() -> str:
    """Become a member of this process's job, and return the path of its store."""
    step = [os.environ.get(name) for name in _STEP_NAMES]
    name = cache.key([os.environ.get(name) for name in _JOB_NAMES], step if any(step) else os.getppid())
    rank = next((os.environ[name] for name in _RANKS if os.environ.get(name, "").isdecimal()), os.urandom(8).hex())
    jobs = cache.shared_folder("jobs")
    folders = (Path(jobs, f"{name}.{number}") for number in itertools.count())
    joining = FileLock(os.path.join(jobs, f"{name}.joining"))
    joining.claim(_JOINING_SECONDS)
    try:
        folder = next(folder for folder in folders if _may_join(folder, rank))
        folder.mkdir(parents=True, exist_ok=True)
        _memberships.append(FileLock(str(folder / f"rank-{rank}")))
        _memberships[-1].claim()
    finally:
        joining.release()
    return str(folder / "store")


def _may_join(folder: Path, rank: str) -> bool:
    members = list(folder.glob("rank-*"))
    if not members:
        return True
    if folder / f"rank-{rank}" in members:
        return False
    return any(map(_is_alive, members)) or max(file.stat().st_mtime for file in folder.iterdir()) > _started_at()


def _is_alive(member: Path) -> bool:
    lock = FileLock(str(member))
    is_free = lock.claim()
    lock.release()
    return not is_free


def _started_at() -> float:
    """Return when this process started, or where the system does not say, when it imported this module."""
    with contextlib.suppress(OSError, AttributeError):
        ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]) + 1
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")
    return _imported_at
