"""Run jobs side by side in forks, and outlive those that crash or hang. Where there can be no fork, use threads.

A fork sees the caller's kernels, globals and knobs as they are, with nothing to pickle or import. It is a plain
`os.fork`, since multiprocessing refuses to start from a daemonic worker.

A program with a `SIGCHLD` handler must not meet a child that has crashed or was killed. So there its child is a keeper,
which forks the worker. That takes a second fork, which other programs are spared.
"""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import IO, Generic, TypeVar

from tritoncompat._base import settings
from tritoncompat._base.messages import Warnings
from tritoncompat._base.processes import forked, worker_loop
from tritoncompat._base.processes.child import describe_ending
from tritoncompat._base.processes.forked import in_worker
from tritoncompat._base.processes.worker_loop import Outcome, WorkerFiles

T = TypeVar("T")

# A worker that waits this long for a lock, and uses no CPU, has inherited it from a thread that the fork left behind.
_STALL_SECONDS = 3.0
_START_SECONDS = 20.0
_KEEPER_SECONDS = 2.0

_warnings = Warnings()
_warnings_replayed: dict[str | tuple[str, type[Warning], int], int] = {}


class WorkerPool(Generic[T]):
    """Runs those of `jobs` that it is told to start. They must not raise, and what they return must pickle.

    Where there is no fork, a job for which `is_thread_safe` is false runs in the caller's thread.
    """

    def __init__(self, jobs: Sequence[Callable[[], T]], is_thread_safe: Callable[[int], bool]) -> None:
        timeout = settings.compile_timeout() or settings.DEFAULT_COMPILE_TIMEOUT
        self._forks = _Forks(jobs, timeout)
        self._threads = _Threads(jobs, timeout, is_thread_safe)
        self._may_fork = settings.may_fork() and not in_worker()

    def __enter__(self) -> WorkerPool[T]:
        return self

    def __exit__(self, *_: object) -> None:
        self._forks.close()

    def start(self, index: int) -> None:
        if self._may_fork:
            self._forks.start(index)
        else:
            self._threads.start(index)

    def cancel(self, index: int) -> None:
        self._forks.cancel(index)
        self._threads.cancel(index)

    def collect(self, seconds: float) -> list[Outcome[T]]:
        """Return the jobs that have ended, after waiting up to `seconds` for one."""
        outcomes = self._threads.collect(0 if self._may_fork else seconds)
        for outcome in self._forks.collect(seconds if self._may_fork else 0):
            if outcome.kind == "lost":
                self._turn_to_threads(outcome.problem)
                self.start(outcome.index)
            else:
                outcomes.append(outcome)
        return outcomes

    def run(self, index: int) -> Outcome[T]:
        """Start a job while no other runs, and wait for it."""
        self.start(index)
        while not (outcomes := self.collect(0.1)):
            pass
        return outcomes[0]

    def _turn_to_threads(self, problem: str) -> None:
        self._may_fork = False
        _warnings.warn(
            f"tritoncompat cannot compile in worker processes ({problem}), so it uses threads: they are slower, and a "
            "crash of the compiler ends this process. Set TRITONCOMPAT_FORK=0 to choose threads without this warning.",
            once="threads",
        )


def replay(outcome: Outcome[T]) -> None:
    """Print and warn here what the job did in its worker."""
    for text, stream in ((outcome.stdout, sys.stdout), (outcome.stderr, sys.stderr)):
        if text and stream is not None:
            print(text, end="", file=stream)
    for each in outcome.warned:
        module = next((name for name, file in _module_files() if file == each.file), each.file.removesuffix(".py"))
        warnings.warn_explicit(each.text, each.category, each.file, each.line, module, _warnings_replayed)


@dataclass
class _Worker:
    """What the parent knows of one worker.

    `child` is the process ID of the worker or of its keeper. `control` leads to a keeper, which sends the worker's
    `pid` and then its `status`.
    """

    child: int
    control: Connection | None
    connection: Connection
    files: WorkerFiles
    pid: int | None = None
    status: int | None = None
    has_ended: bool = False
    has_started: bool = False
    job: int | None = None
    job_began: float = 0.0
    watched_at: float = 0.0
    cpu_ticks: int | None = None


