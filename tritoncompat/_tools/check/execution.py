"""Start a program once on a simulated GPU, watch it until it ends, and collect what it has reported."""

from __future__ import annotations

import collections
import math
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from tritoncompat._base.messages import needs_a_gpu
from tritoncompat._base.processes.child import describe_ending
from tritoncompat._tools.check import records
from tritoncompat._tools.check.escapes import Escapes
from tritoncompat._tools.check.fake_gpu import vendor_tools
from tritoncompat._tools.check.records import Launched, Pending, Record, Reporter, Settled, Stopped, Unseen
from tritoncompat._tools.check.settings import DryRunSettings
from tritoncompat._tools.program import children, sandbox, workspace
from tritoncompat._tools.program.files import landlock
from tritoncompat._tools.program.sandbox import Sandbox
from tritoncompat._tools.program.shared_input import SharedInput
from tritoncompat._tools.program.workspace import Changes, Workspace

_OUTPUT_LINES = 12
_MOST_REFUSALS = 10
_POLL_SECONDS = 0.02
_GRACE_SECONDS = 10.0  # for the compiles that are under way when a run is cut short


@dataclass(frozen=True)
class Outcome:
    """`output` is the end of what a program that stopped has printed."""

    records: list[Record]
    output: str
    changes: Changes


class Program:
    """A command that is run many times, each time from the same files and input, until `timeout` has passed.

    It gets `variables`. `real` and `limit` are as for a `Workspace`.
    """

    def __init__(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        box: Sandbox,
        *,
        timeout: float | None,
        real: Mapping[str, str] | None,
        limit: int,
    ) -> None:
        self._command = command
        self._variables = variables
        self._box = box
        self._timeout = timeout
        self._deadline = time.monotonic() + (timeout or math.inf)
        self._real = real
        self._limit = limit
        self._input = SharedInput()

    def reason_to_stop(self) -> str:
        if self._box.signals:
            return f"it was interrupted by {signal.Signals(self._box.signals[0]).name}"
        return f"it was stopped after {self._timeout:g} s" if time.monotonic() > self._deadline else ""

    def run(self, settings: DryRunSettings) -> Outcome:
        space = Workspace(settings.folder, self._real, self._limit)
        Path(settings.records).touch()
        os.mkfifo(settings.pipe)
        log = Path(settings.folder, "output")
        with open(os.open(settings.pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe, log.open("wb") as output:
            process = self._start(settings, space, output)
            escapes = Escapes(settings.folder, process.pid)
            try:
                reason = self._wait(process, settings, space, pipe, escapes)
                survivors = [] if reason or self._box.signals else escapes.survivors()
            finally:
                sandbox.kill(settings.folder, process.pid)
                status = process.wait()
        space.check_room(is_last=True)
        if not os.path.exists(settings.records):  # the program's way to say that a record was lost
            raise workspace.full_disk()
        found = [*records.read(settings.records), *survivors]
        found += [Unseen("worker", command, "") for command in escapes.commands]
        last_words, refusals = _read_output(log)
        found += _stops(found, reason, status, last_words)
        errors = [each.error or "" for each in found if isinstance(each, Stopped | Launched)]
        has_stopped = any(isinstance(each, Stopped) for each in found)
        if any(workspace.NO_SPACE.search(text) for text in (*errors, last_words if has_stopped else "")):
            raise workspace.full_disk()
        if space.is_confined:
            refusals = refusals or [text for text in errors if landlock.REFUSAL.search(text)]
            found += [Unseen("write", line, "") for line in refusals]
        else:  # whatever was refused, it was not by us
            found = [each for each in found if not (isinstance(each, Unseen) and each.kind == "write")]
        return Outcome(found, last_words if has_stopped else "", space.close())

    def _start(self, settings: DryRunSettings, space: Workspace, output: IO[bytes]) -> subprocess.Popen[bytes]:
        programs = Path(settings.folder, "bin")
        vendor_tools.write_programs(programs, settings)
        needed = {
            **space.variables,
            **self._variables,
            "PATH": os.pathsep.join([str(programs), os.environ.get("PATH", os.defpath)]),
        }
        inherited = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
        process = space.start(
            self._command,
            env=children.environment(children.DRY_RUN, settings.options | space.options, inherited, needed),
            stdin=subprocess.PIPE if self._input.is_piped else subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        if process.stdin is not None:
            self._input.feed(process.stdin)
        return process

    def _wait(
        self,
        process: subprocess.Popen[bytes],
        settings: DryRunSettings,
        space: Workspace,
        pipe: IO[bytes],
        escapes: Escapes,
    ) -> str:
        """Wait for the program, and then for the forks that report on its launches. Return why it was cut short."""

        def pause() -> None:
            escapes.look()
            space.check_room()
            time.sleep(_POLL_SECONDS)

        while process.poll() is None and not self.reason_to_stop():
            pause()
        reason = "" if process.returncode is not None else self.reason_to_stop()
        if reason:
            written = records.read(settings.records) if os.path.exists(settings.records) else []
            reporters = {each.session for each in written if isinstance(each, Reporter)}
            sandbox.kill(settings.folder, process.pid, spared=reporters)
        last_chance = math.inf
        while pipe.read(1) is None and time.monotonic() < last_chance and len(self._box.signals) < 2:
            if self.reason_to_stop():
                last_chance = min(last_chance, time.monotonic() + _GRACE_SECONDS)
            pause()
        return reason


def _read_output(log: Path) -> tuple[str, list[str]]:
    """Return the last lines, and those that tell of a write that was refused."""
    last: collections.deque[str] = collections.deque(maxlen=_OUTPUT_LINES)
    refusals: dict[str, None] = {}
    with log.open(errors="replace") as lines:
        for line in lines:
            last.append(line)
            if len(refusals) < _MOST_REFUSALS and landlock.REFUSAL.search(line):
                refusals[line.strip()] = None
    return "".join(last).rstrip("\n"), list(refusals)


def _stops(found: Sequence[Record], reason: str, status: int, last_words: str) -> list[Stopped]:
    """Return the stops that the program could not report itself."""
    counts = collections.Counter(map(type, found))
    stops = []
    if reason or (status and not counts[Stopped]):
        ending = reason or f"it ended with {describe_ending(status)}"
        stops.append(Stopped(ending, "", not reason and needs_a_gpu(last_words)))
    if lost := counts[Pending] - counts[Settled]:
        stops.append(Stopped(f"{lost} launch(es) got no verdict, because their compiles were ended", ""))
    return stops
