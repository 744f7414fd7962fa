"""A kernel that faults the GPU ends all work of its process there. So name its config, and warn the next process."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence

from tritoncompat._model.configs import label
from tritoncompat._probes import cache
from tritoncompat._select.candidates import Candidate
from tritoncompat._select.selector import ConfigSelector
from tritoncompat._torch.snapshots import is_capturing
from tritoncompat._triton.tuner import timing

_FAULT = re.compile(
    r"illegal (memory access|instruction|address)|misaligned address|launch failure|invalid (program counter|address)"
    r"|hardware stack error|memory access fault",
    re.IGNORECASE,
)


def wait_for_gpu() -> None:
    """A fault is reported only once the kernel has run."""
    if not is_capturing():
        timing.synchronize()


@contextlib.contextmanager
def watching(trial: Candidate, sieve: ConfigSelector) -> Iterator[None]:
    """Blame a fault in the block on this config. The GPU must have been waited for since any other launch."""
    try:
        yield
        if sieve.target is not None:
            wait_for_gpu()
    except RuntimeError as error:
        fault = _FAULT.search(str(error))
        if fault is not None and not hasattr(error, "faulting_config"):
            vars(error)["faulting_config"] = trial.config
            text = f"{sieve.name} faulted the GPU with the config {label(trial.config)}."
            if trial.build.key:
                cache.put(_key(trial), fault[0])
                text += " The next process leaves that config out."
            error.args = (f"{error}\n{text}", *error.args[1:])
        raise


def has_faulted(trial: Candidate) -> bool:
    return bool(trial.build.key) and cache.get(_key(trial), memory=False) is not None


def without_known(trials: Sequence[Candidate], sieve: ConfigSelector) -> list[Candidate]:
    """Leave out configs that have faulted before. If all have, the arguments were more likely to blame."""
    known = [trial for trial in trials if trial.build.status == "compiled" and has_faulted(trial)]
    if all(trial in known or trial.build.status == "twin" for trial in trials):
        return list(trials)
    for trial in known:
        sieve.notices.warn(
            f"{sieve.name}: left out {label(trial.config)}, which faulted the GPU in an earlier process. "
            f"To try it again, remove {cache.path_of(_key(trial))}.",
            once=("faulted", label(trial.config)),
        )
    return [trial for trial in trials if trial not in known]


def _key(trial: Candidate) -> str:
    return cache.key("faulted", trial.build.key)
