"""Run jobs side by side: in forks, or where there can be none, in threads."""

from __future__ import annotations

import contextlib
import queue
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

from tritoncompat._model import settings
from tritoncompat._process.forked import Outcome, in_worker
from tritoncompat._process.forks import Forks
from tritoncompat.errors import Warnings

T = TypeVar("T")

_warnings = Warnings()
_warnings_replayed: dict[str | tuple[str, type[Warning], int], int] = {}


class WorkerPool(Generic[T]):
    """Runs those of `jobs` that it is told to start. They must not raise, and what they return must pickle.

    Where there is no fork, a job for which `is_thread_safe` is false runs in the caller's thread.
    """

    def __init__(self, jobs: Sequence[Callable[[], T]], is_thread_safe: Callable[[int], bool]) -> None:
        timeout = settings.compile_timeout() or settings.DEFAULT_COMPILE_TIMEOUT
        self._forks, self._threads = Forks(jobs, timeout), _Threads(jobs, timeout, is_thread_safe)
        self._may_fork = settings.may_fork() and not in_worker()

    def __enter__(self) -> WorkerPool[T]:
        return self

    def __exit__(self, *_: object) -> None:
        self._forks.close()

    def start(self, index: int) -> None:
        (self._forks if self._may_fork else self._threads).start(index)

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


class _Threads(Generic[T]):
    """Runs each job in a thread of its own. One that is past its time, or cancelled, is left to itself."""

    def __init__(self, jobs: Sequence[Callable[[], T]], timeout: float, is_thread_safe: Callable[[int], bool]) -> None:
        self._jobs, self._timeout, self._is_thread_safe = jobs, timeout, is_thread_safe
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


def replay(outcome: Outcome[T]) -> None:
    """Print and warn here what the job did in its worker."""
    for text, stream in ((outcome.stdout, sys.stdout), (outcome.stderr, sys.stderr)):
        if text and stream is not None:
            print(text, end="", file=stream)
    for each in outcome.warned:
        module = next((name for name, file in _module_files() if file == each.file), each.file.removesuffix(".py"))
        warnings.warn_explicit(each.text, each.category, each.file, each.line, module, _warnings_replayed)


def _module_files() -> Iterator[tuple[str, object]]:
    for name, module in list(sys.modules.items()):
        if type(module) is type(sys):  # a lazy module would load
            yield name, vars(module).get("__file__")
