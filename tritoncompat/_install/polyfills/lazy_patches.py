"""Patch a module that may not have been imported yet, so that `install` does not pay for the import."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType

from tritoncompat._base.imports import ImportWatch
from tritoncompat._install.polyfills.entry import unless_broken


def when_imported(undo: ExitStack, name: str, patch: Callable[[ExitStack, ModuleType], None]) -> None:
    """Call `patch(undo, module)` now if the module is there, and else right after its import."""
    # `install` hands the callbacks of its own stack on, so one that is added later needs a stack inside it.
    patched = undo.enter_context(ExitStack())

    def apply(_: str) -> None:
        with unless_broken(f"Filling in for {name}"):
            patch(patched, sys.modules[name])

    if name in sys.modules:
        apply(name)
    else:
        undo.callback(ImportWatch([name], apply).stop)
