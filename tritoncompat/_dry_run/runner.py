"""Run a program once for each simulated GPU, and collect what it reports."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from tritoncompat._capture import launch_list
from tritoncompat._dry_run import records
from tritoncompat._dry_run.records import Launched, Pending, Record, Settled, Stopped, Uncaught
from tritoncompat._dry_run.settings import DryRunSettings
from tritoncompat._host import driver
from tritoncompat._model import cards, files, settings
from tritoncompat._model.cards import Card
from tritoncompat._model.targets import Target
from tritoncompat._probes.session import Session
from tritoncompat._probes.targets import limits
from tritoncompat._process import cores
from tritoncompat._process.child import describe_ending
from tritoncompat._programs import children
from tritoncompat.errors import TargetError

R = TypeVar("R")

_OUTPUT_LINES = 12
_MOST_RERUNS = 6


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
            card = Card(live.name, live.multiprocessors or card.multiprocessors, card.memory)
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


def run_all(
    program: Sequence[str],
    targets: Sequence[Gpu],
    folder: str,
    progress: Callable[[str], None],
    *,
    launches: str | None = None,
    cache: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> list[DryRun]:
    """Run the program, or with none the launch list, for each target. `folder` is for the children's files."""
    command = command_line(program, launches)
    variables = {
        "PYTEST_PLUGINS": ",".join(filter(None, [os.environ.get("PYTEST_PLUGINS"), f"{__package__}.under_pytest"])),
        "TORCHDYNAMO_DISABLE": "1",
        "TRITON_INTERPRET": "0",
        **dict.fromkeys(("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), ""),
        **dict.fromkeys(("TRITONCOMPAT_BUNDLE", "TRITONCOMPAT_LAUNCHES"), ""),
        **(variables or {}),
    }
    runner = _Runner(command, variables, can_catch=bool(program))
    recorded = os.path.abspath(launches) if program and launches else None
    all_settings = [
        DryRunSettings(gpu.target, gpu.card, gpu.shared_memory, os.path.join(folder, str(number)), cache, recorded)
        for number, gpu in enumerate(targets)
    ]
    with ThreadPoolExecutor(min(settings.workers(None) or cores.available(), len(targets))) as threads:
        futures = [threads.submit(runner.run, *pair) for pair in zip(targets, all_settings, strict=True)]
        try:
            while wait(futures, 0.2).not_done:
                progress(_status(all_settings, sum(future.done() for future in futures)))
        except BaseException:
            for future in futures:
                future.cancel()
            runner.kill()
            raise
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


def _status(all_settings: Sequence[DryRunSettings], finished: int) -> str:
    paths = [Path(each.records) for each in all_settings]
    count = sum(path.read_bytes().count(f'["{Launched.__name__}"'.encode()) for path in paths if path.exists())
    return f"{count} launches compiled, {finished} of {len(all_settings)} targets done"


class _Runner:
    """Runs one command. A program that `can_catch` an overflow is run again to see whether it does."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str], *, can_catch: bool) -> None:
        self._command, self._variables, self._can_catch = command, variables, can_catch
        self._running: list[subprocess.Popen[bytes]] = []
        self._is_killed = False

    def kill(self) -> None:
        self._is_killed = True
        for process in self._running:
            _kill(process)

    def run(self, gpu: Gpu, first: DryRunSettings) -> DryRun:
        with Session(gpu.target) as session:
            control = session.control()
        if control["status"] != "native":
            return DryRun(gpu, control["reason"])
        best = self._run_once(gpu, first)
        # Nothing short of raising an error tells whether a handler catches it. Most programs have no overflow to raise.
        raising: set[str] = set()
        uncaught: set[str] = set()
        for number in range(_MOST_RERUNS if self._can_catch else 0):
            overflows = [each for each in best.all(Launched) if each.status == "too big" and not each.caught]
            untried = {each.kernel_place for each in overflows if each.launch_place not in uncaught}
            if not untried or self._is_killed:
                break
            raising |= untried
            folder = f"{first.folder}-{number}"
            again = dataclasses.replace(first, folder=folder, raising=sorted(raising), uncaught=sorted(uncaught))
            rerun = self._run_once(gpu, again)
            if escaped := _escaped(rerun, best):
                uncaught |= escaped
            else:
                best = rerun
        return best

    def _run_once(self, gpu: Gpu, given: DryRunSettings) -> DryRun:
        os.mkdir(given.folder)
        Path(given.records).touch()
        os.mkfifo(given.pipe)
        log = Path(given.folder, "output")
        environment = children.environment(children.DRY_RUN, dataclasses.asdict(given)) | dict(self._variables)
        with open(os.open(given.pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe, log.open("wb") as output:
            process = subprocess.Popen(
                self._command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            self._running.append(process)
            status = process.wait()
            os.set_blocking(pipe.fileno(), True)
            pipe.read()  # until the last of the program's reporters has ended
        self._running.remove(process)
        run = DryRun(gpu, records=records.read(given.records))
        if status and not run.all(Stopped):
            run.records.append(Stopped(f"it ended with {describe_ending(status)}", ""))
        if lost := len(run.all(Pending)) - len(run.all(Settled)):
            run.records.append(Stopped(f"{lost} launch(es) got no verdict, because a worker was killed", ""))
        if run.all(Stopped):
            run.output = "\n".join(log.read_text(errors="replace").splitlines()[-_OUTPUT_LINES:])
        return run


def _escaped(rerun: DryRun, earlier: DryRun) -> set[str]:
    """Return the launches whose errors the program did not survive. It may also have caught one and then exited."""
    if named := {each.launch_place for each in rerun.all(Uncaught)}:
        return named
    raised = [each.launch_place for each in rerun.all(Launched) if each.caught]
    return set(raised[-1:]) if set(rerun.all(Stopped)) - set(earlier.all(Stopped)) else set()


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
