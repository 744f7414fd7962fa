"""What a test in scanned code says of Triton, and whether the code behind it can run on this build."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from packaging.version import InvalidVersion


class Build(Protocol):
    version: str

    def has(self, path: str) -> bool: ...


class Condition:
    """As it is, a test of something else than Triton, which may go either way."""

    asks_triton = is_opaque = False

    def can_be(self, wanted: bool, build: Build) -> bool:
        return True


class _Opaque(Condition):
    """A test of Triton that cannot be worked out. The code on either side gets the benefit of the doubt."""

    asks_triton = is_opaque = True

    def can_be(self, wanted: bool, build: Build) -> bool:
        return False


class _Installed(Condition):
    def can_be(self, wanted: bool, build: Build) -> bool:
        return wanted


FREE, OPAQUE, INSTALLED = Condition(), _Opaque(), _Installed()


@dataclass(frozen=True)
class Exists(Condition):
    path: str
    asks_triton = True

    def can_be(self, wanted: bool, build: Build) -> bool:
        return build.has(self.path) == wanted


@dataclass(frozen=True)
class Release(Condition):
    holds: Callable[[str], bool]
    asks_triton = True

    def can_be(self, wanted: bool, build: Build) -> bool:
        try:
            return self.holds(build.version) == wanted
        except InvalidVersion:
            return False


class Not(Condition):
    def __init__(self, inner: Condition) -> None:
        self._inner, self.asks_triton, self.is_opaque = inner, inner.asks_triton, inner.is_opaque

    def can_be(self, wanted: bool, build: Build) -> bool:
        return self._inner.can_be(not wanted, build)


class All(Condition):
    def __init__(self, *parts: Condition) -> None:
        self._parts, self.asks_triton = parts, any(part.asks_triton for part in parts)
        self.is_opaque = any(part.is_opaque for part in parts)

    def can_be(self, wanted: bool, build: Build) -> bool:
        return (all if wanted else any)(part.can_be(wanted, build) for part in self._parts)


class Insisted(Condition):
    """Of an `assert`, or a test that raises. Only one that is known to fail keeps the code after it from running."""

    def __init__(self, inner: Condition) -> None:
        self._inner = inner

    def can_be(self, wanted: bool, build: Build) -> bool:
        return not wanted or self._inner.can_be(True, build) or not self._inner.can_be(False, build)


class Level(enum.IntEnum):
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
        return self.level is not Level.HOST and all(each.can_be(True, build) for each in self.conditions)

    def under(self, condition: Condition, *, insists: bool = False) -> Guard:
        if condition is FREE:
            return self
        return replace(self, conditions=(*self.conditions, Insisted(condition) if insists else condition))
