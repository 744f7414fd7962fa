"""Build ahead the C modules of Triton's driver: one of its own and, up to 3.6, a launcher for each signature."""

from __future__ import annotations

import contextlib
import logging

from tritoncompat._triton import backends
from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat._triton.protocols import Arguments
from tritoncompat._triton.targets import Target

_log = logging.getLogger("tritoncompat")


class _OptionsAsMetadata:
    """Stands for the metadata of a kernel that is not compiled yet. A launcher's source depends on little of it."""

    def __init__(self, options: Arguments) -> None:
        vars(self).update(options)

    def __getattr__(self, name: str) -> None:
        return None


def build_launcher(request: CompileRequest) -> None:
    """Leave a kernel's launcher in Triton's cache. That takes half a second, and need not wait for the kernel."""
    try:
        _driver_class(request.target, "Launcher")(request.source, _OptionsAsMetadata(request.options))
    except Exception as error:  # the launch builds the real one, and meets any real fault
        _log.debug("No launcher was built ahead: %r", error)


def build_c_modules(request: CompileRequest) -> str:
    """With no GPU: leave in Triton's cache the modules that a compiled kernel needs. Return why not, if that fails."""
    try:
        # A module is cached before it is loaded. Only loading it, and what follows that, needs the real driver.
        with contextlib.suppress(ImportError, NameError):
            _driver_class(request.target, "Utils")()
        if backends.needs_launchers(request.target):
            kernel = request.compile()
            with contextlib.suppress(ImportError, NameError):
                _driver_class(request.target, "Launcher")(kernel.src, kernel.metadata)
    except Exception as error:
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return ""


def _driver_class(target: Target, suffix: str) -> type:
    """Return a class of the driver's module by the end of its name, which starts with the vendor's."""
    members = backends.driver_globals(target)
    return next(value for name, value in members.items() if name.endswith(suffix) and isinstance(value, type))
