"""A kernel that faults the GPU ends all work of its process there. So name its config, and warn the next process."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence

from tritoncompat._autotune.memory.snapshots import is_capturing
from tritoncompat._prune.policy import Candidate
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._triton import cache
from tritoncompat._triton.launches import config_label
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
def watching(candidate: Candidate, selector: ConfigSelector) -> Iterator[None]:
    """Blame a fault in the block on this config. The GPU must have been waited for since any other launch."""
    try:
        yield
        if selector.target is not None:
            wait_for_gpu()
    except RuntimeError as error:
        fault = _FAULT.search(str(error))
        if fault is not None and not hasattr(error, "faulting_config"):
            vars(error)["faulting_config"] = candidate.config
            text = f"{selector.name} faulted the GPU with the config {config_label(candidate.config)}."
            if candidate.result.key:
                cache.put(_key(candidate), fault[0])
                text += " The next process leaves that config out."
            error.args = (f"{error}\n{text}", *error.args[1:])
        raise


def has_faulted(candidate: Candidate) -> bool:
    return bool(candidate.result.key) and cache.get(_key(candidate), memory=False) is not None


def without_known(candidates: Sequence[Candidate], selector: ConfigSelector) -> list[Candidate]:
    """Leave out configs that have faulted before. If all have, the arguments were more likely to blame."""
    known = [candidate for candidate in candidates if candidate.result.status == "compiled" and has_faulted(candidate)]
    if all(candidate in known or candidate.result.status == "duplicate" for candidate in candidates):
        return list(candidates)
    for candidate in known:
        selector.warnings.warn(
            f"{selector.name}: left out {config_label(candidate.config)}, which faulted the GPU in an earlier process. "
            f"To try it again, remove {cache.path_of(_key(candidate))}.",
            once=("faulted", config_label(candidate.config)),
        )
    return [candidate for candidate in candidates if candidate not in known]


def _key(candidate: Candidate) -> str:
    return cache.key("faulted", candidate.result.key)
