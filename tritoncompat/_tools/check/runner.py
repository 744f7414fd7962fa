"""Run a program once for each simulated GPU, and collect what it reports."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import TypeVar

from tritoncompat._autotune.launch_lists import launch_list
from tritoncompat._base import files, settings
from tritoncompat._prune import scheduler
from tritoncompat._shim.probes.session import Session
from tritoncompat._shim.targets import limits
from tritoncompat._tools.cases import cases
from tritoncompat._tools.check import execution
from tritoncompat._tools.check.records import Launched, Record, Stopped, Uncaught, Unlisted, Unseen
from tritoncompat._tools.check.settings import VISIBLE_DEVICES, DryRunSettings
from tritoncompat._tools.layout.output import Progress
from tritoncompat._tools.program import children, workspace
from tritoncompat._tools.program.files import caches
from tritoncompat._tools.program.runner import Program
from tritoncompat._tools.program.sandbox import Sandbox
from tritoncompat._tools.program.workspace import Changes, FileOptions
from tritoncompat._triton import cards, driver
from tritoncompat._triton.cards import Card
from tritoncompat._triton.targets import Target
from tritoncompat.errors import InputError, TargetError

R = TypeVar("R")

_MOST_RERUNS = 6
_IN_PROGRAM = f"{__package__}.in_program"
_PROGRESS_SECONDS = 0.2
# Inductor must generate each kernel anew, in the program's process, and share nothing with a server.
_INDUCTOR = {
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",  # which loads a kernel in native code
    **{f"TORCHINDUCTOR_{name}_CACHE": "0" for name in ("AUTOGRAD", "AUTOGRAD_REMOTE", "AUTOTUNE_REMOTE")},
}


@dataclass(frozen=True)
class Gpu:
    """A GPU to simulate. `label` heads its column."""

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
    changes: Changes = field(default_factory=Changes)

    def all(self, kind: type[R]) -> list[R]:
        """Return the records of one kind. Each comes once, also if several processes have written it."""
        distinct = {repr(record): record for record in self.records if isinstance(record, kind)}
        return list(distinct.values())


def gpus(spellings: Sequence[str]) -> list[Gpu]:
    """Return the GPUs that these words name. Products that share an architecture are labelled by their names."""
    distinct = list(dict.fromkeys(map(Gpu.named, spellings)))
    labels = [gpu.label for gpu in distinct]
    return [dataclasses.replace(gpu, label=gpu.card.name) if labels.count(gpu.label) > 1 else gpu for gpu in distinct]


@dataclass(frozen=True)
class Options:
    """What `check` and `warm` have in common. With no `program`, the launches are those of the list."""

    program: Sequence[str]
    files: FileOptions
    launches: str | None = None
    timeout: float | None = None
    shapes_only: bool = False
    no_compile: bool = False
    as_run: bool = False


def run_all(
    options: Options,
    targets: Sequence[Gpu],
    box: Sandbox,
    progress: Progress,
    *,
    cache: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> list[DryRun]:
    """Run the program for each target. After a signal, return what the runs have found so far."""
    is_recording = bool(options.program and options.launches)
    recorded = os.path.join(box.shared, "launches.json")
    all_settings = [
        DryRunSettings(
            gpu.target,
            gpu.card,
            gpu.shared_memory,
            folder=os.path.join(box.folder, str(number)),
            cache=cache,
            launches=recorded if is_recording else None,
            shapes_only=options.shapes_only,
            no_compile=options.no_compile,
            as_run=options.as_run,
        )
        for number, gpu in enumerate(targets)
    ]
    program = _program(options, box)
    all_variables = {**_variables(options), **(variables or {})}

    def run(gpu: Gpu, first: DryRunSettings) -> DryRun:
        done = _TargetRuns(program, all_variables, gpu, first).run(has_handlers=bool(options.program))
        progress.finish(f"{gpu.label}: {in_short(len(done.all(Launched)), done.problem)}")
        return done

    at_once = len(targets)
    if not options.timeout:  # with one, no target may wait for another's turn to end
        at_once = min(at_once, settings.workers(None) or scheduler.available_cores())
    with ThreadPoolExecutor(at_once) as threads:
        futures = [threads.submit(run, gpu, first) for gpu, first in zip(targets, all_settings, strict=True)]
        counters = [_launch_count(first.records) for first in all_settings]
        while wait(futures, _PROGRESS_SECONDS).not_done:
            launches = sum(next(counter) for counter in counters)
            finished = sum(future.done() for future in futures)
            progress.update(f"{launches} launches compiled, {finished} of {len(targets)} targets done")
    runs = [future.result() for future in futures]
    if options.launches and is_recording:
        runs[0].records += _add_to_list(options.launches, recorded)
    return runs


def _program(options: Options, box: Sandbox) -> Program:
    command = command_line(options.program, options.launches)
    real = workspace.real_folders(options.files, box)
    if real is not None:
        for folder in filter(None, (box.shared, os.environ.get(cases.FOLDER))):
            real[os.path.realpath(folder)] = caches.ANY_NAME
    return Program(command, box, real=real, limit=options.files.limit, timeout=options.timeout)


def _variables(options: Options) -> dict[str, str]:
    """Return the variables that every process of the program needs."""
    plugins = filter(None, [os.environ.get("PYTEST_PLUGINS"), f"{_IN_PROGRAM}.under_pytest"])
    variables = {"PYTEST_PLUGINS": ",".join(plugins), **_INDUCTOR}
    # No real GPU is seen, and neither a bundle nor a launch list of the user's takes part.
    variables.update(dict.fromkeys((*VISIBLE_DEVICES, "TRITONCOMPAT_BUNDLE", "TRITONCOMPAT_LAUNCHES"), ""))
    if options.no_compile:
        variables["TORCHDYNAMO_DISABLE"] = "1"
    if for_cases := os.environ.get(cases.FOLDER):  # `compare` collects the launches there
        variables[cases.FOLDER] = for_cases
    return variables


def _add_to_list(path: str, recorded: str) -> list[Unlisted]:
    """Add the `recorded` launches to the user's list, whose folder the program could not write in."""
    try:
        if entries := launch_list.at(recorded).read():
            launch_list.at(path).add(entries)
    except InputError as error:
        return [Unlisted(f"New launches are not recorded. {error}")]
    return []