class _Forks(Generic[T]):
    """Runs jobs in forks of this process. A fork is made when none is idle, and then serves until `close`."""

    def __init__(self, jobs: Sequence[Callable[[], T]], timeout: float) -> None:
        self._jobs = jobs
        self._timeout = timeout
        self._workers: list[_Worker] = []
        self._lost: list[Outcome[T]] = []
        self._retried: set[int] = set()
        self._files = contextlib.ExitStack()

    def start(self, index: int, *, in_new_fork: bool = False) -> None:
        idle = [worker for worker in self._workers if worker.job is None]
        try:
            worker = idle[0] if idle and not in_new_fork else self._fork()
        except (OSError, RuntimeError, AttributeError) as error:  # the last where the system has no fork
            self._lost.append(Outcome(index, "lost", None, str(error)))
            return
        worker.job = index
        worker.job_began = time.monotonic()
        worker.watched_at = worker.job_began
        worker.cpu_ticks = None
        with contextlib.suppress(OSError):  # it is dead, which `collect` finds
            worker.connection.send(index)

    def cancel(self, index: int) -> None:
        for worker in [worker for worker in self._workers if worker.job == index]:
            self._remove(worker)

    def collect(self, seconds: float) -> list[Outcome[T]]:
        """Return the jobs that have ended, after waiting up to `seconds` for news."""
        wait([worker.connection for worker in self._workers], 0 if self._lost else seconds)
        outcomes = self._lost
        self._lost = []
        for worker in list(self._workers):
            _look_for_end(worker, 0)
            has_hung_up = self._read(worker, outcomes)
            if worker.has_ended or has_hung_up:
                outcomes += self._finish_dead(worker)
            elif worker.job is not None:
                outcomes += self._watch(worker, worker.job)
        return outcomes

    def close(self) -> None:
        with forked.signals_deferred(), self._files:
            for worker in self._workers:
                _ask_to_end(worker)
            for worker in list(self._workers):
                self._remove(worker)

    @functools.cached_property
    def _scratch(self) -> str:
        return self._files.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))

    def _new_file(self) -> IO[bytes]:
        return self._files.enter_context(tempfile.TemporaryFile(buffering=0))

    def _fork(self) -> _Worker:
        files = WorkerFiles(self._new_file(), self._new_file(), self._scratch)
        parent = os.getpid()
        with forked.signals_deferred(), contextlib.ExitStack() as forks_ends:
            connection, workers_end = Pipe()
            self._files.callback(connection.close)
            forks_ends.callback(workers_end.close)
            control = None
            keepers_end = None
            if forked.has_signal_handler(signal.SIGCHLD):
                control, keepers_end = Pipe()
                self._files.callback(control.close)
                forks_ends.callback(keepers_end.close)
            child = forked.quiet_fork()
            if child == 0 and keepers_end is not None:
                worker_loop.keep(self._jobs, parent, files, workers_end, keepers_end)
            if child == 0:
                worker_loop.work(self._jobs, parent, files, workers_end)
            self._workers.append(_Worker(child, control, connection, files))
        return self._workers[-1]

    def _read(self, worker: _Worker, outcomes: list[Outcome[T]]) -> bool:
        """Add what the worker has sent to `outcomes`, and return whether it has closed its pipe."""
        try:
            while worker.connection.poll():
                outcome = worker.connection.recv()
                worker.has_started = True
                if outcome is not None:
                    worker.job = None
                    outcomes.append(outcome)
        except (EOFError, OSError):
            return True
        return False

    def _finish_dead(self, worker: _Worker) -> list[Outcome[T]]:
        """Remove a worker that has ended, and return the outcome of its job unless that is tried again."""
        status = self._remove(worker)
        ending = describe_ending(status)
        if worker.job is None:
            return []
        if not worker.has_started:
            return [Outcome(worker.job, "lost", None, f"a fork of this process does not live ({ending})")]
        if status in (-signal.SIGKILL, -signal.SIGTERM) and self._retry(worker.job):  # the OOM killer, say
            return []
        return [Outcome(worker.job, "crashed", None, ending, *worker.files.printed())]

    def _watch(self, worker: _Worker, job: int) -> list[Outcome[T]]:
        """End a busy worker that is past its time or has stalled, and return the outcome of its job."""
        now = time.monotonic()
        if not worker.has_started and now - worker.job_began > _START_SECONDS:
            self._remove(worker)
            return [Outcome(job, "lost", None, "a fork of this process hangs before it takes a job")]
        if worker.has_started and now - worker.job_began > self._timeout:
            self._remove(worker)
            return [Outcome(job, "timed out", None, f"{self._timeout:g} s", *worker.files.printed())]
        if now - worker.watched_at > _STALL_SECONDS:
            ticks = _ticks_if_waiting_for_a_lock(worker.pid or worker.child)
            if ticks is not None and ticks == worker.cpu_ticks:
                self._remove(worker)
                problem = "a fork of this process waits for a lock that another thread holds"
                return [] if self._retry(job) else [Outcome(job, "lost", None, problem)]
            worker.cpu_ticks = ticks
            worker.watched_at = now - _STALL_SECONDS / 2  # look again in half the time
        return []

    def _retry(self, index: int) -> bool:
        """Start a job again in a new fork, unless that has been tried. An idle one may hold what stopped it."""
        if index in self._retried:
            return False
        self._retried.add(index)
        self.start(index, in_new_fork=True)
        return True

    def _remove(self, worker: _Worker) -> int | None:
        """End a worker, and return its exit status as subprocess would."""
        _ask_to_end(worker)
        # A keeper that has not named its worker may hang in a hook of the fork. One that has is only slow.
        deadline = time.monotonic() + _KEEPER_SECONDS
        while worker.control is not None and not worker.has_ended:
            if worker.pid is None and time.monotonic() > deadline:
                forked.kill_group(worker.child)
            _look_for_end(worker, 0.1)
        self._workers.remove(worker)
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(worker.child, 0)[1])
        except ChildProcessError:  # the program reaps every child itself
            status = None
        return status if worker.status is None else worker.status


