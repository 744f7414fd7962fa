"""The first code of ours in every Python that a command starts. `boot/sitecustomize.py` calls it."""

from __future__ import annotations

import importlib

from tritoncompat._base.imports import after_import
from tritoncompat._tools.program import children


def start() -> None:
    """Enter the run's workspace if it has one, and hand over to the `start` function of the command's own module."""
    startup = children.Startup.current()
    if children.WORKSPACE in startup.options:
        from tritoncompat._tools.program import hooked  # `run` has no workspace, and should not pay for this import

        hooked.start()

    def hand_over() -> None:
        importlib.import_module(f"tritoncompat.{startup.module}").start()

    if not startup.module:
        return
    if startup.after_import:
        after_import(startup.after_import, hand_over)
    else:
        hand_over()
