"""Run a program once for each pretended GPU, and collect what it reports."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from tritoncompat._dry_run import records
from tritoncompat._dry_run.records import Launched, Pending, Record, Settled, Stopped
from tritoncompat._dry_run.settings import DryRunSettings
from tritoncompat._host import driver
from tritoncompat._model import cards, settings
from tritoncompat._model.cards import Card
from tritoncompat._model.targets import Target
from tritoncompat._probes.session import Session
from tritoncompat._probes.targets import limits
from tritoncompat._process import background
from tritoncompat._process.child import describe_ending
from tritoncompat._programs import children
from tritoncompat.errors import TargetError

R = TypeVar("R")

_OUTPUT_LINES = 12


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
            raise TargetError(f"The limits of {target} are unknown, so it cannot be pretended. Name another target.")
        card = cards.card(target, spelling)
        live = None if target.device is None else driver.device(target.device)
        if live is not None:
            card = Card(live.name, live.multiprocessors or card.multiprocessors, card.memory)
        return Gpu(str(target), dataclasses.replace(target, device=None), card, shared_memory)


@dataclass
class DryRun:
    """One run. `problem` says why there was none, and `output` is the end of what a program that stopped printed."""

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


def rehearse(
    program: Sequence[str],
    targets: Sequence[Gpu],
    folder: str,
    progress: Callable[[str], None],
    for_bundle: Mapping[str, str] | None = None,
) -> list[DryRun]:
    """`folder` is for the children's files. `for_bundle` has the variables that make them fill a cache of their own."""
    command = children.command_line(program)
    cores = settings.workers(None)
    at_once = min(cores, len(targets))
    variables = {
        # One child may be left running alone, so each gets more than its share.
        "TRITONCOMPAT_WORKERS": str(min(cores, 2 * max(1, cores // at_once))),
        "PYTEST_PLUGINS": ",".join(filter(None, [os.environ.get("PYTEST_PLUGINS"), f"{__package__}.under_pytest"])),
        "TORCHDYNAMO_DISABLE": "1",
        "TRITON_INTERPRET": "0",
        **dict.fromkeys(("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "TRITONCOMPAT_BUNDLE"), ""),
        **(for_bundle or {}),
    }
    all_orders = [
        DryRunSettings(
            gpu.target, gpu.card, gpu.shared_memory, os.path.join(folder, str(number)), for_bundle is not None
        )
        for number, gpu in enumerate(targets)
    ]
    running: list[subprocess.Popen[bytes]] = []
    with ThreadPoolExecutor(at_once) as threads:
        futures = [
            threads.submit(_run, command, gpu, orders, variables, running)
            for gpu, orders in zip(targets, all_orders, strict=True)
        ]
        try:
            while wait(futures, 0.2).not_done:
                progress(_status(all_orders, sum(future.done() for future in futures)))
        except BaseException:
            for future in futures:
                future.cancel()
            for process in running:
                _kill(process)
            raise
    return [future.result() for future in futures]


def _status(all_orders: Sequence[DryRunSettings], finished: int) -> str:
    files = [Path(orders.records) for orders in all_orders]
    count = sum(file.read_bytes().count(f'["{Launched.__name__}"'.encode()) for file in files if file.exists())
    return f"{count} launches compiled, {finished} of {len(all_orders)} targets done"


def _run(
    command: Sequence[str],
    gpu: Gpu,
    orders: DryRunSettings,
    variables: Mapping[str, str],
    running: list[subprocess.Popen[bytes]],
) -> DryRun:
    with Session(gpu.target) as session:
        control = session.control()
    if control["status"] != "native":
        return DryRun(gpu, control["reason"])
    os.mkdir(orders.folder)
    Path(orders.records).touch()
    log = Path(orders.folder, "output")
    environment = children.environment({"command": "pretend", **dataclasses.asdict(orders)}) | dict(variables)
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    running.append(process)
    status = process.wait()
    background.wait_for_all(orders.lock)
    running.remove(process)
    rehearsal = DryRun(gpu, records=records.read(orders.records))
    if status and not rehearsal.all(Stopped):
        rehearsal.records.append(Stopped(f"it ended with {describe_ending(status)}", ""))
    if lost := len(rehearsal.all(Pending)) - len(rehearsal.all(Settled)):
        rehearsal.records.append(Stopped(f"{lost} launch(es) got no verdict, because a worker was killed", ""))
    if rehearsal.all(Stopped):
        rehearsal.output = "\n".join(log.read_text(errors="replace").splitlines()[-_OUTPUT_LINES:])
    return rehearsal


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
