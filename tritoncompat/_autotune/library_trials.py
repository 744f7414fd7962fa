"""Protect memory where a library's subclass tunes by itself, with its own `run` or its own `_bench`."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Sequence
from contextvars import ContextVar

from tritoncompat._autotune import runs
from tritoncompat._autotune.benchmarker import Benchmarker
from tritoncompat._autotune.memory.backup import BackupError, untimed_warning
from tritoncompat._autotune.memory.snapshots import untraced
from tritoncompat._base.messages import Warnings
from tritoncompat._base.settings import TuningOptions
from tritoncompat._prune import specs
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec
from tritoncompat._triton.protocols import Arguments, ConfigLike, Hook, Timing, TunerLike
from tritoncompat._triton.tuner import stock
from tritoncompat._triton.tuner.stock import Autotuner
from tritoncompat._triton.tuner.timing import Bench

_protected_tuner: ContextVar[object] = ContextVar("tritoncompat_protected_tuner", default=None)


@untraced
def bench(
    tuner: TunerLike, method: Bench, warnings: Warnings, args: Sequence[object], config: ConfigLike, kwargs: Arguments
) -> Timing:
    """Time one config with a `_bench` that is not ours, and undo its launches."""
    if _protected_tuner.get() is tuner:  # the library's method has called Triton's, and is protected already
        return _call(tuner, method, args, config, kwargs)
    launch = LaunchSpec(tuner.fn, LaunchArgs.of_run(args, kwargs), [config], specs.live_target(tuner.fn))
    selector = ConfigSelector(launch, TuningOptions(verify=False), warnings)
    benchmarker = Benchmarker(tuner, args, kwargs, selector)
    candidates = selector.assess([config], "cache")

    def rewind_first(hook: Hook, /, *hook_args: object, **hook_kwargs: object) -> object:
        benchmarker.backup.rewind()
        return hook(*hook_args, **hook_kwargs)

    token = _protected_tuner.set(tuner)
    try:
        with benchmarker.trials():
            benchmarker.protect(candidates, are_all=False)
            # Any `_bench` calls the tuner's `pre_hook` before each launch.
            with benchmarker.backup.undone(), stock.wrapped_pre_hook(tuner, rewind_first):
                return _call(tuner, method, args, config, kwargs)
    except BackupError as error:
        warnings.warn(untimed_warning(selector.name, error), once="unprotected")
        # With equal times, the library takes the first config that launches.
        return [sys.float_info.max if selector.launches(config) else math.inf] * 3
    finally:
        _protected_tuner.reset(token)


def _call(tuner: TunerLike, method: Bench, args: Sequence[object], config: ConfigLike, kwargs: Arguments) -> Timing:
    # Triton's method must see a config that is too big fail, so its launches must not be rescued as plain ones are.
    is_tritons = method is Autotuner._bench
    with runs.inside(tuner, tuner.nargs) if is_tritons else contextlib.nullcontext():
        return method(tuner, *args, config=config, **kwargs)
