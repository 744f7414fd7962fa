"""The first code in the program of a dry run. torch and Triton, once it imports them, see the simulated GPU."""

from __future__ import annotations

import contextlib
import functools
import json
import os

from tritoncompat._dry_run import stops
from tritoncompat._dry_run.settings import DryRunSettings
from tritoncompat._model.settings import PROGRAM
from tritoncompat._process.imports import after_import

_patches = contextlib.ExitStack()


def start() -> None:
    settings = current()
    stops.watch(settings.records)
    after_import("torch", functools.partial(_simulate_in_torch, settings))
    after_import("triton", functools.partial(_simulate_in_triton, settings))


def current() -> DryRunSettings:
    return DryRunSettings.from_json(json.loads(os.environ[PROGRAM])["options"])


def _simulate_in_torch(settings: DryRunSettings) -> None:
    from tritoncompat._torch.simulated import cuda

    cuda.simulate(settings.target, settings.card, settings.shared_memory)


def _simulate_in_triton(settings: DryRunSettings) -> None:
    from tritoncompat._autotune.tuner import Tuner
    from tritoncompat._dry_run.observer import Observer
    from tritoncompat._programs import takeover
    from tritoncompat._triton import simulated

    driver = simulated.SimulatedDriver(settings.target, settings.card, settings.shared_memory)
    simulated.watch(driver, Observer(settings), [Tuner])
    if settings.cache is not None:  # a bundle is for `run`, so it must get as far as that would
        takeover.take_over_code(_patches)
