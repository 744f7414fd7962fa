"""Which polyfills this process has used, and for which packages."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import NamedTuple


class Use(NamedTuple):
    """The name of an entry, and the top-level package whose code has needed it."""

    polyfill: str
    package: str


_uses: set[Use] = set()
_collected: ContextVar[set[Use] | None] = ContextVar("collected", default=None)
_listeners: list[Callable[[Use], None]] = []


def note(polyfill: str, package: str) -> None:
    """Record that code of a package has used the entry with this name."""
    note_all([Use(polyfill, package)])


def note_all(new: Iterable[Use]) -> None:
    """Record several uses."""
    if (collected := _collected.get()) is not None:
        collected.update(new)
        return
    for use in set(new) - _uses:
        _uses.add(use)
        for listener in _listeners:
            listener(use)


def listen(listener: Callable[[Use], None]) -> None:
    """Have a function told of each use that is new to this process."""
    _listeners.append(listener)


def uses() -> dict[str, set[str]]:
    """Return the packages that have used each entry so far, by the entry's name."""
    packages: dict[str, set[str]] = {}
    for use in _uses.copy():
        packages.setdefault(use.polyfill, set()).add(use.package)
    return packages


@contextlib.contextmanager
def apart() -> Iterator[set[Use]]:
    """Collect this thread's uses in a set of their own, and count none of them as the program's."""
    collected: set[Use] = set()
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def package_of(module: str) -> str:
    """Return the top-level package of the module with this name. Inductor's copies of kernels get "torch.compile"."""
    if module.startswith("torch._inductor.runtime.compile_tasks."):
        return "torch.compile"
    return module.partition(".")[0]


def calling_package() -> str:
    """Return the package of the nearest caller that is neither Triton, this library nor Python's own."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package = package_of(str(frame.f_globals.get("__name__", "")))
        if package and package not in ("triton", "tritoncompat") and package not in sys.stdlib_module_names:
            return package
    return "__main__"
