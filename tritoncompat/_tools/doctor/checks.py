"""The result of one check, the wording of common cures, and the search for the cause of a failure."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

UNKNOWN = "The cause is unknown. Search Triton's issues for the error, or report it with `tritoncompat report`."


Level = Literal["ok", "remark", "fault"]


class CheckJson(TypedDict):
    check: str
    level: Level
    message: str
    cure: str


@dataclass(frozen=True)
class Check:
    """The result of the check that is named `check`. The cure is either advice or one command for a shell."""

    check: str
    level: Level
    message: str
    cure: str = ""

    def as_json(self) -> CheckJson:
        return {"check": self.check, "level": self.level, "message": self.message, "cure": self.cure}


def pip(*words: object) -> str:
    """Return the command that runs pip with these words in this Python."""
    return shlex.join([sys.executable, "-m", "pip", *map(str, words)])


def is_command(cure: str) -> bool:
    return cure.startswith((pip(), "rm "))


def unsetting(names: str) -> str:
    return f"Unset {names}, or correct it."


def culprits(suspects: Sequence[str], works_without: Callable[[Sequence[str]], bool]) -> list[str]:
    """Return the suspects that must all be taken away for something to work, or none if taking all does not help."""
    if not suspects or not works_without(suspects):
        return []
    needed = list(suspects)
    for name in suspects:
        others = [other for other in needed if other != name]
        if others and works_without(others):
            needed = others
    return needed
