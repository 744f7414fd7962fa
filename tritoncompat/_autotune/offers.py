"""Read from a tuner what it offers for one launch: its key, and the configs that its pruners leave.

This reads any `Autotuner`, whether it is ours or not.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from contextvars import ContextVar

from tritoncompat._autotune.winners.cache import AutotuneCache
from tritoncompat._base.messages import Warnings
from tritoncompat._base.settings import options_of
from tritoncompat._prune import specs
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._triton.compile import keys
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec
from tritoncompat._triton.protocols import Arguments, ConfigLike, Pruner, TunerLike
from tritoncompat._triton.targets import Target
from tritoncompat._triton.tuner import stock, timing
from tritoncompat._triton.tuner.stock import Autotuner, Key

_TUNES_BEFORE_WARNING = 3
_WRAPPED_PRUNER = "tritoncompat_users_pruner"

pruned_by_library: ContextVar[object] = ContextVar("tritoncompat_pruned_by_library", default=None)
"""The tuner whose library's `prune_configs` is running. Its `super()` call must arrive at Triton's method."""


# The configs


def selector_for(
    tuner: TunerLike, args: Sequence[object], kwargs: Arguments, target: Target | None, warnings: Warnings | None = None
) -> ConfigSelector:
    """Begin a tune: return the selector for a call of the tuner's `run`, whose `nargs` must be set."""
    return ConfigSelector(launch_spec(tuner, args, kwargs, target), options_of(tuner), warnings)


def launch_spec(tuner: TunerLike, args: Sequence[object], kwargs: Arguments, target: Target | None) -> LaunchSpec:
    """Describe a call of the tuner's `run`, whose `nargs` must be set. As in Triton, a single config is not pruned."""
    # Our tuner's properties would give these two as torch.compile is to see them.
    configs = vars(tuner)["configs"]
    pruner = users_pruner(vars(tuner)["early_config_prune"])
    prune: specs.Prune | None = None
    if len(configs) > 1 and _has_own_pruning(tuner):
        prune = functools.partial(_prune_by_library, tuner, kwargs)
    elif len(configs) > 1 and pruner:
        prune = functools.partial(_prune_by_user, pruner, tuner.nargs or {}, kwargs)
    return specs.with_configs(tuner.fn, LaunchArgs.of_run(args, kwargs), configs, target, prune)


def best_by_model(tuner: TunerLike, selector: ConfigSelector, kwargs: Arguments) -> list[ConfigLike]:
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


def mark_as_wrapper(wrapper: Pruner, users: Pruner | None) -> None:
    """Note that a pruner of ours has taken the place of the user's, so that `users_pruner` finds that again."""
    # `functools.wraps` copies a function's attributes, so the mark names the function that it belongs to.
    vars(wrapper)[_WRAPPED_PRUNER] = (wrapper, users)


def users_pruner(pruner: Pruner | None) -> Pruner | None:
    """Return the user's own `early_config_prune`, given the one that the tuner holds now."""
    mark: tuple[Pruner, Pruner | None] | None = getattr(pruner, "__dict__", {}).get(_WRAPPED_PRUNER)
    if mark is None:
        return pruner
    wrapper, users = mark
    return users if wrapper is pruner else pruner


def _has_own_pruning(tuner: TunerLike) -> bool:
    """Say whether a library has overridden `prune_configs` in a subclass, or has assigned it to Triton's class."""
    owners = [kind for kind in type(tuner).__mro__ if "prune_configs" in vars(kind)]
    foreign = [kind for kind in owners if not kind.__module__.startswith("tritoncompat.")]
    return foreign != [Autotuner] or not stock.is_tritons(Autotuner.prune_configs)


def _prune_by_user(
    pruner: Pruner, named: Arguments, kwargs: Arguments, configs: Sequence[ConfigLike]
) -> Iterable[ConfigLike]:
    return pruner(configs, named, **kwargs)


def _prune_by_library(tuner: TunerLike, kwargs: Arguments, _: Sequence[ConfigLike]) -> Iterable[ConfigLike]:
    token = pruned_by_library.set(tuner)
    try:
        return list(tuner.prune_configs(kwargs))
    finally:
        pruned_by_library.reset(token)


# The key


def key_of(tuner: TunerLike, args: Sequence[object], kwargs: Arguments) -> Key:
    return stock.KeyLayout(stock.key_names(tuner), tuner.arg_names, options_of(tuner).bucket).key_of(args, kwargs)


def autotune_cache(tuner: TunerLike, launch: LaunchSpec) -> AutotuneCache:
    """Return the saved winners that could serve this launch's key."""
    on_disk = getattr(tuner, "cache_results", False)  # older releases have no such attribute
    return AutotuneCache(launch, _key_by_name(tuner, launch), options_of(tuner), on_disk=on_disk)


def warn_of_needless_tunes(tuner: TunerLike, selector: ConfigSelector, tuned: Iterable[Key]) -> None:
    """Warn once if this launch's key is one of several that differ only in a number which the kernel never reads."""
    key = _key_by_name(tuner, selector.launch)
    earlier = [dict(zip(key, each, strict=False)) for each in tuned if isinstance(each, tuple)]
    if len(earlier) < _TUNES_BEFORE_WARNING - 1 or selector.binder is None:
        return
    unread = keys.unread_parameters(selector.launch.kernel) - set(selector.options.bucket)
    read = [name for name, value in key.items() if name not in unread and not hasattr(value, "data_ptr")]
    alike = [other for other in earlier if all(other.get(name) == key[name] for name in read)]
    for name, value in key.items():
        if name not in unread or type(value) is not int:
            continue
        values_seen = {value, *(other.get(name) for other in alike)}
        if len(values_seen) >= _TUNES_BEFORE_WARNING:
            selector.warnings.warn(
                f"{selector.name} is tuned again for each value of {name}, which is in its key and which its code "
                f"never reads. Take it out of the key, or round it with tc.autotune(..., bucket=[{name!r}]).",
                once="needless tunes",
                is_advice=True,
            )


def _key_by_name(tuner: TunerLike, launch: LaunchSpec) -> Arguments:
    """Return the values of the key's arguments, without the dtypes that follow them in the key."""
    names = [name for name in stock.key_names(tuner) if name in launch.named_arguments]
    return dict(zip(names, key_of(tuner, launch.arguments.args, launch.arguments.kwargs), strict=False))
