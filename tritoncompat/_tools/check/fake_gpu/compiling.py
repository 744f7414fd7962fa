"""`torch.compile` on the simulated GPU: traced and handed to Inductor, or else run eagerly with a note."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Callable

import torch

from tritoncompat._base.imports import after_import
from tritoncompat._base.inventory import torch_names
from tritoncompat._base.patching import FOR_GOOD, replace
from tritoncompat._install import inductor
from tritoncompat._tools.check.fake_gpu import marks

_CACHE_MODULE = "torch._inductor.runtime.cache_dir_utils"
_HELPERS_MODULE = "torch._inductor.runtime.triton_helpers"
_DEVICES_MODULE = "torch._dynamo.device_interface"
_compile = torch.compile


def run_eagerly(kind: marks.Unseen = "compiled", reason: str = "") -> None:
    """From now on, run each region as it is written, and note it as not seen."""

    @functools.wraps(_compile)
    def eagerly(model: Callable[..., object] | None = None, **options: object) -> object:
        if model is None:
            return lambda decorated: eagerly(decorated, **options)
        if options.get("disable") or options.get("backend", "inductor") != "inductor" or isinstance(model, type):
            return model
        name = getattr(model, "__qualname__", type(model).__name__)

        def note(*_: object) -> None:
            marks.note(kind, f"{name} ({reason})" if reason else name)

        if isinstance(model, torch.nn.Module):
            model.register_forward_pre_hook(note)
            return model

        @functools.wraps(model)
        def region(*args: object, **kwargs: object) -> object:
            note()
            return model(*args, **kwargs)

        return region

    replace(FOR_GOOD, torch, "compile", eagerly)


def give_up(reason: str) -> None:
    """Run each region eagerly, because this torch lacks a name. Dynamo must have been imported."""
    if torch_names.DISABLE_DYNAMO.status() == "found":  # for a region that is being made right now
        torch._dynamo.config.disable = True
    run_eagerly("region", reason)


def simulate(on_inductor: Callable[[], None]) -> None:
    """Have Dynamo see the GPU, and call `on_inductor` once Inductor is imported. Neither is imported here."""

    @functools.wraps(_compile)
    def first_compile(*args: object, **options: object) -> object:
        importlib.import_module("torch._dynamo")  # which may put another function in this one's place
        return (_compile if torch.compile is first_compile else torch.compile)(*args, **options)

    replace(FOR_GOOD, torch, "compile", first_compile)
    after_import("torch._dynamo", _simulate_in_dynamo)
    after_import(inductor.COMPILER, on_inductor)


def keep_files_in(cache: str) -> None:
    """Give Inductor another cache than the user's. A variable would not do, since programs set that themselves."""
    os.makedirs(cache, exist_ok=True)
    after_import(_CACHE_MODULE, lambda: replace(FOR_GOOD, sys.modules[_CACHE_MODULE], "cache_dir", lambda: cache))


def allow_generated_code() -> None:
    """Let code that Inductor once wrote run as it is. Programs keep copies of it."""

    def keep_simulated_driver() -> None:  # each kernel starts by making a real driver Triton's active one
        replace(FOR_GOOD, sys.modules[_HELPERS_MODULE], "set_driver_to_gpu", lambda: None)

    def give_stream() -> None:  # torch's CPU build leaves this out
        if interface := vars(sys.modules[_DEVICES_MODULE]).get("CudaInterface"):
            replace(FOR_GOOD, interface, "get_raw_stream", staticmethod(lambda device: 0))

    after_import(_HELPERS_MODULE, keep_simulated_driver)
    after_import(_DEVICES_MODULE, give_stream)


def _simulate_in_dynamo() -> None:
    if problem := torch_names.SIMULATED_DYNAMO.problem():
        give_up(problem)
        return
    from tritoncompat._tools.check.fake_gpu import dynamo

    dynamo.simulate()
