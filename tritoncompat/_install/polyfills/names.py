"""Supply names and modules to host code, so that a use of one works and a test for it still says no."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType

from tritoncompat._base import patching
from tritoncompat._install.polyfills import callers, usage
from tritoncompat._install.polyfills.entry import Polyfill
from tritoncompat._install.polyfills.lazy_patches import when_imported

Resolver = Callable[[str], object]
"""Returns the value for a name, or `NotImplemented` for one that it does not have."""


def supply(
    undo: ExitStack, polyfill: Polyfill, module: str, name: str, make: Callable[[], object], *, visible: bool = False
) -> None:
    """Make `module.name` and `from module import name` give what `make` returns, where the module lacks that name.

    Unless it is `visible`, `hasattr`, `getattr` and a use that has a fallback still find nothing.
    """

    def resolve(asked: str) -> object:
        return make() if asked == name and (visible or callers.is_plain_use(name)) else NotImplemented

    _add_lookup(undo, polyfill, module, resolve)


def supply_many(undo: ExitStack, polyfill: Polyfill, module: str, resolver: Resolver) -> None:
    """Like `supply`, for every name that the resolver has."""

    def resolve(asked: str) -> object:
        return resolver(asked) if not asked.startswith("__") and callers.is_plain_use(asked) else NotImplemented

    _add_lookup(undo, polyfill, module, resolve)


def _add_lookup(undo: ExitStack, polyfill: Polyfill, module_name: str, resolve: Resolver) -> None:
    def patch(undo: ExitStack, module: ModuleType) -> None:
        earlier = vars(module).get("__getattr__")

        def __getattr__(name: str) -> object:
            value = resolve(name)
            if value is not NotImplemented:
                polyfill.note_use()
                return value
            if earlier is None:
                raise _missing(module_name, name)
            return earlier(name)

        patching.replace(undo, module, "__getattr__", __getattr__)

    when_imported(undo, module_name, patch)


def supply_module(undo: ExitStack, polyfill: Polyfill, name: str, implementation: str) -> None:
    """Make an import of the module `name` work, with the members of the module `implementation`.

    Missing parent packages are made too. An import that has a fallback, and `find_spec`, still find nothing.
    """
    finder = _Finder(polyfill, name, implementation)
    sys.meta_path.append(finder)  # last, so that a real module goes first
    undo.callback(finder.remove)


class _Finder:
    """Finds and loads one supplied module, and those of its parents that nothing else has."""

    def __init__(self, polyfill: Polyfill, name: str, implementation: str) -> None:
        self._polyfill = polyfill
        self._name = name
        self._implementation = implementation
        self._loaded: list[ModuleType] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        is_parent = self._name.startswith(f"{name}.")
        if not (is_parent or name == self._name) or not callers.is_plain_import():
            return None
        return ModuleSpec(name, self, is_package=is_parent)  # type: ignore[arg-type]  # it is a loader by protocol

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        self._loaded.append(module)
        if module.__name__ == self._name:
            self._polyfill.note_use()
            vars(module)["__getattr__"] = self._member

    def _member(self, name: str) -> object:
        """The module stays in `sys.modules`, so it is its members that must hide from a later feature test."""
        if name.startswith("__") and name != "__all__":
            raise _missing(self._name, name)
        # A kernel that the compiler resolved this way would be cached as stock's. It gets an entry's hook instead.
        is_compiler = usage.package_of(sys._getframe(1).f_globals.get("__name__", "")) == "triton"
        if is_compiler or callers.has_fallback(ImportError):
            raise _missing(self._name, name)
        implementation = importlib.import_module(self._implementation)
        if name == "__all__":
            return getattr(implementation, name, [each for each in vars(implementation) if not each.startswith("_")])
        if not hasattr(implementation, name):
            raise _missing(self._name, name)
        self._polyfill.note_use()
        return getattr(implementation, name)

    def remove(self) -> None:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self)
        for module in self._loaded:
            parent, _, child = module.__name__.rpartition(".")
            if sys.modules.get(module.__name__) is module:
                del sys.modules[module.__name__]
            if parent in sys.modules and vars(sys.modules[parent]).get(child) is module:
                delattr(sys.modules[parent], child)


def _missing(module: str, name: str) -> AttributeError:
    return AttributeError(f"module {module!r} has no attribute {name!r}")
