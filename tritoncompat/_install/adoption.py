"""Turn Triton's tuners, and those of a library's subclass, into ours in place, and back.

A library's class stays the class of its tuners. Ours is put between it and Triton's, so its methods go first and their
`super()` calls arrive at ours.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable
from typing import cast

from tritoncompat._autotune import library_trials, offers
from tritoncompat._autotune.tuner import Tuner
from tritoncompat._base import patching
from tritoncompat._base.locks import ForkSafeLock
from tritoncompat._base.messages import Warnings
from tritoncompat._triton.protocols import Arguments, ConfigLike, Timing, TunerLike
from tritoncompat._triton.tuner import stock
from tritoncompat._triton.tuner.stock import Autotuner

_lock = ForkSafeLock()
_warnings = Warnings()
# The tuners whose own class was Triton's, by identity.
_plain_tuners: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()


class _AdoptedBase(Tuner):
    """The class that takes the place of `Autotuner` among the bases of a library's subclass."""

    _tritoncompat_shows_torch_stock = True


class _AdoptedTuner(_AdoptedBase):
    """The class of a tuner that was a plain `Autotuner`, and of its copies."""

    def __new__(cls, *args: object, **kwargs: object) -> _AdoptedTuner:
        tuner = object.__new__(cls)
        _plain_tuners[id(tuner)] = tuner
        return tuner


# Libraries tell a tuner by the name of its class.
_AdoptedTuner.__name__ = _AdoptedTuner.__qualname__ = Autotuner.__name__
_AdoptedTuner.__module__ = Autotuner.__module__


class Adoption:
    """The tuners and classes that one `install` has taken over, until `close`."""

    def __init__(self) -> None:
        self._undo = contextlib.ExitStack()
        self._classes: set[type] = set()

    def adopt(self, tuner: object) -> None:
        """Make a tuner ours. A second call for the same one does nothing."""
        with _lock:
            kind: type = type(tuner)
            if kind is Autotuner:
                tuner.__class__ = _AdoptedTuner
                _plain_tuners[id(tuner)] = tuner
            elif kind not in (Tuner, _AdoptedTuner):
                tuner_classes = [each for each in kind.__mro__ if issubclass(each, Autotuner)]
                for tuner_class in tuner_classes:
                    self._adopt_class(tuner_class)
        stock.hash_ahead_if_in_use()

    def close(self) -> None:
        """Give each tuner and each class back to Triton."""
        with _lock:
            self._undo.close()
            for tuner in list(_plain_tuners.values()):
                if type(tuner) is _AdoptedTuner:
                    tuner.__class__ = Autotuner
            _plain_tuners.clear()

    def _adopt_class(self, kind: type) -> None:
        if kind in self._classes or kind in (Autotuner, Tuner, _AdoptedBase, _AdoptedTuner):
            return
        self._classes.add(kind)
        if Autotuner in kind.__bases__:
            self._undo.callback(setattr, kind, "__bases__", kind.__bases__)
            kind.__bases__ = tuple(_AdoptedBase if base is Autotuner else base for base in kind.__bases__)
        # A library's own versions of these two may never call `super()`, and so are wrapped.
        for name, around in (("prune_configs", _prune_configs), ("_bench", _bench)):
            method = getattr(kind, name, None)
            if method is not None and method is not getattr(Tuner, name):
                patching.wrap_method(self._undo, kind, name, around)


def _prune_configs(librarys: Callable[..., list[ConfigLike]], tuner: Tuner, /, kwargs: Arguments) -> list[ConfigLike]:
    """Call our `prune_configs`, which begins the tune, and which then calls the library's for the configs."""
    if offers.pruned_by_library.get() is tuner:
        return librarys(tuner, kwargs)
    return Tuner.prune_configs(tuner, kwargs)


def _bench(librarys: Callable[..., Timing], tuner: TunerLike, /, *args: object, **kwargs: object) -> Timing:
    """Call the library's `_bench`, and undo its launches."""
    if "config" not in kwargs:  # it has a signature of its own, so the config and the arguments cannot be told
        return librarys(tuner, *args, **kwargs)
    config = cast(ConfigLike, kwargs.pop("config"))
    return library_trials.bench(tuner, librarys, _warnings, args, config, kwargs)
