"""Run a program once for each simulated GPU, and collect what it reports."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeVar

from tritoncompat._capture import launch_list
from tritoncompat._dry_run import overlay, records, sandbox, vendor_tools
from tritoncompat._dry_run.records import Launched, Pending, Record, Reporter, Settled, Stopped, Uncaught, Unseen
from tritoncompat._dry_run.sandbox import Sandbox
from tritoncompat._dry_run.settings import VISIBLE_DEVICES, DryRunSettings
from tritoncompat._dry_run.shared_input import SharedInput
from tritoncompat._host import driver
from tritoncompat._model import cards, files, settings
from tritoncompat._model.cards import Card
from tritoncompat._model.targets import Target
from tritoncompat._probes.session import Session
from tritoncompat._probes.targets import limits
from tritoncompat._process import cores
from tritoncompat._process.child import describe_ending
from tritoncompat._programs import children
from tritoncompat.errors import TargetError, needs_a_gpu

R = TypeVar("R")

_OUTPUT_LINES = 12
_MOST_RERUNS = 6
_POLL_SECONDS = 0.02
_GRACE_SECONDS = 10.0  # for the compiles that are under way when a run is cut short
# Inductor must generate each kernel anew, in the program's process, and share nothing with a server.
_INDUCTOR = {
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    **{f"TORCHINDUCTOR_{name}_CACHE": "0" for name in ("AUTOGRAD", "AUTOGRAD_REMOTE", "AUTOTUNE_REMOTE")},
}


@dataclass(frozen=True)
class Gpu:
    label: str
    target: Target
    card: Card
    shared_memory: int

    @staticmethod
    def named(spelling: str) -> Gpu:
        target = Target.parse(spelling)
        shared_memory = limits(target).shared_memory
        if shared_memory is None or target.backend not in ("cuda", "hip"):
            raise TargetError(f"The limits of {target} are unknown, so it cannot be simulated. Name another target.")
        card = cards.card(target, spelling)
        live = None if target.device is None else driver.device(target.device)
        if live is not None:
            card = cards.card(target, live.name)
            count = live.multiprocessors or card.multiprocessors
            card = dataclasses.replace(card, name=live.name, multiprocessors=count, stands_in_for="")
        return Gpu(str(target), dataclasses.replace(target, device=None), card, shared_memory)


@dataclass
class DryRun:
    """One run of a program on a simulated GPU.

    `problem` says why there was none, and `output` is the end of what a program that stopped printed.
    """

    gpu: Gpu
    problem: str = ""
    records: list[Record] = field(default_factory=list)
    output: str = ""

    def all(self, kind: type[R]) -> list[R]:
        return [record for record in self.records if isinstance(record, kind)]


def gpus(spellings: Sequence[str]) -> list[Gpu]:
    """Two products of one architecture go by their names."""
    distinct = list(dict.fromkeys(map(Gpu.named, spellings)))
    labels = [gpu.label for gpu in distinct]
    return [dataclasses.replace(gpu, label=gpu.card.name) if labels.count(gpu.label) > 1 else gpu for gpu in distinct]


@dataclass(frozen=True)
class Options:
    """What `check` and `warm` have in common. With no `program`, the launches are those of the list."""

    program: Sequence[str]
    launches: str | None = None
    timeout: float | None = None
    shapes_only: bool = False
    allow_writes: bool = False
    no_compile: bool = False


def run_all(
    options: Options,
    targets: Sequence[Gpu],
    box: Sandbox,
    progress: Callable[[str], None],
    *,
    cache: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> list[DryRun]:
    """Run the program for each target. After a signal, return what the runs have found so far."""
    variables = {
        "PYTEST_PLUGINS": ",".join(filter(None, [os.environ.get("PYTEST_PLUGINS"), f"{__package__}.under_pytest"])),
        **({"TORCHDYNAMO_DISABLE": "1"} if options.no_compile else {}),
        **_INDUCTOR,
        "TRITON_INTERPRET": "0",
        **dict.fromkeys((*VISIBLE_DEVICES, "TRITONCOMPAT_BUNDLE", "TRITONCOMPAT_LAUNCHES"), ""),
        **(variables or {}),
    }
    runner = _Runner(options, box, variables)
    shared: dict[str, Any] = {
        "cache": cache,
        "launches": os.path.abspath(options.launches) if options.program and options.launches else None,
        "shapes_only": options.shapes_only,
        "no_compile": options.no_compile,
        "protects_up_to": None if options.allow_writes else overlay.birth(box.folder),
    }
    all_settings = [
        DryRunSettings(gpu.target, gpu.card, gpu.shared_memory, os.path.join(box.folder, str(number)), **shared)
        for number, gpu in enumerate(targets)
    ]
    # With a timeout, no target may wait for another's turn to end.
    at_once = len(targets) if options.timeout else min(settings.workers(None) or cores.available(), len(targets))
    with ThreadPoolExecutor(at_once) as threads:
        futures = [threads.submit(runner.run, *pair) for pair in zip(targets, all_settings, strict=True)]
        counts = [_launch_count(each.records) for each in all_settings]
        while wait(futures, 0.2).not_done:
            done = sum(future.done() for future in futures)
            progress(f"{sum(map(next, counts))} launches compiled, {done} of {len(targets)} targets done")
    return [future.result() for future in futures]


def command_line(program: Sequence[str], launches: str | None) -> list[str]:
    """Return the command of a dry run, or raise for a program or a launch list that cannot be used."""
    if launches is None:
        return children.command_line(program)
    if not program:
        launch_list.FORMAT.read(launches)
        return [sys.executable, "-m", f"{__package__}.replay", os.path.abspath(launches)]
    launch_list.at(launches).read()
    files.check_writable(launches)
    return children.command_line(program)


def _launch_count(path: str) -> Iterator[int]:
    """Yield the count of launches in a file of records, again and again, reading only what is new."""
    count = position = 0
    while True:
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
            file.seek(position)
            count += file.read().count(f'["{Launched.__name__}"'.encode())
            position = file.tell()
        yield count


class _Runner:
    """Runs one command. A program whose launches fail is run again, to see whether it catches their errors."""

    def __init__(self, options: Options, box: Sandbox, variables: Mapping[str, str]) -> None:
        self._options, self._box, self._variables = options, box, variables
        self._command = command_line(options.program, options.launches)
        self._deadline = time.monotonic() + (options.timeout or math.inf)
        self._input = SharedInput()

    def run(self, gpu: Gpu, first: DryRunSettings) -> DryRun:
        with Session(gpu.target) as session:
            control = session.control()
        if control["status"] != "native":
            return DryRun(gpu, self._reason_to_stop() or control["reason"])
        best = self._run_once(gpu, first)
        # Nothing short of raising an error tells whether a handler catches it. Most programs have none to raise.
        raising: set[str] = set()
        uncaught: set[str] = set()
        for number in range(_MOST_RERUNS + 1 if self._options.program else 0):
            failures = [each for each in best.all(Launched) if each.may_be_caught and each.launch_place not in uncaught]
            if not failures:
                break
            if number == _MOST_RERUNS or self._reason_to_stop():
                best.records += [Unseen("handler", each.name, each.called_from) for each in failures]
                break
            raising |= {each.kernel_place for each in failures}
            folder = f"{first.folder}-{number}"
            again = dataclasses.replace(first, folder=folder, raising=sorted(raising), uncaught=sorted(uncaught))
            rerun = self._run_once(gpu, again)
            if escaped := _escaped(rerun, best):
                uncaught |= escaped
            elif not self._reason_to_stop():
                best = rerun
                uncaught |= {each.launch_place for each in failures} & _failing(rerun)  # those had nothing to raise
        return best

    def _reason_to_stop(self) -> str:
        if self._box.signals:
            return f"it was interrupted by {signal.Signals(self._box.signals[0]).name}"
        return f"it was stopped after {self._options.timeout:g} s" if time.monotonic() > self._deadline else ""

    def _run_once(self, gpu: Gpu, given: DryRunSettings) -> DryRun:
        os.mkdir(given.folder)
        Path(given.records).touch()
        os.mkfifo(given.pipe)
        log, programs = Path(given.folder, "output"), Path(given.folder, "bin")
        vendor_tools.write_programs(programs, given)
        path = os.pathsep.join([str(programs), os.environ.get("PATH", os.defpath)])
        with open(os.open(given.pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe, log.open("wb") as output:
            process = subprocess.Popen(
                self._command,
                env={**given.environment(), **self._variables, "PATH": path},
                stdin=subprocess.PIPE if self._input.is_piped else subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            if process.stdin is not None:
                self._input.feed(process.stdin)
            try:
                reason = self._wait(process, given, pipe)
                survivors = [] if reason or self._box.signals else sandbox.survivors(given.folder, process.pid)
            finally:
                sandbox.kill(given.folder, process.pid)
                status = process.wait()
        run = DryRun(gpu, records=records.read(given.records))
        run.records += [Unseen("process", command, "") for command in survivors]
        with log.open(errors="replace") as lines:
            last_words = "".join(collections.deque(lines, _OUTPUT_LINES)).rstrip("\n")
        if reason or (status and not run.all(Stopped)):
            ending = reason or f"it ended with {describe_ending(status)}"
            run.records.append(Stopped(ending, "", not reason and needs_a_gpu(last_words)))
        if lost := len(run.all(Pending)) - len(run.all(Settled)):
            run.records.append(Stopped(f"{lost} launch(es) got no verdict, because their compiles were ended", ""))
        run.output = last_words if run.all(Stopped) else ""
        return run

    def _wait(self, process: subprocess.Popen[bytes], given: DryRunSettings, pipe: IO[bytes]) -> str:
        """Wait for the program, and then for the forks that report on its launches. Return why it was cut short."""
        while process.poll() is None and not self._reason_to_stop():
            time.sleep(_POLL_SECONDS)
        reason = "" if process.returncode is not None else self._reason_to_stop()

        def reporters() -> set[int]:
            return {each.session for each in records.read(given.records) if isinstance(each, Reporter)}

        if reason:
            sandbox.kill(given.folder, process.pid, spared=reporters())
        last_chance = math.inf
        while pipe.read(1) is None and time.monotonic() < last_chance and len(self._box.signals) < 2:
            if self._reason_to_stop():
                last_chance = min(last_chance, time.monotonic() + _GRACE_SECONDS)
            time.sleep(_POLL_SECONDS)
        return reason


def _failing(run: DryRun) -> set[str]:
    return {each.launch_place for each in run.all(Launched) if each.may_be_caught}


def _escaped(rerun: DryRun, earlier: DryRun) -> set[str]:
    """Return the launches whose errors the program did not survive. It may also have caught one and then exited."""
    if named := {each.launch_place for each in rerun.all(Uncaught)}:
        return named
    raised = [each.launch_place for each in rerun.all(Launched) if each.caught]
    return set(raised[-1:]) if set(rerun.all(Stopped)) - set(earlier.all(Stopped)) else set()
