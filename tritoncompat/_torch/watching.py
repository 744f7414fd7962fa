"""Watch a program's launches without torch taking the watcher for a part of the program."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tritoncompat._process.imports import after_import

T = TypeVar("T")

_HEURISTICS = "torch._inductor.runtime.triton_heuristics"


def inductors_launches(launched: Callable[[str], None]) -> None:
    """Tell `launched` the name of each kernel that Inductor launches, which it does past Triton's launch path."""

    def watch() -> None:
        kind = sys.modules[_HEURISTICS].CachingAutotuner
        original = kind.run

        @functools.wraps(original)
        def run(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
            launched(str(tuner.inductor_meta.get("kernel_name") or tuner.fn.__name__))
            return original(tuner, *args, **kwargs)

        kind.run = run

    after_import(_HEURISTICS, watch)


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
    torch = importlib.import_module("torch")
    modes = importlib.import_module("torch.utils._python_dispatch")
    with modes._disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
        yield
