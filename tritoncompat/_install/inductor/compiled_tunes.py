"""Under `install`: undo the launches with which Inductor times the configs of a user's kernel.

Inductor copies the outputs of its own kernels. Of a user's it copies only those in `restore_value`, which Dynamo loses
wherever it rebuilds a tuner.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from tritoncompat._autotune.memory import footprint
from tritoncompat._autotune.memory.backup import Backup, BackupError, untimed_warning
from tritoncompat._base.messages import Warnings
from tritoncompat._install.inductor import hooks, kernels
from tritoncompat._triton.compile import accesses, disk_cache

_TIME_CONFIGS = f"{kernels.TUNER}.benchmark_all_configs"
_BEFORE_EACH_LAUNCH = "reset_to_zero_args"

_warnings = Warnings()


def protect(undo: ExitStack) -> None:
    """Call this once Inductor is imported."""
    if problem := hooks.missing([_TIME_CONFIGS]):
        message = f"Under torch.compile, a tuned kernel that updates a tensor needs restore_value, since {problem}."
        _warnings.warn(message, once="hooks")
    else:
        hooks.wrap(undo, _TIME_CONFIGS, _time_configs)


def _time_configs(original: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not tuner.custom_kernel:
        return original(tuner, *args, **kwargs)
    name = tuner.fn.__name__
    arguments = {**{f"argument {number}": value for number, value in enumerate(args)}, **kwargs}
    keys = [result.kernel.hash for result in getattr(tuner, "compile_results", ())]
    texts = {disk_cache.earliest_ir(name, key) for key in keys} or {None}
    reset = getattr(tuner, _BEFORE_EACH_LAUNCH, lambda *args, **kwargs: None)
    with Backup(compares=False) as backup:

        def rewind_and_reset(*args: Any, **kwargs: Any) -> None:
            backup.rewind()
            reset(*args, **kwargs)

        try:
            for found in {accesses.of_ir(text) for text in texts}:
                backup.cover(footprint.of_launch(arguments, (), found), is_uniform=False)
        except BackupError as error:
            _warnings.warn(untimed_warning(name, error), once=name)
            return {launcher: 0.0 if launcher is tuner.launchers[0] else math.inf for launcher in tuner.launchers}
        vars(tuner)[_BEFORE_EACH_LAUNCH] = rewind_and_reset
        try:
            with backup.undone():
                timings = original(tuner, *args, **kwargs)
        finally:
            del vars(tuner)[_BEFORE_EACH_LAUNCH]
    reset(*args, **kwargs)  # which Inductor did last, and was undone too
    return timings
