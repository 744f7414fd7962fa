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
    name = _job_name()
    rank = _rank()
    jobs = cache.shared_folder("jobs")
    folders = (Path(jobs, f"{name}.{number}") for number in itertools.count())
    joining = FileLock(os.path.join(jobs, f"{name}.joining"))
    joining.claim(_JOINING_SECONDS)
    try:
        folder = next(folder for folder in folders if _may_join(folder, rank))
        folder.mkdir(parents=True, exist_ok=True)
        membership = FileLock(str(folder / f"rank-{rank}"))
        membership.claim()
        _memberships.append(membership)
    finally:
        joining.release()
    return str(folder / "store")


def _job_name() -> str:
    """Return a digest of what the launcher says of the job. Where it names no step, the ranks share a parent."""
    job = [os.environ.get(name) for name in _JOB_NAMES]
    step = [os.environ.get(name) for name in _STEP_NAMES]
    return cache.key(job, step if any(step) else os.getppid())


def _rank() -> str:
    """Return this process's rank, or a name of its own if the launcher gives none."""
    for name in _RANKS:
        if os.environ.get(name, "").isdecimal():
            return os.environ[name]
    return os.urandom(8).hex()


def _may_join(folder: Path, rank: str) -> bool:
    members = list(folder.glob("rank-*"))
    if not members:
        return True
    if folder / f"rank-{rank}" in members:
        return False
    if any(map(_is_alive, members)):
        return True
    last_active = max(file.stat().st_mtime for file in folder.iterdir())
    return last_active > _started_at()


def _is_alive(member: Path) -> bool:
    lock = FileLock(str(member))
    is_free = lock.claim()
    lock.release()
    return not is_free


def _started_at() -> float:
    """Return when this process started, or where the system does not say, when it imported this module."""
    with contextlib.suppress(OSError, AttributeError):
        # The 20th field after the command's name counts the clock's ticks from boot to start. It is rounded down.
        fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
        ticks = int(fields[19]) + 1
        booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return booted_at + ticks / os.sysconf("SC_CLK_TCK")
    return _imported_at
