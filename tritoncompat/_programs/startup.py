"""The first code in a command's program. It waits for the program to import Triton or torch."""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from tritoncompat._model.settings import PROGRAM


def start() -> None:
    orders = json.loads(os.environ[PROGRAM])
    if orders.pop("command") == "run":

        def take_over() -> None:
            from tritoncompat._programs.takeover import install

            install(**orders)

        after_import("triton", take_over)
    else:
        from tritoncompat._dry_run import settings as pretending

        pretending.start(orders, after_import)


def after_import(name: str, action: Callable[[], None]) -> None:
    """Act once a package has been imported. A program may set its variables until then."""
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _Watch(name, action))


class _Watch:
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action
        self._is_looking = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._name or self._is_looking:
            return None
        self._is_looking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_looking = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name and self in sys.meta_path:
                sys.meta_path.remove(self)
                self._action()

        vars(spec.loader)["exec_module"] = execute_and_act
        return spec
