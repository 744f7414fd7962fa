"""`torch.compile` on the simulated GPU: traced and handed to Inductor, or else run eagerly with a note."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

import torch

from tritoncompat._base.imports import after_import
from tritoncompat._install import inductor
from tritoncompat._tools.check.fake_gpu import marks

_CACHE_MODULE = "torch._inductor.runtime.cache_dir_utils"
_HELPERS_MODULE = "torch._inductor.runtime.triton_helpers"
_DEVICES_MODULE = "torch._dynamo.device_interface"
_compile = torch.compile


def run_eagerly(kind: marks.Unseen = "compiled", reason: str = "") -> None:
    """From now on, each region runs as it is written."""

    @functools.wraps(_compile)
    def eagerly(model: Any = None, **options: Any) -> Any:
        if model is None:
            return functools.partial(eagerly, **options)
        if options.get("disable") or options.get("backend", "inductor") != "inductor" or isinstance(model, type):
            return model
        name = getattr(model, "__qualname__", type(model).__name__)

        def note(*_: object) -> None:
            marks.note(kind, f"{name} ({reason})" if reason else name)

        if isinstance(model, torch.nn.Module):
            model.register_forward_pre_hook(note)
            return model

        @functools.wraps(model)
        def region(*args: Any, **kwargs: Any) -> Any:
            note()
            return model(*args, **kwargs)

        return region

    torch.compile = eagerly


def simulate(on_inductor: Callable[[], None]) -> None:
    """Have Dynamo see the GPU. Neither it nor Inductor is imported before the program does that."""

    @functools.wraps(_compile)
    def first_compile(*args: Any, **options: Any) -> Any:
        importlib.import_module("torch._dynamo")  # which may put another function in this one's place
        return (_compile if torch.compile is first_compile else torch.compile)(*args, **options)

    torch.compile = first_compile
    after_import("torch._dynamo", _simulate_in_dynamo)
    after_import(inductor.COMPILER, on_inductor)


def keep_files_in(cache: str) -> None:
    """Give Inductor another cache than the user's. A variable would not do, since programs set that themselves."""
    os.makedirs(cache, exist_ok=True)
    after_import(_CACHE_MODULE, lambda: vars(sys.modules[_CACHE_MODULE]).update(cache_dir=lambda: cache))


def allow_generated_code() -> None:
    """Let code that Inductor once wrote run as it is. Programs keep copies of it."""

    def keep_simulated_driver() -> None:  # each kernel starts by making a real driver Triton's active one
        vars(sys.modules[_HELPERS_MODULE])["set_driver_to_gpu"] = lambda: None

    def give_stream() -> None:  # torch's CPU build leaves this out
        sys.modules[_DEVICES_MODULE].CudaInterface.get_raw_stream = staticmethod(lambda device: 0)

    after_import(_HELPERS_MODULE, keep_simulated_driver)
    after_import(_DEVICES_MODULE, give_stream)


def _simulate_in_dynamo() -> None:
    from tritoncompat._tools.check.fake_gpu import dynamo

    if problem := dynamo.simulate():
        torch._dynamo.config.disable = True
        run_eagerly("region", problem)
