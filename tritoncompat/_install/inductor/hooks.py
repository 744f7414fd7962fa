"""Find and wrap torch's private functions by name, so that a torch without one can be told apart."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from tritoncompat._base import patching


def missing(names: Iterable[str]) -> str:
    """Return a sentence that names what this torch lacks, or "". Each name is written as `module:attribute`."""
    lacking = [name.replace(":", ".") for name in names if not _exists(name)]
    return f"this torch has no {', '.join(lacking)}" if lacking else ""


def _exists(name: str) -> bool:
    try:
        owner, attribute = _resolve(name)
    except (ImportError, AttributeError):
        return False
    return attribute in vars(owner)


def _resolve(name: str) -> tuple[object, str]:
    module, _, path = name.partition(":")
    owner, _, attribute = path.rpartition(".")
    return pkgutil.resolve_name(f"{module}:{owner}"), attribute


def wrap(undo: ExitStack, name: str, around: Callable[..., Any]) -> None:
    """Have the function of this name call `around(original, *args)`."""
    patching.wrap(undo, *_resolve(name), around)
