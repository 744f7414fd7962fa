"""Make NVML, amdsmi, `nvidia-smi` and `rocminfo` answer for the simulated GPU: its name, architecture and memory."""

from __future__ import annotations

import ctypes
import functools
import importlib.machinery
import importlib.util
import json
import os
import shlex
import shutil
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tritoncompat._base import patching
from tritoncompat._base.settings import PROGRAM, simulated_devices
from tritoncompat._tools.check import records
from tritoncompat._tools.check.fake_gpu import guesses
from tritoncompat._tools.check.settings import DryRunSettings

# These versions are new enough for every GPU that can be named.
_DRIVER = "580.95.05"
_CUDA = 13_000

_NVML_INVALID_ARGUMENT = 2
_NVML_NOT_SUPPORTED = 3

# Figures that programs read as numbers, and that are not known for a card. By how their names start, with their units.
_MADE_UP = {
    "clocks.": (guesses.CLOCK_MHZ, " MHz"),
    "power.": (300, " W"),
    "enforced.power.": (300, " W"),
    "temperature.": (40, ""),
    "utilization.": (0, " %"),
    "fan.speed": (0, " %"),
}


def simulate(settings: DryRunSettings) -> None:
    """In the program: answer for the target's vendor, and have the other's library fail as if it were absent."""

    def open_library(
        load: Callable[..., None], library: ctypes.CDLL, name: object, *args: object, **kwargs: object
    ) -> None:
        if not os.path.basename(str(name)).startswith("libnvidia-ml.so"):
            load(library, name, *args, **kwargs)
        elif settings.target.backend == "cuda":
            library.__class__ = _Nvml
            vars(library).update(_name=name, _handle=0, functions=_nvml_functions(settings))
        else:
            raise OSError(f"{name}: cannot open shared object file: No such file or directory")

    patching.wrap(patching.FOR_GOOD, ctypes.CDLL, "__init__", open_library)
    if settings.target.backend == "hip":
        sys.modules["amdsmi"] = _amdsmi(settings)
    elif importlib.util.find_spec("amdsmi") is not None:
        sys.modules["amdsmi"] = None  # type: ignore[assignment]  # which makes its import fail


class _Nvml(ctypes.CDLL):
    """The library, with functions in Python. Every binding loads it through ctypes, also one that a project vendors."""

    functions: dict[str, Callable[..., object]]

    def __getitem__(self, name: str) -> Any:
        function = self.functions.get(name.partition("_v")[0])  # without a version, as in nvmlInit_v2

        def call(*args: object) -> int:
            if function is None:
                return _NVML_NOT_SUPPORTED
            try:
                function(*(getattr(each, "_obj", each) for each in args))  # what `byref` was given
            except (IndexError, ValueError):
                return _NVML_INVALID_ARGUMENT
            return 0

        return (lambda code: b"Not Supported") if name == "nvmlErrorString" else call


