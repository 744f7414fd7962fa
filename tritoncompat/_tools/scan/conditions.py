"""What a test in scanned code says of Triton, and whether the code behind it can run on this build."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from packaging.version import InvalidVersion


class Build(Protocol):
    """What a condition needs to know of the installed Triton."""

    version: str

    def has(self, path: str) -> bool: ...


class Condition:
    """A test in scanned code. This base class stands for one that is not about Triton, and may go either way."""

    asks_triton = False
    is_opaque = False

    def can_be(self, wanted: bool, build: Build) -> bool:
        """Say whether the test can come out as `wanted` on this build."""
        return True


class _Opaque(Condition):
    """A test of Triton that cannot be worked out. The code on either side gets the benefit of the doubt."""

    asks_triton = True
    is_opaque = True

    def can_be(self, wanted: bool, build: Build) -> bool:
        return False


class _Installed(Condition):
    """A test of whether Triton is installed, which it is."""

    def can_be(self, wanted: bool, build: Build) -> bool:
        return wanted


FREE = Condition()
OPAQUE = _Opaque()
INSTALLED = _Installed()


@dataclass(frozen=True)
class Exists(Condition):
    """A test of whether Triton has a name."""

    path: str
    asks_triton = True

    def can_be(self, wanted: bool, build: Build) -> bool:
        return build.has(self.path) == wanted


@dataclass(frozen=True)
class Release(Condition):
    """A test of Triton's version."""

    holds: Callable[[str], bool]
    asks_triton = True

    def can_be(self, wanted: bool, build: Build) -> bool:
        try:
            return self.holds(build.version) == wanted
        except InvalidVersion:
            return False


class Not(Condition):
    """The opposite of a test."""

    def __init__(self, inner: Condition) -> None:
        self._inner = inner
        self.asks_triton = inner.asks_triton
        self.is_opaque = inner.is_opaque

    def can_be(self, wanted: bool, build: Build) -> bool:
        return self._inner.can_be(not wanted, build)


class All(Condition):
    """Several tests, joined by `and`."""

    def __init__(self, *parts: Condition) -> None:
        self._parts = parts
        self.asks_triton = any(part.asks_triton for part in parts)
        self.is_opaque = any(part.is_opaque for part in parts)

    def can_be(self, wanted: bool, build: Build) -> bool:
        if wanted:
            return all(part.can_be(True, build) for part in self._parts)
        return any(part.can_be(False, build) for part in self._parts)


class Asserted(Condition):
    """The test of an `assert`, or of an `if` that raises. It guards the code below only if it is known to fail."""

    def __init__(self, inner: Condition) -> None:
        self._inner = inner

    def can_be(self, wanted: bool, build: Build) -> bool:
        return not wanted or self._inner.can_be(True, build) or not self._inner.can_be(False, build)


class Level(enum.IntEnum):
    """How well a piece of code is protected by the tests of Triton, or the `try`, around it."""

    NONE = 0
    IN_KERNEL = 1  # a branch of a kernel, which some releases look into although they do not compile it
    HOST = 2


@dataclass(frozen=True)
class Guard:
    """What stands around a piece of code. `level` ends at a function's body, which runs later. The rest does not."""

    level: Level = Level.NONE
    conditions: tuple[Condition, ...] = ()
    asks_vendor: bool = False

    def lets_through(self, build: Build) -> bool:
        """Say whether this build can reach the code, with nothing to catch its error."""
        return self.level is not Level.HOST and all(each.can_be(True, build) for each in self.conditions)

    def under(self, condition: Condition, *, is_asserted: bool = False) -> Guard:
        """Return the guard for code that also needs `condition` to hold."""
        if condition is FREE:
            return self
        return replace(self, conditions=(*self.conditions, Asserted(condition) if is_asserted else condition))
