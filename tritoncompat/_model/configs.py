"""Copy and describe configs."""

from __future__ import annotations

import copy
from collections.abc import Iterable

from tritoncompat._model.protocols import ConfigLike

_UNOPTIMIZED = "_tritoncompat_unoptimized"


def copy_of(config: ConfigLike) -> ConfigLike:
    """A copy with its own `kwargs`."""
    duplicate = copy.copy(config)
    # Triton's `__setstate__` forgets the fields of subclasses and forks.
    vars(duplicate).update(vars(config), kwargs=dict(config.kwargs))
    return duplicate


def with_stages(config: ConfigLike, stages: int | None) -> ConfigLike:
    changed = copy_of(config)
    changed.num_stages = stages
    if stages is not None and "num_stages" in changed.kwargs:
        changed.kwargs["num_stages"] = stages
    return changed


def without_optimization(config: ConfigLike) -> ConfigLike:
    """Return a copy that is compiled with the assembler's or LLVM's optimisation off."""
    changed = copy_of(config)
    vars(changed)[_UNOPTIMIZED] = True
    return changed


def is_optimized(config: ConfigLike) -> bool:
    return _UNOPTIMIZED not in vars(config)


def is_same(first: ConfigLike, second: ConfigLike) -> bool:
    """Whether they launch alike. Before 3.4, Triton compares configs by identity."""
    has_same_options = first.all_kwargs() == second.all_kwargs() and is_optimized(first) == is_optimized(second)
    return has_same_options and first.pre_hook == second.pre_hook


def is_one_of(config: ConfigLike, others: Iterable[ConfigLike]) -> bool:
    """Say whether this very object is among the others. From 3.4, `in` would also find an equal config."""
    return any(config is other for other in others)


def label(config: ConfigLike) -> str:
    """A config in few words."""
    always = ("num_warps", "num_stages")
    options = " ".join(
        f"{name}={value}"
        for name, value in config.all_kwargs().items()
        if name in config.kwargs or name in always or value not in (0, 1)
    )
    return options if is_optimized(config) else f"{options} (optimisation off)"
