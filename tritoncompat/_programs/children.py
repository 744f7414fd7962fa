"""Start a user's program with a command's hooks in it."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence

from tritoncompat._model.settings import PROGRAM
from tritoncompat.errors import InputError

_BOOT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")

RUN, DRY_RUN, RECORD = "_programs.startup", "_dry_run.startup", "_compare.startup"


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


def environment(startup: str, options: Mapping[str, object], base: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return the variables under which every Python first calls `start` of the module `startup`."""
    path = os.pathsep.join(filter(None, [_BOOT, base.get("PYTHONPATH")]))
    return {**base, "PYTHONPATH": path, PROGRAM: json.dumps({"startup": startup, "options": options})}
