"""Replace attributes of other libraries' objects, in a way that an `ExitStack` undoes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any


def wrap(undo: ExitStack, owner: object, name: str, around: Callable[..., Any]) -> None:
    """Have a function call `around(original, *args)`. If someone wraps ours in turn, it stays and passes calls on."""
    member = vars(owner)[name]
    original = member.__func__ if isinstance(member, staticmethod) else member
    in_force = True

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs) if in_force else original(*args, **kwargs)

    def unwrap() -> None:
        nonlocal in_force
        in_force = False
        if vars(owner)[name] is ours:
            setattr(owner, name, member)

    ours = wrapper if member is original else staticmethod(wrapper)
    setattr(owner, name, ours)
    undo.callback(unwrap)


def wrap_method(undo: ExitStack, kind: type, name: str, around: Callable[..., Any]) -> None:
    """Like `wrap`, for a method that the class may have from a base."""
    if name not in vars(kind):

        def inherited(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            return getattr(super(kind, self), name)(*args, **kwargs)

        replace(undo, kind, name, inherited)
    wrap(undo, kind, name, around)


def replace(undo: ExitStack, owner: object, name: str, value: object) -> None:
    if name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner)[name])
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)
