"""Under `install`: undo the launches with which Inductor times the configs of a user's kernel.

Inductor copies the outputs of its own kernels. Of a user's it copies only those in `restore_value`, which Dynamo loses
wherever it rebuilds a tuner.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tritoncompat._autotune.memory import footprint
from tritoncompat._autotune.memory.backup import Backup, BackupError, untimed_warning
from tritoncompat._base import patching
from tritoncompat._base.inventory import torch_names
from tritoncompat._base.messages import Warnings
from tritoncompat._triton.compile import accesses, disk_cache

if TYPE_CHECKING:
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

_BEFORE_EACH_LAUNCH = "reset_to_zero_args"  # the method that Inductor calls before each launch that it times

_warnings = Warnings()


def protect(undo: ExitStack) -> None:
    """Patch Inductor, which must have been imported, or warn that this torch lacks a name for that."""
    if notice := torch_names.INDUCTOR_TUNES.notice():
        _warnings.warn(notice, once=notice)
    else:
        patching.wrap_method(undo, *torch_names.TIME_CONFIGS.locate(), _time_configs)


def _time_configs(
    original: Callable[..., object], tuner: CachingAutotuner, /, *args: object, **kwargs: object
) -> object:
    """Return Inductor's time for each launcher, and leave memory as it was."""
    if not tuner.custom_kernel:
        return original(tuner, *args, **kwargs)
    name = tuner.fn.__name__
    arguments = {**{f"argument {number}": value for number, value in enumerate(args)}, **kwargs}
    keys = [result.kernel.hash for result in getattr(tuner, "compile_results", ())]
    texts = {disk_cache.earliest_ir(name, key) for key in keys} or {None}  # with no IR, all counts as written
    reset = getattr(tuner, _BEFORE_EACH_LAUNCH, lambda *args, **kwargs: None)
    with Backup(compares=False) as backup:

        def rewind_and_reset(*args: object, **kwargs: object) -> None:
            backup.rewind()
            reset(*args, **kwargs)

        try:
            for found in {accesses.of_ir(text) for text in texts}:
                backup.cover(footprint.of_launch(arguments, (), found), is_uniform=False)
        except BackupError as error:
            _warnings.warn(untimed_warning(name, error), once=name)
            # With no room for a copy, nothing may be launched. These times make the first config win.
            return {launcher: 0.0 if launcher is tuner.launchers[0] else math.inf for launcher in tuner.launchers}
        vars(tuner)[_BEFORE_EACH_LAUNCH] = rewind_and_reset
        try:
            with backup.undone():
                timings = original(tuner, *args, **kwargs)
        finally:
            del vars(tuner)[_BEFORE_EACH_LAUNCH]
    reset(*args, **kwargs)  # which Inductor did last, and was undone too
    return timings
