"""Start a user's program with a command's hooks in it."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence

from tritoncompat._base.settings import PROGRAM
from tritoncompat.errors import InputError

_BOOT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")

# The modules whose `start` a program may begin with.
RUN = "_tools.run.startup"
DRY_RUN = "_tools.check.startup"
RECORD = "_tools.compare.startup"
HELPER = "_tools.program.hooked"

TEMPORARY = "tmp"
"""The name of the temporary folder in a run's folder."""

FIRST_ON_PATH = "TRITONCOMPAT_FIRST_ON_PATH"
"""Holds the folders of the release that `compare` has chosen. It is not for users to set."""


def command_line(program: Sequence[str]) -> list[str]:
    """`program` is what would follow `python`."""
    words = list(program)
    while words and words[0].startswith("-") and not re.match(r"-[a-zA-Z]*[mc]|-$", words[0]):
        flag = words.pop(0)
        if re.fullmatch(r"-[a-zA-Z]*[IES][a-zA-Z]*", flag) and flag[1] not in "WX":
            raise InputError(f"With {flag}, Python would not load tritoncompat into the program. Leave it out.")
        if flag in ("-W", "-X"):
            del words[:1]
    if not words:
        raise InputError("Name a program after `--`: a script, or -m and a module, with its arguments.")
    script = words[0]
    if re.fullmatch(r"python[\d.]*", os.path.basename(script)):
        raise InputError(f"After `--` comes what would follow `python`. Leave out {script!r}.")
    if not script.startswith("-") and not os.path.exists(script):
        hint = {"torchrun": "-m torch.distributed.run", "pytest": "-m pytest"}.get(script, "-m and its name")
        raise InputError(f"There is no script {script!r}. Check the path or, for a module, write {hint}.")
    return [sys.executable, *program]


def environment(
    startup: str,
    options: Mapping[str, object],
    base: Mapping[str, str] = os.environ,
    needed: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Return the variables under which every Python first calls `start` of the module `startup`.

    The `needed` ones are added, and an `Inheritance` passes them on.
    """
    needed = needed or {}
    path = os.pathsep.join(filter(None, [_BOOT, base.get("PYTHONPATH")]))
    program = json.dumps({"startup": startup, "options": options, "needed": list(needed)})
    return {**base, **needed, "PYTHONPATH": path, PROGRAM: program}


class Inheritance:
    """In the program, at its start: the variables that its workers need in order to get the same hooks."""

    def __init__(self) -> None:
        self._program = os.environ[PROGRAM]
        names = [*json.loads(self._program)["needed"], FIRST_ON_PATH]
        self._needed = {name: os.environ[name] for name in names if name in os.environ}
        self._first_on_path = [_BOOT, *filter(None, os.environ.get(FIRST_ON_PATH, "").split(os.pathsep))]

    def added_to(self, variables: Mapping[str, str], startup: str | None = None) -> dict[str, str]:
        """Return a worker's variables with ours. With `startup`, it begins with that module in place of this one's."""
        own_path = variables["PYTHONPATH"].split(os.pathsep) if variables.get("PYTHONPATH") else []
        path = os.pathsep.join(dict.fromkeys([*self._first_on_path, *own_path]))
        program = variables.get(PROGRAM) or self._program  # it may be another command of ours that starts the worker
        if startup is not None:
            program = json.dumps(json.loads(program) | {"startup": startup})
        return {**self._needed, **variables, "PYTHONPATH": path, PROGRAM: program}
