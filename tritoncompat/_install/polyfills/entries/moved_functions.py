"""Host functions and errors that have moved to another module, or that only some releases have."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import triton
from triton.errors import TritonError

from tritoncompat._install.polyfills import names
from tritoncompat._install.polyfills.entry import HostSample, Polyfill


def get_home_dir() -> str | Path:
    """Return the folder that holds `.triton`."""
    return os.environ.get("TRITON_HOME", Path.home())


def _default_folder(name: str) -> str:
    return os.path.join(get_home_dir(), ".triton", name)


def triton_key() -> str:
    """Return the digest of Triton's own files, from the module where this release keeps that function."""
    modules = [importlib.import_module(name) for name in ("triton.runtime.cache", "triton.compiler.compiler")]
    home = next(module for module in modules if "triton_key" in vars(module))
    return str(home.triton_key())


def get_current_device() -> int:
    """Return the index of the current GPU."""
    return int(triton.runtime.driver.active.get_current_device())


def set_current_device(idx: int) -> None:
    """Make a GPU the current one."""
    triton.runtime.driver.active.set_current_device(idx)


def get_device_capability(idx: int) -> tuple[int, int]:
    """Return the major and the minor number of a GPU's compute capability."""
    major, minor = triton.runtime.driver.active.get_device_capability(idx)
    return major, minor


def get_cuda_stream(idx: int | None = None) -> int:
    """Return the handle of a GPU's current stream."""
    return int(triton.runtime.driver.active.get_current_stream(get_current_device() if idx is None else idx))


def max_shared_mem(device: int) -> int:
    """Return the bytes of shared memory that one block may have on a GPU."""
    return int(triton.runtime.driver.active.utils.get_device_properties(device)["max_shared_mem"])


class PTXASError(TritonError):  # type: ignore[misc]
    """A name for `except` clauses. This release reports a failure of ptxas as a RuntimeError."""


class AutotunerError(TritonError):  # type: ignore[misc]
    """A name for `except` clauses, and for libraries to raise. This release does not raise it."""


_VALUES: dict[str, Callable[..., Any]] = {
    "triton.compiler.compiler.triton_key": triton_key,
    "triton.runtime.cache.triton_key": triton_key,
    "triton.runtime.jit.version_key": triton_key,
    "triton.runtime.version_key": triton_key,
    "triton.runtime.cache.get_home_dir": get_home_dir,
    "triton.runtime.cache.default_cache_dir": functools.partial(_default_folder, "cache"),
    "triton.runtime.cache.default_dump_dir": functools.partial(_default_folder, "dump"),
    "triton.runtime.cache.default_override_dir": functools.partial(_default_folder, "override"),
    "triton.runtime.jit.get_cuda_stream": get_cuda_stream,
    "triton.runtime.jit.get_current_device": get_current_device,
    "triton.runtime.jit.set_current_device": set_current_device,
    "triton.runtime.jit.get_device_capability": get_device_capability,
    "triton.compiler.max_shared_mem": max_shared_mem,
    "triton.compiler.compiler.max_shared_mem": max_shared_mem,
    "triton.runtime.errors.PTXASError": PTXASError,
    "triton.runtime.autotuner.PTXASError": PTXASError,
    "triton.runtime.errors.AutotunerError": AutotunerError,
}


def _missing() -> list[tuple[str, str]]:
    """Return the module and the name of each value that this Triton lacks."""
    places = [path.rpartition(".")[::2] for path in _VALUES]
    return [(module, name) for module, name in places if name not in vars(importlib.import_module(module))]


_NAMES = "|".join(sorted({path.rpartition(".")[2] for path in _VALUES}))

polyfill = Polyfill(
    name="moved-functions",
    summary="Host functions are found where any release has them: `triton_key` and `version_key`, `default_cache_dir` "
    "and its kin, `get_cuda_stream` and the other device functions of `runtime.jit`, and `max_shared_mem`. "
    "`PTXASError` and `AutotunerError` can be imported, though a release that lacks them never raises them.",
    needed=lambda: bool(_missing()),
    supplies=list(_VALUES),
    symptoms=[rf"cannot import name '({_NAMES})' from 'triton", rf"'triton[\w.]*' has no attribute '({_NAMES})'"],
    samples=[
        HostSample(
            """
            import os
            from triton.compiler.compiler import triton_key as old_key
            from triton.runtime.cache import default_cache_dir, triton_key
            from triton.runtime.jit import version_key

            def result():
                is_one_key = old_key() == triton_key() == version_key()
                return is_one_key, default_cache_dir().split(os.sep)[-2:]
            """,
            expected=(True, [".triton", "cache"]),
        ),
        HostSample(
            """
            import torch
            from triton.runtime.jit import get_cuda_stream, get_current_device, get_device_capability

            def result():
                with torch.cuda.stream(side := torch.cuda.Stream()):
                    has_stream = get_cuda_stream() == get_cuda_stream(get_current_device()) == side.cuda_stream
                return has_stream, get_device_capability(0) == torch.cuda.get_device_capability(0)
            """,
            expected=(True, True),
            needs_gpu=True,
        ),
    ],
)


@polyfill.on_install
def supply_names(undo: ExitStack) -> None:
    for module, name in _missing():
        names.supply(undo, polyfill, module, name, functools.partial(_VALUES.get, f"{module}.{name}"))
