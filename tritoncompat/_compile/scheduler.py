"""Run a batch of tasks in workers: each when a core is free, and unless another process does it first."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tritoncompat._compile.claims import Claim
from tritoncompat._process.cores import Cores
from tritoncompat._process.forked import Outcome
from tritoncompat._process.pool import WorkerPool

_TICK_SECONDS = 0.02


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
        self._tasks, self._cores = tasks, cores
        self._waiting = dict.fromkeys(range(len(tasks)))
        self._claimed_elsewhere: set[int] = set()
        self._running: set[int] = set()
        self._pool = WorkerPool([task.do for task in tasks], self._may_have_thread)

    def run(self, is_enough: Callable[[], bool]) -> None:
        """Return when all tasks are done or `is_enough` says so, which abandons the rest."""
        try:
            with self._pool, contextlib.closing(self._cores):
                while (self._waiting or self._claimed_elsewhere or self._running) and not is_enough():
                    self._watch_other_processes()
                    # A fork is slow, so look for a worker that has become idle before making the next.
                    has_started = self._start_next()
                    is_waiting = not has_started and (self._waiting or self._claimed_elsewhere or self._running)
                    for outcome in self._pool.collect(_TICK_SECONDS if is_waiting else 0):
                        if not self._tasks[outcome.index].finish(outcome):
                            self._waiting[outcome.index] = None
                        self._end(outcome.index)
        finally:
            for task in self._tasks:
                _release(task)

    def _may_have_thread(self, index: int) -> bool:
        return self._cores.limit > 1 and len(self._tasks) > 1 and self._tasks[index].is_thread_safe

    def _start_next(self) -> bool:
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
