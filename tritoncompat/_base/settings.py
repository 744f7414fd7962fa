"""This library's own settings: its environment variables, and the options of a tuner, which win over them.

Each variable is read when it is needed, so a change takes effect at once.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tritoncompat.errors import InputError

DEFAULT_COMPILE_TIMEOUT = 300.0

PROGRAM = "TRITONCOMPAT_PROGRAM"
"""Holds a command's settings for the program that it runs. It is not for users to set."""

_overrides: dict[str, str] = {}


@dataclass(frozen=True)
class TuningOptions:
    """The options of one tuner. None leaves the choice to an environment variable."""

    workers: int | None = None
    budget: float | None = None
    fit_each: bool = False
    stages: str | None = None
    verify: bool | None = None
    bucket: tuple[str, ...] = ()

    def seconds(self) -> float | None:
        """Return the budget in force."""
        return budget(self.budget)

    def verifies(self) -> bool:
        """Say whether each winner gets the full check, against reference builds."""
        return verify(self.verify) is True

    def compares(self) -> bool:
        """Say whether a winner's outputs are compared with any others."""
        return verify(self.verify) is not False


def options_of(tuner: object) -> TuningOptions:
    """Return the options of any `Autotuner`. One that `tritoncompat.autotune` did not make has the defaults."""
    options: TuningOptions = vars(tuner).get("_tritoncompat_options") or TuningOptions()
    return options


def override(values: Mapping[str, object]) -> Callable[[], None]:
    """Have these stand in for the variables of the same names after TRITONCOMPAT_. Return how to undo that."""
    _overrides.update({f"TRITONCOMPAT_{name}": str(value) for name, value in values.items()})
    return _overrides.clear


def workers(given: int | None) -> int | None:
    """Return the most compiles that may run at once. None leaves that to the count of cores."""
    name, value = _argument_or_variable("workers", given)
    if value is None:
        return None
    text = str(value).strip()
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"{name} is {value!r}. Set it to 1 or more, or leave it out.")
    return int(text)


def budget(given: float | None) -> float | None:
    """Return the seconds that the tune of a new key may wait for compiles. None is no limit."""
    name, value = _argument_or_variable("budget", given)
    if value is None:
        return None
    seconds = _number(value)
    if not seconds >= 0:  # NaN fails this too
        raise InputError(f"{name} is {value!r}. Set it to 0 or more seconds, or leave it out.")
    return None if seconds == math.inf else seconds


def probe_timeout() -> float:
    """Return the seconds that one probe may take."""
    return _timeout("TRITONCOMPAT_PROBE_TIMEOUT") or 120.0


def compile_timeout() -> float | None:
    """Return the seconds that compiling one config may take, if the user has said."""
    return _timeout("TRITONCOMPAT_COMPILE_TIMEOUT")


def verify(given: bool | None) -> bool | None:
    """Return True for the full check of each winner, False for no check, and None for the default comparison."""
    if given is not None:
        return bool(given)
    is_set = bool((_read("TRITONCOMPAT_VERIFY") or "").strip())
    return _switch("TRITONCOMPAT_VERIFY", default=False) if is_set else None


def is_verify_overridden() -> bool:
    """Say whether `install` was given `verify`. Unlike reading the variable, this is quick enough for each launch."""
    return "TRITONCOMPAT_VERIFY" in _overrides


def winners() -> str | None:
    """Return the path of the file of saved winners."""
    return _read("TRITONCOMPAT_WINNERS")


def frozen() -> bool:
    """Say whether new keys must not be tuned."""
    return _switch("TRITONCOMPAT_FROZEN", default=False)


def bundle() -> str | None:
    """Return the folder of the bundle in use."""
    return _read("TRITONCOMPAT_BUNDLE")


def launches() -> str | None:
    """Return the path of the launch list."""
    return _read("TRITONCOMPAT_LAUNCHES")


def paths() -> dict[str, str]:
    """Return those of this library's variables that are set and name a file or a folder."""
    names = [f"TRITONCOMPAT_{name}" for name in ("WINNERS", "BUNDLE", "LAUNCHES", "CACHE_DIR")]
    return {name: os.path.expanduser(os.environ[name]) for name in names if os.environ.get(name)}


def simulated_devices() -> int:
    """Return how many GPUs the program of a dry run sees: one for each rank of its machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def may_fork() -> bool:
    """Say whether compiles may go to forks of the program."""
    return _switch("TRITONCOMPAT_FORK", default=True)


def cache_directory() -> str | None:
    return os.environ.get("TRITONCOMPAT_CACHE_DIR") or None


def cache_size() -> int:
    """Return the bytes that the cache may take."""
    text = os.environ.get("TRITONCOMPAT_CACHE_MB") or "256"
    if not 0 < _number(text) < math.inf:
        raise InputError(f"TRITONCOMPAT_CACHE_MB is {text!r}. Set it to a positive number of MiB, or unset it.")
    return int(_number(text) * 2**20)


def _read(variable: str) -> str | None:
    return _overrides.get(variable) or os.environ.get(variable) or None


def _argument_or_variable(argument: str, given: object) -> tuple[str, object]:
    """Return the name and value of an argument if it was given, and otherwise those of its variable."""
    if given is not None:
        return argument, given
    variable = f"TRITONCOMPAT_{argument.upper()}"
    return variable, _read(variable)


def _number(value: object) -> float:
    """Parse a number. Return NaN if the value is not one."""
    try:
        return float(str(value))
    except ValueError:
        return math.nan


def _timeout(variable: str) -> float | None:
    text = _read(variable)
    if not text:
        return None
    seconds = _number(text)
    if not 0 < seconds < math.inf:
        raise InputError(f"{variable} is {text!r}. Set it to a positive number of seconds, or unset it.")
    return seconds


def _switch(variable: str, *, default: bool) -> bool:
    text = _read(variable) or ""
    word = text.strip().lower()
    if not word:
        return default
    if word in ("1", "true", "yes", "on"):
        return True
    if word in ("0", "false", "no", "off"):
        return False
    raise InputError(f"{variable} is {text!r}. Set it to 1 or 0, or unset it.")
