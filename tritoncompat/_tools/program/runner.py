"""In the command: run a user's program in a workspace, and wait for its end, a timeout or a signal."""

from __future__ import annotations

import collections
import math
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from tritoncompat._tools.program import sandbox
from tritoncompat._tools.program.children import Startup
from tritoncompat._tools.program.files import landlock
from tritoncompat._tools.program.sandbox import Sandbox
from tritoncompat._tools.program.shared_input import SharedInput
from tritoncompat._tools.program.workspace import Changes, Workspace

_OUTPUT_LINES = 12
_MOST_REFUSED_WRITES = 10
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Ended:
    """How one run of a program has ended."""

    status: int
    cut_short: str
    """Why we ended the program, such as "it was stopped after 5 s", or "" if it ended by itself."""
    output: str
    """The last lines of its standard output and standard error."""
    is_confined: bool
    """Whether the kernel was refusing its writes outside the workspace."""
    refused_writes: list[str]
    """The lines of its output that tell of a write that the kernel refused for us."""
    changes: Changes


class Program:
    """A command line that may be run many times, each time from the same files and input, until `timeout` has passed.

    `real` and `limit` are as for a `Workspace`. Programs that should all get the command's input share one `stdin`.
    """

    def __init__(
        self,
        command: Sequence[str],
        box: Sandbox,
        *,
        real: Mapping[str, str] | None,
        limit: int,
        timeout: float | None,
        stdin: SharedInput | None = None,
    ) -> None:
        self.box = box
        self._command = command
        self._real = real
        self._limit = limit
        self._timeout = timeout
        self._deadline = time.monotonic() + (timeout or math.inf)
        self._stdin = stdin or SharedInput()

    def reason_to_stop(self) -> str:
        """Say why no run may go on, or return "" while the time lasts and no signal has come."""
        if self.box.signals:
            return f"it was interrupted by {signal.Signals(self.box.signals[0]).name}"
        if time.monotonic() > self._deadline:
            return f"it was stopped after {self._timeout:g} s"
        return ""

    def run(
        self, folder: str, startup: Startup, *, needed: Mapping[str, str], base: Mapping[str, str] = os.environ
    ) -> Ended:
        """Run the program to its end. The arguments are those of `start`."""
        with self.start(folder, startup, needed=needed, base=base) as running:
            running.wait()
        return running.close()

    def start(
        self, folder: str, startup: Startup, *, needed: Mapping[str, str], base: Mapping[str, str] = os.environ
    ) -> Running:
        """Start the program, with its workspace in `folder`.

        Its variables are `base` and `needed`. A process that it starts with other variables still gets the needed ones.
        """
        space = Workspace(folder, self._real, self._limit)
        startup = replace(startup, options={**startup.options, **space.options})
        # The interpreter would compile nothing, so there would be nothing to see.
        inherited = {name: value for name, value in base.items() if name != "TRITON_INTERPRET"}
        variables = startup.environment(inherited, {**space.variables, **needed})
        with open(os.path.join(folder, "output"), "wb") as log:
            process = space.start(lambda: _start(self._command, variables, self._stdin, log, log))
        return Running(self, process, space, Path(log.name))


class Running:
    """A program that has been started. Leaving the `with` block ends every process that is left of it."""

    def __init__(self, program: Program, process: subprocess.Popen[bytes], space: Workspace, log: Path) -> None:
        self.session = process.pid
        self.cut_short = ""
        self._program = program
        self._process = process
        self._space = space
        self._log = log

    def __enter__(self) -> Running:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._process.wait()

    def wait(self, meanwhile: Callable[[], None] | None = None) -> None:
        """Wait until the program's first process ends, or there is a reason to stop. `meanwhile` is called often."""
        while self._process.poll() is None:
            self.cut_short = self._program.reason_to_stop()
            if self.cut_short:
                return
            if meanwhile is not None:
                meanwhile()
            self.pause()

    def pause(self) -> None:
        """Sleep for a moment. Raise if the program has written too much."""
        self._space.check_room()
        time.sleep(_POLL_SECONDS)

    def kill(self, *, spared: Collection[int] = ()) -> None:
        """End the program's processes, except those in the `spared` sessions."""
        sandbox.kill(self._space.folder, self.session, spared=spared)

    def close(self) -> Ended:
        """After the `with` block: keep what the run has compiled, and remove its folder."""
        self._space.check_room(is_last=True)
        output, refused_writes = _read_output(self._log)
        is_confined = self._space.is_confined
        if not is_confined:  # whatever was refused, it was not by us
            refused_writes = []
        return Ended(self._process.returncode, self.cut_short, output, is_confined, refused_writes, self._space.close())


def run_command(
    command: Sequence[str], variables: Mapping[str, str], stdin: SharedInput
) -> subprocess.CompletedProcess[str]:
    """Run one of our own commands, which needs no workspace and keeps its own time, and return all that it prints."""
    # A process that outlives the command would hold a pipe open, so the output goes to files.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = _start(command, variables, stdin, output, errors)
        try:
            process.wait()
        finally:
            process.kill()
            process.wait()
        output.seek(0)
        errors.seek(0)
        return subprocess.CompletedProcess(
            command, process.returncode, output.read().decode(errors="replace"), errors.read().decode(errors="replace")
        )


def _start(
    command: Sequence[str], variables: Mapping[str, str], stdin: SharedInput, output: IO[bytes], errors: IO[bytes]
) -> subprocess.Popen[bytes]:
    source = subprocess.PIPE if stdin.is_piped else subprocess.DEVNULL
    process = subprocess.Popen(
        command, env=variables, stdin=source, stdout=output, stderr=errors, start_new_session=True
    )
    if process.stdin is not None:
        stdin.feed(process.stdin)
    return process


def _read_output(log: Path) -> tuple[str, list[str]]:
    """Return the last lines of a program's output, and the lines that tell of a refused write."""
    last: collections.deque[str] = collections.deque(maxlen=_OUTPUT_LINES)
    refused: list[str] = []
    with log.open(errors="replace") as lines:
        for line in lines:
            last.append(line)
            if len(refused) < _MOST_REFUSED_WRITES and landlock.REFUSAL.search(line) and line.strip() not in refused:
                refused.append(line.strip())
    return "".join(last).rstrip("\n"), refused
