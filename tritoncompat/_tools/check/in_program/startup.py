"""The start of a dry run's program. torch and Triton see the simulated GPU once the program imports them."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from tritoncompat._base import patching, secrets
from tritoncompat._base.imports import after_import
from tritoncompat._base.inventory import torch_names, triton_names
from tritoncompat._tools.check import records
from tritoncompat._tools.check.fake_gpu import extensions, in_torch, vendor_tools
from tritoncompat._tools.check.in_program import stops
from tritoncompat._tools.check.settings import VISIBLE_DEVICES, DryRunSettings
from tritoncompat._tools.program.files import landlock

if TYPE_CHECKING:
    from subprocess import Popen

_Printed = tuple[str | bytes | None, ...]


def start() -> None:
    settings = DryRunSettings.current()
    stops.watch(settings.records)
    _report_secrets(settings)
    after_import("subprocess", _report_refused_writes)
    for name in VISIBLE_DEVICES:  # a real GPU stays hidden from native code, and Python sees no such order
        if os.environ.get(name) == "":
            del os.environ[name]
        os.putenv(name, "")
    vendor_tools.simulate(settings)
    extensions.stand_in_for_those_that_cannot_load(functools.partial(_note_extension, settings))
    after_import("torch", functools.partial(_simulate_in_torch, settings))
    after_import("triton", functools.partial(_simulate_in_triton, settings))


def _report_secrets(settings: DryRunSettings) -> None:
    """Tell the command of each secret that this process is given or sets, so that it is hidden in the output."""

    def report(values: set[str]) -> None:
        for value in values:
            records.write(settings.records, records.Secret(value))

    def set_and_report(set_variable: Callable[..., None], name: str | bytes, value: str | bytes, /) -> None:
        set_variable(name, value)
        report(secrets.values_in({os.fsdecode(name): os.fsdecode(value)}))

    report(secrets.values_in(os.environ, sys.orig_argv))
    patching.wrap(patching.FOR_GOOD, os, "putenv", set_and_report)  # which `os.environ` calls


def _report_refused_writes() -> None:
    """Look for refused writes in the output of a child that the program reads itself. The command never sees that."""

    def communicate(
        original: Callable[..., _Printed], process: Popen[str], *args: object, **kwargs: object
    ) -> _Printed:
        printed = original(process, *args, **kwargs)
        if not process.returncode:
            return printed
        for stream in printed:
            text = stream.decode(errors="replace") if isinstance(stream, bytes) else stream or ""
            if refusal := next(filter(landlock.REFUSAL.search, text.splitlines()), None):
                stops.note_unseen("write", refusal.strip())
        return printed

    patching.wrap(patching.FOR_GOOD, sys.modules["subprocess"].Popen, "communicate", communicate)


def _note_extension(settings: DryRunSettings, name: str) -> None:
    stops.note_unseen("extension", name)
    if name.startswith("vllm._C") and "torch" in sys.modules:
        vendor_tools.answer_for_vllm(settings.shared_memory)


def _simulate_in_torch(settings: DryRunSettings) -> None:
    if not in_torch.simulate(settings, stops.note_unseen):
        return
    from tritoncompat._tools.check.fake_gpu import compiling

    compiling.keep_files_in(os.path.join(settings.folder, "inductor"))
    compiling.allow_generated_code()
    if settings.no_compile:
        compiling.run_eagerly()
    else:
        compiling.simulate(functools.partial(_check_graphs, settings))


def _check_graphs(settings: DryRunSettings) -> None:
    """Have Inductor's kernels reported. It has just been imported."""
    from tritoncompat._tools.check.fake_gpu import compiling

    if problem := torch_names.SIMULATED_INDUCTOR.problem():
        compiling.give_up(problem)
        stops.note_unseen("region", problem)
        return
    from tritoncompat._tools.check.in_program import graph_reports

    graph_reports.watch(settings)


def _simulate_in_triton(settings: DryRunSettings) -> None:
    from tritoncompat._autotune.tuner import Tuner
    from tritoncompat._install import takeover
    from tritoncompat._tools.check.fake_gpu import timer, triton_driver
    from tritoncompat._tools.check.in_program import under_run
    from tritoncompat._tools.check.in_program.observer import Observer
    from tritoncompat._triton.tuner.stock import Autotuner

    triton_names.DRY_RUNS.require()
    observer = Observer(settings)
    triton_driver.watch(triton_driver.SimulatedDriver(settings.target, settings.card, settings.shared_memory, observer))
    timer.replace_timers()
    timer.discard_saved_times()
    timer.watch(Tuner, observer.our_tuners)
    if settings.as_run:
        timer.watch(Autotuner, observer.our_tuners)  # `run` puts ours in the place of Triton's
        takeover.take_over_code(patching.FOR_GOOD)
    else:
        timer.watch(Autotuner, observer.stock_tuners)
        stops.ask_for_cures(under_run.of_error)
