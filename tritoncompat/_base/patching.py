"""Replace attributes of other libraries' objects. All of this package's patches are made here.

Each function takes an `ExitStack` that undoes the patch, or `FOR_GOOD` in a process that belongs to a command.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

FOR_GOOD = ExitStack()
"""The stack for patches that last as long as the process. Nothing closes it."""

_ABSENT = object()

# For each class, what its patched attributes were before our first patch of them.
_originals: dict[type, dict[str, object]] = {}


def replace(undo: ExitStack, owner: object, name: str, value: object) -> None:
    """Set an attribute, which need not exist yet."""
    before = vars(owner).get(name, _ABSENT)
    _set(owner, name, value)
    undo.callback(_restore, owner, name, before)


def wrap(undo: ExitStack, owner: object, name: str, around: Callable[..., object]) -> None:
    """Have a function or a method call `around(original, *args, **kwargs)` in its place.

    A static method or a class method stays one. If someone else wraps ours in turn, undoing cannot remove ours, so it
    stays and passes each call straight on.
    """
    member = vars(owner)[name]
    is_decorated = isinstance(member, (staticmethod, classmethod))
    original = member.__func__ if is_decorated else member
    is_in_force = True

    @functools.wraps(original)
    def wrapper(*args: object, **kwargs: object) -> object:
        return around(original, *args, **kwargs) if is_in_force else original(*args, **kwargs)

    ours = type(member)(wrapper) if is_decorated else wrapper

    def unwrap() -> None:
        nonlocal is_in_force
        is_in_force = False
        if vars(owner).get(name) is ours:
            _restore(owner, name, member)

    _set(owner, name, ours)
    undo.callback(unwrap)


def wrap_method(undo: ExitStack, kind: type, name: str, around: Callable[..., object]) -> None:
    """Like `wrap`, for a method that the class may inherit. Its base class is left alone."""
    if name not in vars(kind):

        def inherited(self: Any, /, *args: object, **kwargs: object) -> object:
            return getattr(super(kind, self), name)(*args, **kwargs)

        replace(undo, kind, name, inherited)
    wrap(undo, kind, name, around)


def wrap_property(undo: ExitStack, kind: type, name: str, around: Callable[..., object]) -> None:
    """Have a property that the class defines or inherits return `around(original_getter, instance)`."""
    owner = next(base for base in kind.__mro__ if name in vars(base))
    original = vars(owner)[name]
    replace(undo, owner, name, original.getter(lambda instance: around(original.fget, instance)))


def unpatched(kind: type) -> dict[str, Any]:
    """Return the attributes that a class defines, as they were before this package patched any."""
    members = {**vars(kind), **_originals.get(kind, {})}
    return {name: member for name, member in members.items() if member is not _ABSENT}


def _set(owner: object, name: str, value: object) -> None:
    if isinstance(owner, type):
        _originals.setdefault(owner, {}).setdefault(name, vars(owner).get(name, _ABSENT))
    setattr(owner, name, value)


def _restore(owner: object, name: str, before: object) -> None:
    if before is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, before)
    if isinstance(owner, type) and _originals[owner].get(name) is before:
        del _originals[owner][name]
