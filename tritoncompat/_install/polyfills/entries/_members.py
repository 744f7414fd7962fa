"""Attributes of Triton's classes that only a plain use can see, as `names` has them for modules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import Any

from tritoncompat._base.patching import wrap_method
from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entry import Polyfill

Getter = Callable[[Any], object]
"""Computes an attribute from the instance. For an attribute of the class itself it is given None."""


class Member:
    """An attribute that an instance's own value hides. Unlike a `__getattr__`, it slows no other look-up."""

    def __init__(self, polyfill: Polyfill, name: str, get: Getter, *, is_on_class: bool = False) -> None:
        self._polyfill = polyfill
        self._name = name
        self._get = get
        self._is_on_class = is_on_class

    def __get__(self, instance: object, kind: type) -> object:
        if (instance is None and not self._is_on_class) or not callers.is_plain_use(self._name):
            owner = f"type object {kind.__name__!r}" if instance is None else f"{kind.__name__!r} object"
            raise AttributeError(f"{owner} has no attribute {self._name!r}")
        self._polyfill.note_use()
        return self._get(instance)


def supply(
    undo: ExitStack, polyfill: Polyfill, kind: type, getters: Mapping[str, Getter], *, is_on_class: bool = False
) -> None:
    """Give a class those of these attributes that it lacks. `hasattr`, `getattr` and `dir` of an instance deny them."""
    added = [name for name in getters if not any(name in vars(base) for base in kind.__mro__)]

    def remove(name: str, member: Member) -> None:
        if vars(kind).get(name) is member:  # a program may have assigned its own since
            delattr(kind, name)

    for name in added:
        member = Member(polyfill, name, getters[name], is_on_class=is_on_class)
        setattr(kind, name, member)
        undo.callback(remove, name, member)

    def list_names(original: Callable[[object], Iterable[str]], instance: object) -> list[str]:
        return [name for name in original(instance) if name not in added or hasattr(instance, name)]

    wrap_method(undo, kind, "__dir__", list_names)
