"""Work that a program hands to a fork and goes on without. The fork is no child of it, so `os.wait` never sees it."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import wait

from tritoncompat._base.processes import forked


class Reporters:
    """Forks that outlive the program and report through files. At most `limit` run at once.

    Each holds the named pipe at `path` open, so that the reader of that pipe learns when all have ended.
    """

    def __init__(self, path: str, limit: int) -> None:
        self._path = path
        self._limit = limit
        self._running: list[int] = []  # for each fork, a pipe that ends with it

    def start(self, work: Callable[[], None]) -> None:
        """Do the work in a fork, after waiting for room. Where this process cannot fork, do it here."""
        is_full = len(self._running) >= self._limit
        for ended in wait(self._running, timeout=None if is_full else 0):
            assert isinstance(ended, int)
            self._running.remove(ended)
            os.close(ended)
        ours, theirs = os.pipe()
        self._running.append(ours)
        with open(self._path, "wb"), open(theirs, "wb"):  # the fork inherits both, and we close ours
            if not _detach(lambda: _report(work)):
                work()


class Helpers:
    """Forks whose work only saves the program time. They are silent, and end with it or at `stop`."""

    def __init__(self) -> None:
        # A helper ends when it can read from this pipe, which is when the program has closed it.
        self._lifeline: tuple[int, int] | None = os.pipe()

    def start(self, work: Callable[[], None]) -> None:
        if self._lifeline is not None:
            lifeline = self._lifeline[0]
            _detach(lambda: _help(work, lifeline))

    def stop(self) -> None:
        ends = self._lifeline or ()
        self._lifeline = None
        for end in ends:
            os.close(end)


def _report(work: Callable[[], None]) -> None:
    os.setsid()  # so that the program can be ended without it
    work()


def _help(work: Callable[[], None], lifeline: int) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    forked.leave_program(nowhere, nowhere)
    forked.release_descriptors({lifeline})
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # which removes the workers and their files

    def end_with_program() -> None:
        os.read(lifeline, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=end_with_program, daemon=True).start()
    work()


def _detach(work: Callable[[], None]) -> bool:
    """Run `work` in a fork of a fork. Return whether this process could fork."""
    with forked.signals_deferred():
        try:
            pid = forked.quiet_fork()
        except (OSError, AttributeError):
            return False
        if pid == 0:
            try:
                if forked.quiet_fork() == 0:
                    forked.reset_signals_in_fork()
                    work()
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        with contextlib.suppress(ChildProcessError):  # the program reaps every child itself
            os.waitpid(pid, 0)
    return True
