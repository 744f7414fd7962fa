"""Work beside a program's launches without torch taking that work for a part of the program."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


def untraced(function: Callable[..., T]) -> Callable[..., T]:
    """Return a function that Dynamo does not follow, where a launch has broken its graph."""
    disabled = functools.cache(lambda disable: disable(function))

    def call(*args: object) -> T:
        disable = getattr(sys.modules.get("torch._dynamo"), "disable", None)
        result: T = (function if disable is None else disabled(disable))(*args)
        return result

    return call


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hide the block's operators from the program's modes. Selective checkpointing, for one, counts them."""
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    modes = importlib.import_module("torch.utils._python_dispatch")
    with modes._disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
        yield