def in_short(launches: int, problem: str) -> str:
    """Return the line of progress for a target that is done."""
    return "not checked" if problem else f"{launches} {'launch' if launches == 1 else 'launches'} checked"


def command_line(program: Sequence[str], launches: str | None) -> list[str]:
    """Return the command of a dry run, or raise for a program or a launch list that cannot be used."""
    if launches is None:
        return children.command_line(program)
    if not program:
        launch_list.FORMAT.read(launches)
        return [sys.executable, "-m", f"{_IN_PROGRAM}.replay", os.path.abspath(launches)]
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


class _TargetRuns:
    """The runs for one target. A program whose launches fail is run again, to see whether it catches their errors."""

    def __init__(self, program: Program, variables: Mapping[str, str], gpu: Gpu, first: DryRunSettings) -> None:
        self._program = program
        self._variables = variables
        self._gpu = gpu
        self._first = first
        self._numbers = itertools.count()

    def run(self, *, has_handlers: bool) -> DryRun:
        """Make the runs. A launch list has no handlers, so it needs only one."""
        with Session(self._gpu.target) as session:
            control = session.control()
        if workspace.NO_SPACE.search(control["reason"] + control["evidence"]):
            raise workspace.full_disk()
        if control["status"] != "native":
            return DryRun(self._gpu, self._program.reason_to_stop() or control["reason"])
        first = self._run_once(self._first)
        last = self._after_reruns(first) if has_handlers else first
        # The error of a compiled kernel's launch is raised in every run. Where it has ended one, the stop tells of it.
        ended_by = _uncaught(last)
        last.records = [
            each
            for each in last.records
            if not (isinstance(each, Launched) and each.caught and each.launch_place in ended_by)
        ]
        return last

    def _after_reruns(self, best: DryRun) -> DryRun:
        """Raise the errors of the failing launches in further runs, and return the run that tells the most.

        Nothing short of raising an error shows whether the program catches it. A handler may lead to new launches,
        which may fail in turn. A program with no failure is not run again.
        """
        best_settings = self._first
        raising: set[str] = set()
        uncaught: set[str] = set()
        for number in range(_MOST_RERUNS + 1):
            failures = [each for each in best.all(Launched) if each.may_be_caught and each.launch_place not in uncaught]
            if not failures:
                break
            if number == _MOST_RERUNS or self._program.reason_to_stop():
                best.records += [Unseen("handler", each.name, each.called_from) for each in failures]
                break
            raising |= {each.kernel_place for each in failures}
            again = dataclasses.replace(self._first, raising=sorted(raising), uncaught=sorted(uncaught))
            rerun = self._run_again(again)
            if escaped := _escaped(rerun, best):
                uncaught |= escaped
            elif not self._program.reason_to_stop():
                rerun.records += self._unexplained(best, best_settings, rerun)
                best = rerun
                best_settings = again
                uncaught |= {each.launch_place for each in failures} & _failing(rerun)  # those had nothing to raise
        return best

    def _unexplained(self, earlier: DryRun, earlier_settings: DryRunSettings, rerun: DryRun) -> list[Launched]:
        """Return the failures of an earlier run that a rerun has not reached, and that still count.

        One is cleared only if a handler has led past it. That is so if the rerun has caught an error, and a run that
        is just like the earlier one meets the failure again. Otherwise the program differs from run to run.
        """
        missed = [each for each in earlier.all(Launched) if each.may_be_caught and not _meets(rerun, each)]
        if not missed or not any(each.caught and each.loaded for each in rerun.all(Launched)):
            return missed
        control = self._run_again(earlier_settings)
        return [each for each in missed if not _meets(control, each)]

    def _run_again(self, given: DryRunSettings) -> DryRun:
        return self._run_once(dataclasses.replace(given, folder=f"{self._first.folder}-{next(self._numbers)}"))

    def _run_once(self, given: DryRunSettings) -> DryRun:
        outcome = execution.run(self._program, given, self._variables)
        return DryRun(self._gpu, records=outcome.records, output=outcome.output, changes=outcome.changes)


def _meets(run: DryRun, failure: Launched) -> bool:
    """Say whether a run has the same failure as another."""
    same = (each for each in run.all(Launched) if each.launch_place == failure.launch_place)
    return any(each.arguments == failure.arguments and each.status == failure.status for each in same)


def _uncaught(run: DryRun) -> set[str]:
    """Return the places of the launches whose errors have ended the program, or a part of it."""
    return {each.launch_place for each in run.all(Uncaught)}


def _failing(run: DryRun) -> set[str]:
    return {each.launch_place for each in run.all(Launched) if each.may_be_caught}


def _escaped(rerun: DryRun, earlier: DryRun) -> set[str]:
    """Return the launches whose errors the program did not survive. It may also have caught one and then exited."""
    if named := _uncaught(rerun) - _uncaught(earlier):
        return named
    raised = [each.launch_place for each in rerun.all(Launched) if each.caught and each.loaded]
    return set(raised[-1:]) if set(rerun.all(Stopped)) - set(earlier.all(Stopped)) else set()
