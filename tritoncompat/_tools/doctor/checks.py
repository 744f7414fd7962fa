"""What a check gives, and what several share: the wording of cures, and the search for a culprit."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

UNKNOWN = "The cause is unknown. Search Triton's issues for the error, or report it with `tritoncompat report`."


@dataclass(frozen=True)
class Check:
    """A cure is advice, or else one command for a shell."""

    check: str
    level: Literal["ok", "remark", "fault"]
    message: str
    cure: str = ""


def pip(*words: object) -> str:
    return shlex.join([sys.executable, "-m", "pip", *map(str, words)])


def is_command(cure: str) -> bool:
    return cure.startswith((pip(), "rm "))


def unsetting(names: str) -> str:
    return f"Unset {names}, or correct it."


def fewest(suspects: Sequence[str], works_without: Callable[[Sequence[str]], bool]) -> list[str]:
    """Return the suspects that must all be taken away for something to work. Empty if taking all does not help."""
    if not suspects or not works_without(suspects):
        return []
    needed = list(suspects)
    for name in suspects:
        others = [other for other in needed if other != name]
        if others and works_without(others):
            needed = others
    return needed
