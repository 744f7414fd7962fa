"""`run`: become the program, with `install` in force in it and in every Python that it starts."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from tritoncompat._autotune.launch_lists import launch_list
from tritoncompat._autotune.winners import file
from tritoncompat._base import files, settings
from tritoncompat._tools.check.command import require_triton
from tritoncompat._tools.program import children
from tritoncompat._tools.run import summary
from tritoncompat.errors import InputError


def run(
    program: Sequence[str],
    *,
    verify: bool | None,
    budget: float | None,
    winners: str | None,
    frozen: bool,
    bundle: str | None,
    launches: str | None,
    polyfills: bool,
) -> NoReturn:
    """Check the options, before the program has done any work, and then replace this process with the program."""
    require_triton()
    command = children.command_line(program)
    settings.budget(budget)
    if frozen and winners is None:
        raise InputError("--frozen needs --winners FILE.")
    if winners is not None and (frozen or os.path.exists(winners)):
        file.read(winners)
    if winners is not None and not frozen:
        files.check_writable(winners, "To use its winners and add none, pass --frozen.")
    if bundle is not None and not os.path.isdir(bundle):
        raise InputError(f"There is no folder {bundle}. Make the bundle with `tritoncompat warm`.")
    launches = launches or settings.launches()
    if launches is not None and not launch_list.at(launches).read():
        files.check_writable(launches)

    paths = {"winners": winners, "bundle": bundle, "launches": launches}
    # The program may change its folder before it imports Triton, so all paths are made absolute.
    options: dict[str, object] = {name: path and os.path.abspath(path) for name, path in paths.items()}
    options.update(verify=verify, budget=budget, frozen=frozen, polyfills=polyfills)
    options[summary.OPTION] = summary.option()
    if sys.stdout is not None:
        sys.stdout.flush()
    environment = children.environment(children.RUN, options)
    environment.update({name: os.path.abspath(path) for name, path in settings.paths().items()})
    os.execve(sys.executable, command, environment)
