"""Act at the moment that a module has been imported, without importing it."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Collection, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


class ImportWatch:
    """Calls `action` with a module's name after each import of one of `names`, until `stop`."""

    def __init__(self, names: Collection[str], action: Callable[[str], None]) -> None:
        self._names = names
        self._action = action
        self._looking: set[int] = set()  # the threads in which the other finders are being asked, and so we again
        sys.meta_path.insert(0, self)

    def stop(self) -> None:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._names or threading.get_ident() in self._looking:
            return None
        self._looking.add(threading.get_ident())
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._looking.remove(threading.get_ident())
        if spec is None or spec.loader is None or isinstance(spec.loader, type):  # a class loads built-in modules
            return spec
        execute = spec.loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name and self in sys.meta_path:
                self._action(name)

        vars(spec.loader)["exec_module"] = execute_and_act
        return spec


def after_import(name: str, action: Callable[[], None]) -> None:
    """Act once, when a package has been imported. A program may set its variables until then."""
    if name in sys.modules:
        action()
        return

    def act(_: str) -> None:
        watch.stop()
        action()

    watch = ImportWatch([name], act)
