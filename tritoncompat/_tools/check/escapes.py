"""In the command: find the Pythons of a run that use torch or Triton without our hooks, and so are not checked.

A shell can give a worker other variables, and `python -I` ignores them. Nothing of ours runs in such a process, so it
can only be seen from outside, by the libraries in its memory. Importing either takes longer than the pause
between two looks.
"""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from tritoncompat._tools.check.records import Unseen
from tritoncompat._tools.program import hooked, sandbox

_LOOK_SECONDS = 0.04
_LAST_WORDS_SECONDS = 3.0
_LIBRARIES = (b"/_C/libtriton", b"/libtorch_python")

# Positions among the fields of /proc/PID/stat that follow the name.
_PARENT = 1
_SESSION = 3
_ADDRESSES = slice(23, 26)  # of the code and the stack, which change when a process starts another program


class Escapes:
    """Watches the run with this `folder`, whose program leads `session`."""

    def __init__(self, folder: str, session: int) -> None:
        self._folder = folder
        self._session = session
        self._is_member: dict[int, bool] = {}
        self._hooked: set[object] = set()
        self._found: dict[object, str] = {}
        self._next_look = 0.0

    @property
    def commands(self) -> list[str]:
        """The command lines of the unchecked Pythons that have been found."""
        return list(dict.fromkeys(self._found.values()))

    def look(self) -> None:
        """Examine the run's processes, unless that was done a moment ago."""
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _LOOK_SECONDS
        running = sorted(int(name) for name in os.listdir("/proc") if name.isdecimal())
        self._is_member = {pid: self._is_member[pid] for pid in running if pid in self._is_member}
        for pid in running:
            if self._is_member.get(pid, True):
                with contextlib.suppress(OSError):  # it has ended
                    self._examine(pid)

    def survivors(self) -> list[Unseen]:
        """Wait a little after the program has ended, and return the Pythons that are still running then."""
        deadline = time.monotonic() + _LAST_WORDS_SECONDS
        while True:
            self.look()
            found = []
            for pid in sandbox.processes(self._folder, self._session):
                with contextlib.suppress(OSError):
                    if "python" in os.path.basename(os.readlink(f"/proc/{pid}/exe")):
                        kind = "worker" if _may_launch(_memory_of(pid)) else "process"
                        found.append(Unseen(kind, sandbox.command_of(pid), ""))
            if not found or time.monotonic() > deadline:
                return found
            time.sleep(_LOOK_SECONDS)

    def _examine(self, pid: int) -> None:
        fields = sandbox.status_of(pid)
        if pid not in self._is_member:
            self._is_member[pid] = False  # which stands if it is another user's
            self._is_member[pid] = (
                int(fields[_SESSION]) == self._session
                or self._is_member.get(int(fields[_PARENT]), False)
                or sandbox.has_in_environment(pid, self._folder)
            )
        program = (pid, *fields[_ADDRESSES])
        if not self._is_member[pid] or program in self._hooked:
            return
        memory = _memory_of(pid)
        if os.fsencode(os.path.join(self._folder, hooked.MARK)) in memory:
            self._hooked.add(program)
            self._found.pop(program, None)  # a .pth file may import torch before our hooks come in
        # The list ends with the stack. It breaks off early if the process ends while it is read.
        elif b"[stack]" in memory and _may_launch(memory):
            self._found.setdefault(program, sandbox.command_of(pid))


def _memory_of(pid: int) -> bytes:
    """Return the list of the files that a process has mapped."""
    return Path(f"/proc/{pid}/maps").read_bytes()


def _may_launch(memory: bytes) -> bool:
    return any(library in memory for library in _LIBRARIES)
