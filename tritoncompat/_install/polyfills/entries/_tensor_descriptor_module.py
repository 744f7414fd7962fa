"""What is served as `triton.tools.tensor_descriptor`.

Launches are searched for descriptors only once a program has taken the class, so no other program pays for that. It
cannot wait for the first descriptor, which may be made after `kernel[grid]` has been evaluated.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

from tritoncompat._install.polyfills.entries import _tensor_descriptor

__all__ = ["TensorDescriptor"]  # noqa: F822  # `__getattr__` has it

_actions: list[Callable[[], None]] = []
_was_taken = False


def when_taken(undo: ExitStack, action: Callable[[], None]) -> None:
    """Call `action` whenever a program takes the class, and now if it has done so already."""
    _actions.append(action)
    undo.callback(_actions.remove, action)
    if _was_taken:
        action()


def __getattr__(name: str) -> object:
    global _was_taken
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _was_taken = True
    for action in _actions:
        action()
    return _tensor_descriptor.TensorDescriptor
