"""`run`: become the program, with `install` in force in it and in every Python that it starts."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from tritoncompat._autotune.winners import file
from tritoncompat._commands.check import require_triton
from tritoncompat._model import settings
from tritoncompat._programs import children
from tritoncompat.errors import InputError


def run(
    program: Sequence[str], *, verify: bool, budget: float | None, winners: str | None, frozen: bool, bundle: str | None
) -> NoReturn:
    """Bad input is found here, before the program has done any work."""
    require_triton()
    command = children.command_line(program)
    settings.budget(budget)
    if frozen and winners is None:
        raise InputError("--frozen needs --winners FILE.")
    if winners is not None and (frozen or os.path.exists(winners)):
        file.read(winners)
    if bundle is not None and not os.path.isdir(bundle):
        raise InputError(f"There is no folder {bundle}. Make the bundle with `tritoncompat warm`.")
    orders = {
        "command": "run",
        "verify": verify or None,
        "budget": budget,
        "winners": winners and os.path.abspath(winners),
        "frozen": frozen,
        "bundle": bundle and os.path.abspath(bundle),
    }
    sys.stdout.flush()
    os.execve(sys.executable, command, children.environment(orders))
