"""The folder and the processes of a command's dry runs, which end with the command however that ends.

Run as a script, this waits for the end of its standard input and then clears them away. That covers SIGKILL.
"""

from __future__ import annotations

import contextlib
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

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_LAST_WORDS_SECONDS = 3.0


class Sandbox:
    """`signals` has those that have arrived. In the block, they end nothing by themselves."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.signals: list[int] = []


@contextlib.contextmanager
def opened() -> Iterator[Sandbox]:
    with contextlib.ExitStack() as stack:
        sandbox = Sandbox("")
        for number in _ENDING if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                before = signal.signal(number, lambda arrived, _: sandbox.signals.append(arrived))
                stack.callback(signal.signal, number, before)
        sandbox.folder = os.path.realpath(tempfile.mkdtemp(prefix="tritoncompat-run-"))
        command = [sys.executable, "-I", "-S", __file__, sandbox.folder]
        quiet = subprocess.DEVNULL
        stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
        )
        yield sandbox


def processes(folder: str, session: int | None = None) -> dict[int, int]:
    """Return the processes that have the folder in their environment or are in the session, and all that they started.

    Each comes with its session.
    """
    parents, sessions, found = {}, {}, set()
    for pid in (int(name) for name in os.listdir("/proc") if name.isdecimal()):
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            state, parent, _, own_session = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:4]
            if state != b"Z":
                parents[pid], sessions[pid] = int(parent), int(own_session)
                if (
                    sessions[pid] == session
                    or os.fsencode(folder + os.sep) in Path(f"/proc/{pid}/environ").read_bytes()
                ):
                    found.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return {pid: sessions[pid] for pid in found}


def survivors(folder: str, session: int) -> list[str]:
    """Return the commands of the Pythons that are still running a little after their program has ended."""
    deadline = time.monotonic() + _LAST_WORDS_SECONDS
    while True:
        commands = []
        for pid in processes(folder, session):
            with contextlib.suppress(OSError):
                if "python" in os.path.basename(os.readlink(f"/proc/{pid}/exe")):
                    words = Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0").split(b"\0")
                    commands.append(os.fsdecode(b" ".join(words[1:])))
        if not commands or time.monotonic() > deadline:
            return commands
        time.sleep(0.02)


def kill(folder: str, session: int | None = None, *, spared: Collection[int] = ()) -> None:
    """End those processes, but for the `spared` sessions. One may start another meanwhile."""
    for _ in range(100):
        doomed = [pid for pid, own in processes(folder, session).items() if own not in spared]
        if not doomed:
            return
        for pid in doomed:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    kill(sys.argv[1])
    shutil.rmtree(sys.argv[1], ignore_errors=True)
