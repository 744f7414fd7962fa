"""Describe a live launch as a `LaunchSpec`: its target, and its configs after pruning and adapting."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tritoncompat._shim.host.configs import Adapter
from tritoncompat._shim.targets import resolve
from tritoncompat._triton import kernels
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec
from tritoncompat._triton.protocols import ConfigLike, Kernel
from tritoncompat._triton.targets import Target
from tritoncompat._triton.tuner import stock

Prune = Callable[[Sequence[ConfigLike]], Iterable[ConfigLike] | None]


def live_target(kernel: Kernel) -> Target | None:
    """Return the target of a launch from this thread, or None in the interpreter."""
    return None if kernels.is_interpreted(kernel) else resolve(None)


def adapter(kernel: Kernel, arguments: LaunchArgs, target: Target | None) -> Adapter:
    """Return the adapter for a launch's configs. It fills in stages unless the launch or an inner tuner does."""
    sets_stages = "num_stages" not in arguments.kwargs and not kernels.has_tuner(kernel)
    return Adapter(kernel.arg_names, target, sets_stages=sets_stages)


def with_configs(
    kernel: Kernel,
    arguments: LaunchArgs,
    configs: Sequence[ConfigLike],
    target: Target | None,
    prune: Prune | None = None,
) -> LaunchSpec:
    """Describe a launch that offers these configs: those that the user's pruner leaves, adapted to the target."""
    adapt = adapter(kernel, arguments, target)
    refused: list[ConfigLike] = []
    if prune is not None:
        # A pruner may do sums with `num_stages`, so it must not see None there.
        staged = [adapt.with_default_stages(config) for config in configs]
        given = list(staged)
        # A pruner may edit the tuner's own list, so it gets that one where it can.
        is_unchanged = all(config is original for config, original in zip(staged, configs, strict=True))
        configs = list(prune(configs if is_unchanged else staged) or ())
        if not configs:
            raise stock.NoConfigsError(
                f"The early_config_prune of {kernels.name_of(kernel)} returned no configs. "
                "It should return at least one config."
            )
        kept = set(map(id, configs))
        refused = [config for config in given if id(config) not in kept]
    return LaunchSpec(kernel, arguments, [adapt(config) for config in configs], target, refused)


def plain(kernel: Kernel, arguments: LaunchArgs, target: Target) -> LaunchSpec:
    """Describe a launch with no tuner, as one config that holds its stages and arguments that hold the rest."""
    kwargs = dict(arguments.kwargs)
    config = stock.config_of_stages(kwargs.pop("num_stages", None))
    rest = LaunchArgs(arguments.args, kwargs)
    return LaunchSpec(kernel, rest, [adapter(kernel, rest, target).with_default_stages(config)], target)
