"""Let a function of Triton's take another release's keywords, while its signature stays as it is."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from typing import Any

from tritoncompat._base.patching import replace, wrap
from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entry import Polyfill
from tritoncompat._triton.protocols import Arguments


def lacking(function: Callable[..., object], keywords: Collection[str]) -> list[str]:
    """Return those of these keywords that a function does not take."""
    own = inspect.signature(function).parameters
    return [keyword for keyword in keywords if keyword not in own]


def intercept(undo: ExitStack, owners: Sequence[object], name: str, around: Callable[..., Any]) -> None:
    """Have a function call `around(original, *args)`, in its first owner and in the others, which export it."""
    original = vars(owners[0])[name]
    wrap(undo, owners[0], name, around)
    wrapper = vars(owners[0])[name]
    wrapper.__signature__ = inspect.signature(original)  # `getfullargspec` does not follow `__wrapped__`
    for owner in owners[1:]:
        if vars(owner).get(name) is original:
            replace(undo, owner, name, wrapper)


def take(polyfill: Polyfill, kwargs: Arguments, keywords: Collection[str]) -> Arguments:
    """Remove these keywords from a call's, and return them. A caller that catches the TypeError keeps getting it."""
    given = [keyword for keyword in kwargs if keyword in keywords]
    if not given or callers.has_fallback(TypeError):
        return {}
    polyfill.note_use()
    return {keyword: kwargs.pop(keyword) for keyword in given}
