"""The first code in the program of a dry run. torch and Triton, once it imports them, see the simulated GPU."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import tempfile

from tritoncompat._dry_run import extensions, records, stops, vendor_tools
from tritoncompat._dry_run.overlay import Overlay
from tritoncompat._dry_run.protection import Protection
from tritoncompat._dry_run.settings import VISIBLE_DEVICES, DryRunSettings
from tritoncompat._model import secrets
from tritoncompat._model import settings as variables
from tritoncompat._process.imports import after_import
from tritoncompat._triton import knobs

_patches = contextlib.ExitStack()


def start() -> None:
    settings = DryRunSettings.current()
    stops.watch(settings.records)
    _report_secrets(settings)
    for name in VISIBLE_DEVICES:  # a real GPU stays hidden from native code, and Python sees no such order
        if os.environ.get(name) == "":
            del os.environ[name]
        os.putenv(name, "")
    vendor_tools.simulate(settings)
    extensions.stand_in_for_those_that_cannot_load(functools.partial(_note_extension, settings))
    if settings.protects_up_to is not None:
        exempt, note = functools.partial(_caches, settings), functools.partial(_note_protected, settings)
        Protection(Overlay(os.path.join(settings.folder, "files"), settings.protects_up_to, exempt, note)).start()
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


def _caches(settings: DryRunSettings) -> list[str]:
    """Return how the paths start that this library and Triton must be able to change."""
    folders = [os.path.dirname(settings.folder), knobs.cache_directory(), variables.cache_directory()]
    folders += [os.path.expanduser("~/.triton"), sys.pycache_prefix]
    starts = [os.path.realpath(folder) + os.sep for folder in folders if folder]
    starts.append(os.path.join(os.path.realpath(tempfile.gettempdir()), f"tritoncompat-{os.getuid()}-"))
    if settings.launches is not None:
        folder, name = os.path.split(os.path.realpath(settings.launches))
        starts += [os.path.join(folder, name), os.path.join(folder, f".{name}.")]
    return starts


def _note_protected(settings: DryRunSettings, path: str) -> None:
    if not {".cache", ".pytest_cache"} & set(path.split(os.sep)):
        records.write(settings.records, records.Protected(path))


def _note_extension(settings: DryRunSettings, name: str) -> None:
    stops.note_unseen("extension", name)
    if name.startswith("vllm._C") and "torch" in sys.modules:
        vendor_tools.answer_for_vllm(settings.shared_memory)


def _simulate_in_torch(settings: DryRunSettings) -> None:
    from tritoncompat._torch.simulated import compiling, cuda, marks

    marks.listeners.append(stops.note_unseen)
    cuda.simulate(settings.target, settings.card, settings.shared_memory, shapes_only=settings.shapes_only)
    compiling.keep_files_in(os.path.join(settings.folder, "inductor"))
    if settings.no_compile:
        compiling.run_eagerly()
    else:
        compiling.simulate(functools.partial(_check_graphs, settings))


def _check_graphs(settings: DryRunSettings) -> None:
    from tritoncompat._dry_run import graph_reports

    graph_reports.watch(_patches, settings)


def _simulate_in_triton(settings: DryRunSettings) -> None:
    from tritoncompat._autotune.tuner import Tuner
    from tritoncompat._dry_run.observer import Observer
    from tritoncompat._programs import takeover
    from tritoncompat._triton import simulated

    observer = Observer(settings)
    driver = simulated.SimulatedDriver(settings.target, settings.card, settings.shared_memory, observer)
    simulated.watch(driver, observer, [Tuner])
    if settings.cache is not None:  # a bundle is for `run`, so it must get as far as that would
        takeover.take_over_code(_patches)
