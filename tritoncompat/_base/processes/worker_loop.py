"""What runs in the forks of a `WorkerPool`: a worker, which does the jobs that the parent sends, and its keeper."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import IO, Generic, Literal, NoReturn, TypeVar

from tritoncompat._base.processes import forked

T = TypeVar("T")


@dataclass(frozen=True)
class Warned:
    """A warning that a job raised."""

    text: str
    category: type[Warning]
    file: str
    line: int


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """How a job ended, and what it printed and warned on the way. A "lost" job is one that no fork could do."""

    index: int
    kind: Literal["returned", "crashed", "timed out", "lost"]
    value: T | None = None
    problem: str = ""
    stdout: str = ""
    stderr: str = ""
    warned: Sequence[Warned] = ()


@dataclass(frozen=True)
class WorkerFiles:
    """The files that take a worker's output, and its folder for temporary files."""

    stdout: IO[bytes]
    stderr: IO[bytes]
    scratch: str

    def printed(self) -> tuple[str, str]:
        """Return what the present job has written to each stream."""
        return _text(self.stdout), _text(self.stderr)


def keep(
    jobs: Sequence[Callable[[], object]], parent: int, files: WorkerFiles, connection: Connection, control: Connection
) -> NoReturn:
    """Fork a worker, and report its process ID and then its exit status. Any message on `control` kills it.

    The program sees only this process end, and with status 0, whatever becomes of the worker. This never returns into
    the parent's code.
    """
    try:
        _leave(parent, files, [connection.fileno(), control.fileno()])
        keeper = os.getpid()
        ended, alive = os.pipe()  # the worker holds `alive` open
        worker = forked.quiet_fork()
        if worker == 0:
            work(jobs, keeper, files, connection, also_kept=[alive])
        connection.close()
        os.close(alive)
        control.send(worker)
        wait([control, ended])
        forked.kill_group(worker)
        control.send(os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))
    finally:
        os._exit(0)


def work(
    jobs: Sequence[Callable[[], object]],
    parent: int,
    files: WorkerFiles,
    connection: Connection,
    also_kept: Sequence[int] = (),
) -> NoReturn:
    """Report as started, and do each job whose index arrives, until None does. This never returns."""
    status = 1
    try:
        forked.become_worker()
        _leave(parent, files, [connection.fileno(), *also_kept])
        tempfile.tempdir = files.scratch  # the parent removes it, with whatever a killed compile has left
        connection.send(None)
        while (index := connection.recv()) is not None:
            connection.send(_do(index, jobs[index], files))
        status = 0
    except BaseException as error:
        print(f"error: {error!r}", file=sys.stderr, flush=True)
    finally:
        os._exit(status)


def _leave(parent: int, files: WorkerFiles, kept: Sequence[int]) -> None:
    """Cut all ties to the parent but these descriptors, and end when it does."""
    forked.end_with_parent(parent)
    outputs = [files.stdout.fileno(), files.stderr.fileno()]
    forked.leave_program(*outputs)
    forked.release_descriptors({*kept, *outputs, 1, 2})


def _do(index: int, job: Callable[[], T], files: WorkerFiles) -> Outcome[T]:
    """Run one job, and return its value with what it has printed and warned."""
    for file in (files.stdout, files.stderr):
        os.ftruncate(file.fileno(), 0)
        os.lseek(file.fileno(), 0, os.SEEK_SET)
    with warnings.catch_warnings(record=True) as caught:
        value = job()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):  # a full disk
            stream.flush()
    warned = [Warned(str(each.message), _portable(each.category), each.filename, each.lineno) for each in caught]
    return Outcome(index, "returned", value, "", *files.printed(), warned)


def _portable(category: type[Warning]) -> type[Warning]:
    """Return the nearest class that pickle can name."""
    return next(kind for kind in category.__mro__ if "<locals>" not in kind.__qualname__)


def _text(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")
