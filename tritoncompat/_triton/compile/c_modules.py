"""The C modules that Triton's driver builds: one of its own and, up to 3.6, a launcher for each signature."""

from __future__ import annotations

import contextlib
import logging
from typing import Any

from triton.backends import backends

from tritoncompat._model.targets import Target
from tritoncompat._triton.compile.request import CompileRequest

_log = logging.getLogger("tritoncompat")


class _OptionsAsMetadata:
    """Stands for the metadata of a kernel that is not compiled yet. A launcher's source depends on little of it."""

    def __init__(self, options: dict[str, Any]) -> None:
        vars(self).update(options)

    def __getattr__(self, name: str) -> None:
        return None


def needs_launchers(target: Target) -> bool:
    return target.backend in ("cuda", "hip") and "make_launcher" in _driver_module(target)


def build_launcher(request: CompileRequest) -> None:
    """Leave a kernel's launcher in Triton's cache. That takes half a second, and need not wait for the kernel."""
    try:
        _driver_class(request.target, "Launcher")(request.source, _OptionsAsMetadata(request.options))
    except Exception as error:  # the launch builds the real one, and meets any real fault
        _log.debug("No launcher was built ahead: %r", error)


def build_all(request: CompileRequest) -> str:
    """With no GPU: leave in Triton's cache the modules that a compiled kernel needs. Return why not, if that fails."""
    try:
        # A module is cached before it is loaded. Only loading it, and what follows that, needs the real driver.
        with contextlib.suppress(ImportError, NameError):
            _driver_class(request.target, "Utils")()
        if needs_launchers(request.target):
            kernel = request.compile()
            with contextlib.suppress(ImportError, NameError):
                _driver_class(request.target, "Launcher")(kernel.src, kernel.metadata)
    except Exception as error:
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return ""


def _driver_module(target: Target) -> dict[str, Any]:
    # Up to 3.3 a backend's module is not in sys.modules.
    return dict(backends["amd" if target.backend == "hip" else "nvidia"].driver.get_current_target.__globals__)


def _driver_class(target: Target, suffix: str) -> type:
    members = _driver_module(target)
    return next(value for name, value in members.items() if name.endswith(suffix) and isinstance(value, type))
