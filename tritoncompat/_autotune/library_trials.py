"""Protect memory where a library's subclass tunes by itself, with its own `run` or its own `_bench`."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from tritoncompat._autotune import runs
from tritoncompat._autotune.benchmarker import Benchmarker
from tritoncompat._autotune.memory.backup import BackupError, untimed_warning
from tritoncompat._base.messages import Warnings
from tritoncompat._base.settings import TuningOptions
from tritoncompat._prune import specs
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec
from tritoncompat._triton.protocols import Arguments, ConfigLike, Timing
from tritoncompat._triton.tuner import timing
from tritoncompat._triton.tuner.stock import Autotuner

_protected: ContextVar[object] = ContextVar("tritoncompat_protected_tuner", default=None)


def bench(
    tuner: Any, method: Callable[..., Timing], warnings: Warnings, /, *args: Any, config: ConfigLike, **kwargs: Any
) -> Timing:
    """Time one config with a `_bench` that is not ours, and undo its launches."""
    if _protected.get() is tuner:  # by the library's method, which has called this one
        return _call(tuner, method, args, config, kwargs)
    launch = LaunchSpec(tuner.fn, LaunchArgs.of_run(args, kwargs), [config], specs.live_target(tuner.fn))
    selector = ConfigSelector(launch, TuningOptions(verify=False), warnings)
    benchmarker = Benchmarker(tuner, args, kwargs, selector)
    candidates = selector.assess([config], "cache")
    token = _protected.set(tuner)
    try:
        with benchmarker.trials():
            benchmarker.protect(candidates, are_all=False)
            with benchmarker.backup.undone(), timing.before_each_launch(tuner, benchmarker.backup.rewind):
                return _call(tuner, method, args, config, kwargs)
    except BackupError as error:
        warnings.warn(untimed_warning(selector.name, error), once="unprotected")
        return [sys.float_info.max if selector.launches(config) else math.inf] * 3
    finally:
        _protected.reset(token)


def _call(tuner: Any, method: Callable[..., Timing], args: Any, config: ConfigLike, kwargs: Arguments) -> Timing:
    if method is not Autotuner._bench:
        return method(tuner, *args, config=config, **kwargs)
    with runs.inside(tuner, tuner.nargs):
        return method(tuner, *args, config=config, **kwargs)