def _ask_to_end(worker: _Worker) -> None:
    """An idle worker ends with status 0, in case a thread of the program's waits for any child."""
    with contextlib.suppress(OSError):  # it has ended
        if worker.control is not None:
            worker.control.send(None)
        elif worker.has_started and worker.job is None:
            worker.connection.send(None)
        else:
            forked.kill_group(worker.child)


def _look_for_end(worker: _Worker, seconds: float) -> None:
    """Note whether a worker has ended, after waiting up to `seconds` for news from its keeper."""
    # Another thread's fork may hold a pipe open, so its end alone does not tell.
    is_gone = _has_ended(worker.child)
    try:
        while worker.control and worker.status is None and worker.control.poll(0 if is_gone else seconds):
            if worker.pid is None:
                worker.pid = worker.control.recv()
            else:
                worker.status = worker.control.recv()
    except (EOFError, OSError):
        is_gone = True
    worker.has_ended = is_gone or worker.status is not None


def _has_ended(pid: int) -> bool:
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return True


def _ticks_if_waiting_for_a_lock(pid: int) -> int | None:
    """Return the CPU time that a process has used. None if it waits for no lock, or if the system does not say."""
    try:
        if "futex" not in Path(f"/proc/{pid}/wchan").read_text():
            return None
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    user_ticks, system_ticks = fields[11:13]
    return int(user_ticks) + int(system_ticks)


class _Threads(Generic[T]):
    """Runs each job in a thread of its own. One that is past its time, or cancelled, is left to itself."""

    def __init__(self, jobs: Sequence[Callable[[], T]], timeout: float, is_thread_safe: Callable[[int], bool]) -> None:
        self._jobs = jobs
        self._timeout = timeout
        self._is_thread_safe = is_thread_safe
        self._began: dict[int, float] = {}
        self._ended: queue.SimpleQueue[Outcome[T]] = queue.SimpleQueue()

    def start(self, index: int) -> None:
        if not (self._is_thread_safe(index) and self._start_thread(index)):
            self._work(index)
        self._began[index] = time.monotonic()

    def cancel(self, index: int) -> None:
        self._began.pop(index, None)

    def collect(self, seconds: float) -> list[Outcome[T]]:
        try:
            outcome = self._ended.get(timeout=seconds)
        except queue.Empty:
            late = [index for index, began in self._began.items() if time.monotonic() - began > self._timeout]
            for index in late:
                self.cancel(index)
            return [Outcome(index, "timed out", None, f"{self._timeout:g} s") for index in late]
        return [] if self._began.pop(outcome.index, None) is None else [outcome]

    def _start_thread(self, index: int) -> bool:
        # A plain thread, since concurrent.futures refuses work once the main thread has ended.
        with contextlib.suppress(RuntimeError):
            threading.Thread(target=self._work, args=(index,), name="tritoncompat", daemon=True).start()
            return True
        return False

    def _work(self, index: int) -> None:
        self._ended.put(Outcome(index, "returned", self._jobs[index]()))


def _module_files() -> Iterator[tuple[str, object]]:
    for name, module in list(sys.modules.items()):
        if type(module) is type(sys):  # a lazy module would load
            yield name, vars(module).get("__file__")
