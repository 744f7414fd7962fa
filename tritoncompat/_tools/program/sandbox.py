"""The folder and the processes of a command's dry runs, which end with the command however that ends.

Run as a script, this waits for the end of its standard input and then clears them away. That covers SIGKILL.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Sandbox:
    """The temporary folder of one command, and the signals that have come to end it.

    While the sandbox is open, a signal is only added to `signals`, so that the command can still report.
    In `folder`, each run has a folder of its own. Only `shared` is open to all of them.
    """

    def __init__(self, folder: str, signals: list[int], janitor: IO[bytes], stack: contextlib.ExitStack) -> None:
        self.folder = folder
        self.shared = os.path.join(folder, "shared")
        self.signals = signals
        self._janitor = janitor
        self._stack = stack

    def make_for_now(self, path: str, *, must_succeed: bool = False) -> None:
        """Make a folder if it is missing. It is removed in the end, if it is empty and no other command uses it."""
        try:
            for folder in reversed([Path(path), *Path(path).parents]):
                if not folder.is_dir():
                    self._janitor.write(os.fsencode(folder) + b"\0")
                    self._janitor.flush()
                    folder.mkdir(exist_ok=True)
            descriptor = os.open(path, os.O_RDONLY)
        except OSError:
            if must_succeed:
                raise
            return
        self._stack.callback(os.close, descriptor)
        with contextlib.suppress(OSError):  # a file system with no locks
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)


@contextlib.contextmanager
def opened() -> Iterator[Sandbox]:
    """Make a sandbox. A process of its own, the janitor, clears it away when the block or this process ends."""
    with contextlib.ExitStack() as stack:
        signals: list[int] = []
        may_set_handlers = threading.current_thread() is threading.main_thread()
        for number in _ENDING:
            if may_set_handlers and signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP
                before = signal.signal(number, lambda arrived, _: signals.append(arrived))
                stack.callback(signal.signal, number, before)
        folder = os.path.realpath(tempfile.mkdtemp(prefix="tritoncompat-run-"))
        command = [sys.executable, "-I", "-S", __file__, folder]
        quiet = subprocess.DEVNULL
        janitor = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
        )
        assert janitor.stdin is not None
        sandbox = Sandbox(folder, signals, janitor.stdin, stack)
        os.mkdir(sandbox.shared)
        yield sandbox


def status_of(pid: int) -> list[bytes]:
    """Return the fields of /proc/PID/stat that follow the name: the state, the parent, the group, the session..."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def has_in_environment(pid: int, folder: str) -> bool:
    return os.fsencode(folder + os.sep) in Path(f"/proc/{pid}/environ").read_bytes()


def command_of(pid: int) -> str:
    """Return what follows `python` in a process's command."""
    words = Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0").split(b"\0")
    return os.fsdecode(b" ".join(words[1:]))


def processes(folder: str, session: int | None = None) -> dict[int, int]:
    """Return the processes that have the folder in their environment or are in the session, and all that they started.

    Each comes with its session.
    """
    parents: dict[int, int] = {}
    sessions: dict[int, int] = {}
    found: set[int] = set()
    for pid in (int(name) for name in os.listdir("/proc") if name.isdecimal()):
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            state, parent, _, own_session = status_of(pid)[:4]
            if state != b"Z":
                parents[pid] = int(parent)
                sessions[pid] = int(own_session)
                if sessions[pid] == session or has_in_environment(pid, folder):
                    found.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return {pid: sessions[pid] for pid in found}


def kill(folder: str, session: int | None = None, *, spared: Collection[int] = ()) -> None:
    """End the `processes` of a folder and a session, except those in the `spared` sessions."""
    for _ in range(100):  # one may start another meanwhile
        doomed = [pid for pid, own in processes(folder, session).items() if own not in spared]
        if not doomed:
            return
        for pid in doomed:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def _remove_if_unused(folder: bytes) -> None:
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:  # another command lets its program write there
        return
    except OSError:  # it is gone, or its file system has no locks
        pass
    with contextlib.suppress(OSError):  # it has files now
        os.rmdir(folder)


def remove(folder: str) -> None:
    """Remove a folder, also where a program has made parts of it read-only."""
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            with contextlib.suppress(OSError):
                if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    # The command writes the name of each folder that `make_for_now` has made.
    made = sys.stdin.buffer.read().split(b"\0")[:-1]
    kill(sys.argv[1])
    remove(sys.argv[1])
    for each in reversed(made):
        _remove_if_unused(each)
