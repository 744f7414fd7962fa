"""The first code in the program of a dry run. torch and Triton, once it imports them, see the simulated GPU."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import Any

from tritoncompat._base import secrets
from tritoncompat._base.imports import after_import
from tritoncompat._tools.check import records
from tritoncompat._tools.check.fake_gpu import extensions, vendor_tools
from tritoncompat._tools.check.in_program import stops
from tritoncompat._tools.check.settings import VISIBLE_DEVICES, DryRunSettings
from tritoncompat._tools.program.files import landlock

_patches = contextlib.ExitStack()


def start() -> None:
    settings = DryRunSettings.current()
    stops.watch(settings.records)
    _report_secrets(settings)
    after_import("subprocess", _report_refusals)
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
    set_variable = os.putenv

    def report(values: set[str]) -> None:
        for value in values:
            records.write(settings.records, records.Secret(value))

    def set_and_report(name: str | bytes, value: str | bytes, /) -> None:
        set_variable(name, value)
        report(secrets.values_in({os.fsdecode(name): os.fsdecode(value)}))

    report(secrets.values_in(os.environ, sys.orig_argv))
    os.putenv = set_and_report  # type: ignore[assignment]  # which `os.environ` calls


def _report_refusals() -> None:
    """The command finds a refused write in the program's output, which lacks what the program reads itself."""
    popen = sys.modules["subprocess"].Popen
    communicate = popen.communicate

    @functools.wraps(communicate)
    def communicate_and_report(process: Any, *args: Any, **kwargs: Any) -> Any:
        printed = communicate(process, *args, **kwargs)
        for text in printed if process.returncode else ():
            lines = (text.decode(errors="replace") if isinstance(text, bytes) else text or "").splitlines()
            if refusal := next(filter(landlock.REFUSAL.search, lines), None):
                stops.note_unseen("write", refusal.strip())
        return printed

    popen.communicate = communicate_and_report


def _note_extension(settings: DryRunSettings, name: str) -> None:
    stops.note_unseen("extension", name)
    if name.startswith("vllm._C") and "torch" in sys.modules:
        vendor_tools.answer_for_vllm(settings.shared_memory)


def _simulate_in_torch(settings: DryRunSettings) -> None:
    from tritoncompat._tools.check.fake_gpu import compiling, cuda, marks

    marks.listeners.append(stops.note_unseen)
    cuda.simulate(settings.target, settings.card, settings.shared_memory, shapes_only=settings.shapes_only)
    compiling.keep_files_in(os.path.join(settings.folder, "inductor"))
    compiling.allow_generated_code()
    if settings.no_compile:
        compiling.run_eagerly()
    else:
        compiling.simulate(functools.partial(_check_graphs, settings))


def _check_graphs(settings: DryRunSettings) -> None:
    from tritoncompat._tools.check.in_program import graph_reports

    graph_reports.watch(_patches, settings)


def _simulate_in_triton(settings: DryRunSettings) -> None:
    from tritoncompat._autotune.tuner import Tuner
    from tritoncompat._install import takeover
    from tritoncompat._tools.check.fake_gpu import timer as tuners
    from tritoncompat._tools.check.fake_gpu import triton_driver
    from tritoncompat._tools.check.in_program.observer import Observer
    from tritoncompat._triton.tuner.stock import Autotuner

    observer = Observer(settings)
    driver = triton_driver.SimulatedDriver(settings.target, settings.card, settings.shared_memory, observer)
    triton_driver.watch(driver)
    tuners.replace_timers()
    tuners.discard_saved_times()
    tuners.watch(Tuner, observer)
    tuners.watch(Autotuner, observer if settings.as_run else observer.stock_tuners)
    if settings.as_run:
        takeover.take_over_code(_patches)
