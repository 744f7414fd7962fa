"""Whether a known winner may be launched without a call to `Autotuner.run`, which libraries and forks replace."""

from __future__ import annotations

import functools

from tritoncompat._triton.tuner import stock
from tritoncompat._triton.tuner.stock import Autotuner

_STEPS_OF_A_TUNE = frozenset({"run", "prune_configs", "_bench", "check_disk_cache"})


@functools.lru_cache(maxsize=8)
def only_launches(run: object) -> bool:
    """Say whether all that this `run` does with a known winner is to launch it. A fork's has steps of its own."""
    code = getattr(run, "__code__", None)
    if code is None or not stock.is_tritons(run):
        return False
    return {name for name in code.co_names if callable(vars(Autotuner).get(name))} <= _STEPS_OF_A_TUNE