def _nvml_functions(settings: DryRunSettings) -> dict[str, Callable[..., object]]:
    """Return NVML's functions by name. Each writes its answer through the pointers that it is given."""
    card = settings.card
    uuids = [_uuid(index).encode() for index in range(simulated_devices())]

    def put(place: Any, value: object) -> None:
        (place.contents if hasattr(place, "contents") else place).value = value

    def plain(value: object) -> Any:
        return getattr(value, "value", value)

    def give_handle(index: int, place: ctypes.c_void_p) -> None:
        # A handle is the index plus one, since it must not be null. The range raises for an index that is too large.
        ctypes.c_void_p.from_buffer(place).value = range(len(uuids))[index] + 1

    def index_of(handle: ctypes.c_void_p) -> int:
        return (ctypes.cast(handle, ctypes.c_void_p).value or 1) - 1

    def memory(handle: object, info: ctypes.Structure) -> None:
        info.total = info.free = card.memory

    def capability(handle: object, major: object, minor: object) -> None:
        put(major, int(settings.target.arch) // 10)
        put(minor, int(settings.target.arch) % 10)

    def clock(handle: object, kind: object, megahertz: object) -> None:
        records.write(settings.records, records.Unseen("property", "a clock of NVML's", ""))
        put(megahertz, guesses.CLOCK_MHZ)

    return {
        **dict.fromkeys(("nvmlDeviceGetClockInfo", "nvmlDeviceGetMaxClockInfo"), clock),
        **dict.fromkeys(("nvmlInit", "nvmlInitWithFlags", "nvmlShutdown", "nvmlDeviceGetUtilizationRates"), _nothing),
        "nvmlSystemGetDriverVersion": lambda text, size: put(text, _DRIVER.encode()),
        "nvmlSystemGetCudaDriverVersion": lambda version: put(version, _CUDA),
        "nvmlDeviceGetCount": lambda count: put(count, len(uuids)),
        "nvmlDeviceGetHandleByIndex": lambda index, place: give_handle(plain(index), place),
        "nvmlDeviceGetHandleByUUID": lambda uuid, place: give_handle(uuids.index(plain(uuid)), place),
        "nvmlDeviceGetIndex": lambda handle, index: put(index, index_of(handle)),
        "nvmlDeviceGetName": lambda handle, text, size: put(text, card.name.encode()),
        "nvmlDeviceGetUUID": lambda handle, text, size: put(text, uuids[index_of(handle)]),
        "nvmlDeviceGetCudaComputeCapability": capability,
        "nvmlDeviceGetMemoryInfo": memory,
    }


def _nothing(*args: object, **kwargs: object) -> None:
    pass


def _uuid(index: int) -> str:
    return f"GPU-00000000-0000-0000-0000-{index:012}"


def _amdsmi(settings: DryRunSettings) -> types.ModuleType:
    """Return a module to stand for AMD's. A function that it lacks raises as one that the GPU does not support."""
    card = settings.card
    module = types.ModuleType("amdsmi")
    failure = type("AmdSmiException", (Exception,), {})
    about = {
        "market_name": card.name,
        "target_graphics_version": str(settings.target.arch),
        "num_compute_units": card.compute_units(settings.target),
        "device_id": card.device_id or "N/A",
    }

    def lacking(name: str) -> Callable[..., None]:
        def fail(*args: object, **kwargs: object) -> None:
            raise failure(f"{name} is not supported by the simulated GPU")

        if not name.startswith("amdsmi_"):
            raise AttributeError(f"the simulated amdsmi has no {name}")
        return fail

    vars(module).update(
        __spec__=importlib.machinery.ModuleSpec("amdsmi", None),
        __getattr__=lacking,
        AmdSmiException=failure,
        AmdSmiLibraryException=failure,
        AmdSmiMemoryType=types.SimpleNamespace(VRAM=0),
        amdsmi_init=_nothing,
        amdsmi_shut_down=_nothing,
        amdsmi_get_processor_handles=lambda: list(range(simulated_devices())),
        amdsmi_get_gpu_asic_info=lambda handle: dict(about),
        amdsmi_get_gpu_device_uuid=lambda handle: _uuid(handle).removeprefix("GPU-"),
        amdsmi_get_gpu_memory_total=lambda handle, kind: card.memory,
        amdsmi_get_gpu_vram_usage=lambda handle: {"vram_total": card.memory >> 20, "vram_used": 0},
    )
    return module


@functools.cache
def answer_for_vllm(shared_memory: int) -> object:
    """Define the operator through which vLLM asks the driver for a block's shared memory, and sizes its tiles."""
    name = "get_max_shared_memory_per_block_device_attribute"
    library = sys.modules["torch"].library.Library("_C_cuda_utils", "FRAGMENT")
    library.define(f"{name}(int device) -> int")
    library.impl(name, lambda device: shared_memory, "CompositeImplicitAutograd")
    return library


def write_programs(folder: Path, settings: DryRunSettings) -> None:
    """Put the target's tool in a folder for the program's PATH, and hide the other vendor's if the machine has it."""
    own = "rocminfo" if settings.target.backend == "hip" else "nvidia-smi"
    foreign = "nvidia-smi" if own == "rocminfo" else "rocminfo"
    scripts = {foreign: "exit 1"} if shutil.which(foreign) else {}
    # The script runs this module, with none of the program's hooks.
    variables = [f"{PROGRAM}={json.dumps({'options': settings.options})}", f"PYTHONPATH={Path(__file__).parents[4]}"]
    scripts[own] = f'exec {shlex.join(["env", *variables, sys.executable, "-m", __name__])} "$@"'
    folder.mkdir()
    for name, line in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{line}\n", encoding="utf-8")
        (folder / name).chmod(0o755)


def _rocminfo(settings: DryRunSettings) -> None:
    for index in range(simulated_devices()):
        print(f"Agent {index + 1}\n  Name: {settings.target.arch}\n  Marketing Name: {settings.card.name}")
        print(f"  Device Type: GPU\n  Compute Unit: {settings.card.compute_units(settings.target)}")
        print(f"  Wavefront Size: {settings.target.warp_size}({settings.target.warp_size:#x})")


def _nvidia_smi(settings: DryRunSettings, words: list[str]) -> None:
    import argparse

    parser = argparse.ArgumentParser("nvidia-smi")
    for flags in (["--query-gpu"], ["--format"], ["-i", "--id"]):
        parser.add_argument(*flags, default="")
    options, others = parser.parse_known_args(words)
    indices = [int(word) for word in options.id.split(",") if word.isdecimal()] or range(simulated_devices())
    if not options.query_gpu:
        if not {"-L", "--list-gpus"} & set(others):
            print(f"NVIDIA-SMI {_DRIVER}  Driver Version: {_DRIVER}  CUDA Version: {_CUDA / 1000:.1f}")
        print(*(f"GPU {index}: {settings.card.name} (UUID: {_uuid(index)})" for index in indices), sep="\n")
        return
    fields = options.query_gpu.replace(" ", "").split(",")
    unit = "" if "nounits" in options.format else " MiB"
    known = {
        **dict.fromkeys(("name", "gpu_name"), settings.card.name),
        **dict.fromkeys(("memory.total", "memory.free"), f"{settings.card.memory >> 20}{unit}"),
        **dict.fromkeys(("memory.used", "memory.reserved"), f"0{unit}"),
        "compute_cap": f"{int(settings.target.arch) / 10:.1f}",
        "driver_version": _DRIVER,
        "count": simulated_devices(),
    }
    for field in fields:
        for start, (number, own_unit) in _MADE_UP.items():
            if field.startswith(start):
                known[field] = f"{number}{own_unit if unit else ''}"
                records.write(settings.records, records.Unseen("property", field, ""))
    if "noheader" not in options.format:
        print(*(f"{field} [MiB]" if field.startswith("memory.") else field for field in fields), sep=", ")
    for index in indices:
        row = {**known, "index": index, "uuid": _uuid(index), "gpu_uuid": _uuid(index)}
        print(*(row.get(field, "[N/A]") for field in fields), sep=", ")


if __name__ == "__main__":
    given = DryRunSettings.current()
    if given.target.backend == "hip":
        _rocminfo(given)
    else:
        _nvidia_smi(given, sys.argv[1:])
