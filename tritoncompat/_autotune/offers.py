"""Which configs a tuner offers for a launch. This reads any `Autotuner`, whether it is ours or not."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Any

from tritoncompat._autotune import traced
from tritoncompat._autotune.winners.cache import AutotuneCache
from tritoncompat._base.settings import options_of
from tritoncompat._prune import specs
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec
from tritoncompat._triton.protocols import Arguments, ConfigLike
from tritoncompat._triton.targets import Target
from tritoncompat._triton.tuner import stock, timing
from tritoncompat._triton.tuner.stock import Autotuner, Key

pruned_by_library: ContextVar[object] = ContextVar("tritoncompat_pruned_by_library", default=None)
"""The tuner whose library's `prune_configs` is running. Its `super()` call must arrive at Triton's method."""


def key_of(tuner: Any, args: Sequence[Any], kwargs: Arguments) -> Key:
    return stock.key_of(stock.key_names(tuner), tuner.arg_names, args, kwargs, options_of(tuner).bucket)


def launch_spec(tuner: Any, args: Sequence[Any], kwargs: Arguments, target: Target | None) -> LaunchSpec:
    """Describe a call of the tuner's `run`, whose `nargs` must be set. As in Triton, a single config is not pruned."""
    configs, pruner = vars(tuner)["configs"], traced.users_own(vars(tuner)["early_config_prune"])
    prune: specs.Prune | None = None
    if len(configs) > 1 and _has_own_pruning(tuner):
        prune = functools.partial(_pruned_by_library, tuner, kwargs)
    elif len(configs) > 1 and pruner:
        prune = lambda given: pruner(given, tuner.nargs, **kwargs)  # noqa: E731
    return specs.with_configs(tuner.fn, LaunchArgs.of_run(args, kwargs), configs, target, prune)


def best_by_model(tuner: Any, selector: ConfigSelector, kwargs: Arguments) -> list[ConfigLike]:
    """Return the configs on offer or, if the user has a `perf_model`, the best of those that fit."""
    if not tuner.perf_model or _has_own_pruning(tuner):
        return list(selector.launch.configs)
    fitting = [candidate.config for candidate in selector.measured(selector.launch.configs)]
    view = timing.view_of(tuner)
    view.early_config_prune = lambda *args, **kwargs: fitting
    best = list(Autotuner.prune_configs(view, kwargs))
    if not best:
        raise stock.NoConfigsError(f"top_k is {tuner.configs_top_k!r}, which leaves no configs. Raise it.")
    return best


def key_by_name(tuner: Any, launch: LaunchSpec) -> Arguments:
    """Return the values of the key's arguments."""
    names = [name for name in stock.key_names(tuner) if name in launch.named_arguments]
    return dict(zip(names, key_of(tuner, launch.arguments.args, launch.arguments.kwargs), strict=False))


def autotune_cache(tuner: Any, launch: LaunchSpec) -> AutotuneCache:
    on_disk = getattr(tuner, "cache_results", False)
    return AutotuneCache(launch, key_by_name(tuner, launch), options_of(tuner), on_disk=on_disk)


def _has_own_pruning(tuner: Any) -> bool:
    """A library may override `prune_configs` in a subclass, or assign it to Triton's class at any time."""
    owners = [kind for kind in type(tuner).__mro__ if "prune_configs" in vars(kind)]
    foreign = [kind for kind in owners if not kind.__module__.startswith("tritoncompat.")]
    return foreign != [Autotuner] or not stock.is_tritons(Autotuner.prune_configs)


def _pruned_by_library(tuner: Any, kwargs: Arguments, _: Sequence[ConfigLike]) -> Iterable[ConfigLike]:
    token = pruned_by_library.set(tuner)
    try:
        return list(tuner.prune_configs(kwargs))
    finally:
        pruned_by_library.reset(token)
