"""Turn one of Triton's tuners, or a library's subclass, into ours in place, and back."""

from __future__ import annotations

import functools
import weakref
from typing import Any

from tritoncompat._autotune.tuner import Tuner
from tritoncompat._model.locks import ForkSafeLock
from tritoncompat._model.options import TuningOptions
from tritoncompat._triton.tuner import stock
from tritoncompat._triton.tuner.stock import Autotuner

_lock = ForkSafeLock()
_adopted: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def adopt(tuner: Any) -> None:
    with _lock:
        if not isinstance(tuner, Tuner):
            kind: type = type(tuner)
            table = tuner.cache
            tuner.__class__ = _adopted_class(kind)
            stock.forget_default_timer(tuner)
            tuner.take_charge(TuningOptions(), table)
            _adopted[id(tuner)] = tuner


def release_all() -> None:
    with _lock:
        for tuner in list(_adopted.values()):
            tuner.__class__ = vars(type(tuner)).get("original_class", type(tuner))
        _adopted.clear()


@functools.cache
def _adopted_class(kind: type) -> type:
    """A library's methods go first, so that their `super()` calls arrive at ours. Ours calls its `prune_configs`."""

    def make_copy(cls: type, *args: object, **kwargs: object) -> object:
        tuner: object = object.__new__(cls)
        _adopted[id(tuner)] = tuner
        return tuner

    members = {
        "original_class": kind,
        "__module__": kind.__module__,
        "__new__": make_copy,
        "shows_torch_stock": True,
        "prune_configs": Tuner.prune_configs,
    }
    return type(kind.__name__, (Tuner,) if kind is Autotuner else (kind, Tuner), members)
