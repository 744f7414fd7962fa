"""Start a user's program with a command's hooks in it."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tritoncompat._base.settings import PROGRAM
from tritoncompat.errors import InputError

_BOOT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")

RUN = "_tools.run.startup"
"""The module with whose `start` the program of `run` begins."""

WORKSPACE = "workspace"
"""The name of the option that describes a run's workspace."""

TEMPORARY = "tmp"
"""The name of the temporary folder in a run's folder."""

FIRST_ON_PATH = "TRITONCOMPAT_FIRST_ON_PATH"
"""Holds the folders of the release that `compare` has chosen. It is not for users to set."""


def command_line(program: Sequence[str]) -> list[str]:
    """Return the command that runs `program`, which is what would follow `python`. Raise if that cannot work."""
    words = list(program)
    # Python's own flags come first, up to the script, `-m`, `-c` or `-`.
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


@dataclass(frozen=True)
class Startup:
    """What every Python of a program does first: it calls the function `start` of one of our modules."""

    module: str
    """The module's name below `tritoncompat`, or "" for a Python that only enters the run's workspace."""
    options: Mapping[str, object]
    """JSON data, which `start` reads back with `options`."""
    after_import: str = ""
    """If this names a package, `start` is called only once the program has imported that."""

    @staticmethod
    def current() -> Startup:
        """In the program: read the start-up from the environment."""
        data = json.loads(os.environ[PROGRAM])
        return Startup(data["startup"], data["options"], data.get("after_import", ""))

    def environment(self, base: Mapping[str, str], needed: Mapping[str, str]) -> dict[str, str]:
        """Return the program's variables. The `needed` ones are added to `base`, and an `Inheritance` hands them on."""
        path = os.pathsep.join(filter(None, [_BOOT, base.get("PYTHONPATH")]))
        data = {
            "startup": self.module,
            "options": self.options,
            "after_import": self.after_import,
            "needed": list(needed),
        }
        return {**base, **needed, "PYTHONPATH": path, PROGRAM: json.dumps(data)}


def options() -> dict[str, Any]:
    """In the program: return the options that its command has given it."""
    return dict(json.loads(os.environ[PROGRAM])["options"])


def environment(startup: str, options: Mapping[str, object]) -> dict[str, str]:
    """Return this process's variables, changed so that every Python first calls `start` of the module `startup`."""
    return Startup(startup, options).environment(os.environ, {})


class Inheritance:
    """The variables that a program's workers need in order to get the same hooks. Make it as the program starts."""

    def __init__(self) -> None:
        self._program = os.environ[PROGRAM]
        names = [*json.loads(self._program)["needed"], FIRST_ON_PATH]
        self._needed = {name: os.environ[name] for name in names if name in os.environ}
        self._first_on_path = [_BOOT, *filter(None, os.environ.get(FIRST_ON_PATH, "").split(os.pathsep))]

    def added_to(self, variables: Mapping[str, str], *, only_workspace: bool) -> dict[str, str]:
        """Return a worker's variables with ours. With `only_workspace`, it gets none of the command's own hooks."""
        own_path = variables["PYTHONPATH"].split(os.pathsep) if variables.get("PYTHONPATH") else []
        path = os.pathsep.join(dict.fromkeys([*self._first_on_path, *own_path]))
        program = variables.get(PROGRAM) or self._program  # it may be another command of ours that starts the worker
        if only_workspace:
            program = json.dumps(json.loads(program) | {"startup": ""})
        return {**self._needed, **variables, "PYTHONPATH": path, PROGRAM: program}
