"""Turn one of Triton's tuners, or a library's subclass, into ours in place, and back."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tritoncompat._autotune.options import Options
from tritoncompat._autotune.tuner import Tuner
from tritoncompat._model.protocols import Arguments, ConfigLike
from tritoncompat._select.selector import ConfigSelector
from tritoncompat._triton.tuner import stock
from tritoncompat._triton.tuner.stock import Autotuner


def adopt(tuner: Any) -> None:
    if isinstance(tuner, Tuner):
        return
    kind: type = type(tuner)
    table = tuner.cache
    tuner.__class__ = _adopted_class(kind)
    stock.forget_default_timer(tuner)
    tuner.take_charge(Options(), table)


def release(tuner: Any) -> None:
    original = vars(type(tuner)).get("original_class")
    if original is not None:
        tuner.__class__ = original


@functools.cache
def _adopted_class(kind: type) -> type:
    """A library's methods go first, so that their `super()` calls arrive at ours."""
    members: Arguments = {"original_class": kind, "__module__": kind.__module__, "shows_torch_stock": True}
    if vars(Autotuner)["prune_configs"] is not kind.prune_configs:  # type: ignore[attr-defined]
        # Its whole pruning stands where a user's pruner does, so that we tune just what it returns.
        members.update(prune_configs=Tuner.prune_configs, offered=_by_library, by_model=_unchanged)
    return type(kind.__name__, (Tuner,) if kind is Autotuner else (kind, Tuner), members)


def _by_library(tuner: Any, sieve: ConfigSelector, kwargs: Arguments) -> list[ConfigLike]:
    original = object.__new__(tuner.original_class)
    original.__dict__ = tuner.__dict__
    return sieve.offered(tuner.configs, lambda *args, **_: original.prune_configs(kwargs), tuner.nargs, kwargs)


def _unchanged(tuner: Any, configs: Sequence[ConfigLike], sieve: ConfigSelector, kwargs: Arguments) -> list[ConfigLike]:
    return list(configs)
