"""Run a program once on a simulated GPU, and collect the records that it writes."""

from __future__ import annotations

import collections
import math
import os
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
from tritoncompat._tools.program import workspace
from tritoncompat._tools.program.children import Startup
from tritoncompat._tools.program.files import landlock
from tritoncompat._tools.program.runner import Ended, Program, Running
from tritoncompat._tools.program.workspace import Changes

_STARTUP = "_tools.check.in_program.startup"
_GRACE_SECONDS = 10.0  # for the compiles that are under way when a run is cut short


@dataclass(frozen=True)
class Outcome:
    """What one run has found. `output` has the program's last lines if it stopped early."""

    records: list[Record]
    output: str
    changes: Changes


def run(program: Program, settings: DryRunSettings, variables: Mapping[str, str]) -> Outcome:
    """Run the program with these variables, which its workers get too."""
    os.mkdir(settings.folder)
    Path(settings.records).touch()
    os.mkfifo(settings.pipe)
    tools = Path(settings.folder, "bin")
    vendor_tools.write_programs(tools, settings)
    needed = {**variables, "PATH": os.pathsep.join([str(tools), os.environ.get("PATH", os.defpath)])}
    with (
        open(os.open(settings.pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe,
        program.start(settings.folder, Startup(_STARTUP, settings.options), needed=needed) as running,
    ):
        escapes = Escapes(settings.folder, running.session)
        running.wait(escapes.look)
        _wait_for_reporters(program, running, settings, pipe, escapes)
        survivors = [] if running.cut_short or program.box.signals else escapes.survivors()
    # A process that could not write a record removes the file, which takes no room.
    written = records.read(settings.records) if os.path.exists(settings.records) else None
    ended = running.close()
    if written is None:
        raise workspace.full_disk()
    unchecked = [Unseen("worker", command, "") for command in escapes.commands]
    return _outcome([*written, *survivors, *unchecked], ended)


def _wait_for_reporters(
    program: Program, running: Running, settings: DryRunSettings, pipe: IO[bytes], escapes: Escapes
) -> None:
    """Wait for the forks that are still compiling the program's launches. Each of them holds `pipe` open."""
    if running.cut_short:
        written = records.read(settings.records) if os.path.exists(settings.records) else []
        running.kill(spared={record.session for record in written if isinstance(record, Reporter)})
    deadline = math.inf
    # Reading gives None while the pipe has a writer. A second signal means that the user will not wait.
    while pipe.read(1) is None and time.monotonic() < deadline and len(program.box.signals) < 2:
        if program.reason_to_stop():
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        escapes.look()
        running.pause()


def _outcome(written: Sequence[Record], ended: Ended) -> Outcome:
    """Add to the program's records what only the command can know."""
    found = [*written, *_unreported_stops(written, ended)]
    errors = [record.error or "" for record in found if isinstance(record, Stopped | Launched)]
    output = ended.output if any(isinstance(record, Stopped) for record in found) else ""
    if any(workspace.NO_SPACE.search(text) for text in (*errors, output)):
        raise workspace.full_disk()
    if ended.is_confined:
        refused = ended.refused_writes or [text for text in errors if landlock.REFUSAL.search(text)]
        found += [Unseen("write", line, "") for line in refused]
    else:  # whatever was refused, it was not by us
        found = [record for record in found if not (isinstance(record, Unseen) and record.kind == "write")]
    return Outcome(found, output, ended.changes)


def _unreported_stops(written: Sequence[Record], ended: Ended) -> list[Stopped]:
    """Return the stops that the program could not report itself."""
    counts = collections.Counter(map(type, written))
    stops = []
    if ended.cut_short:
        stops.append(Stopped(ended.cut_short, "", cut_short=True))
    elif ended.status and not counts[Stopped]:
        stops.append(Stopped(f"it ended with {describe_ending(ended.status)}", "", needs_a_gpu(ended.output)))
    if lost := counts[Pending] - counts[Settled]:
        stops.append(
            Stopped(f"{lost} launch(es) got no verdict, because their compiles were ended", "", cut_short=True)
        )
    return stops
