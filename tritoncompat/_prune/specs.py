"""Make the `LaunchSpec` of a live launch.

Find out how a config's `pre_hook` resizes host descriptors, which is all of it that the compiler can see.

The hook runs in a worker, on tensors without data. So whatever else it zeroes, allocates or remembers harms nothing.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tritoncompat._base.messages import summary
from tritoncompat._base.processes.forked import in_worker
from tritoncompat._base.processes.pool import WorkerPool
from tritoncompat._shim.host.configs import Adapter
from tritoncompat._shim.targets import resolve
from tritoncompat._triton import kernels
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec, is_host_descriptor
from tritoncompat._triton.protocols import Arguments, ConfigLike, Kernel
from tritoncompat._triton.targets import Target
from tritoncompat._triton.tuner import stock
from tritoncompat.errors import UnsupportedError

Prune = Callable[[Sequence[ConfigLike]], Iterable[ConfigLike] | None]


def live_target(kernel: Kernel) -> Target | None:
    """Return the target of a launch from this thread, or None in the interpreter."""
    return None if kernels.is_interpreted(kernel) else resolve(None)


def adapter(kernel: Kernel, arguments: LaunchArgs, target: Target | None) -> Adapter:
    sets_stages = "num_stages" not in arguments.kwargs and not kernels.has_tuner(kernel)
    return Adapter(kernel.arg_names, target, sets_stages=sets_stages)


def with_configs(
    kernel: Kernel,
    arguments: LaunchArgs,
    configs: Sequence[ConfigLike],
    target: Target | None,
    prune: Prune | None = None,
) -> LaunchSpec:
    """Describe a launch that offers these configs: those that the user's pruner leaves, made ready for the target."""
    adapt = adapter(kernel, arguments, target)
    refused: list[ConfigLike] = []
    if prune is not None:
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


def after_hooks(
    arguments: LaunchArgs, configs: Sequence[ConfigLike], parameters: Sequence[str]
) -> list[LaunchArgs | UnsupportedError]:
    """Return for each config the arguments as its hook would leave them, or why that is unknown."""
    results: list[LaunchArgs | UnsupportedError] = [arguments] * len(configs)
    hooked = [index for index, config in enumerate(configs) if config.pre_hook is not None]
    if not hooked or not _descriptors(arguments):
        return results
    jobs = [
        functools.partial(_try_hook, _mapped(arguments, _without_data), configs[index], parameters) for index in hooked
    ]
    with WorkerPool(jobs, is_thread_safe=lambda index: False) as pool:
        for number, index in enumerate(hooked):
            outcome = pool.run(number)
            if isinstance(outcome.value, list):
                results[index] = changed = _mapped(arguments, _own_descriptor)
                for descriptor, fields in zip(_descriptors(changed), outcome.value, strict=True):
                    vars(descriptor).update(fields)
            else:
                results[index] = UnsupportedError(f"its pre_hook cannot be tried: {outcome.value or outcome.problem}")
    return results


def _try_hook(arguments: LaunchArgs, config: ConfigLike, parameters: Sequence[str]) -> list[Arguments] | str:
    """The fields of each descriptor after the hook, or what went wrong."""
    if not in_worker():
        return "that needs a worker process"
    assert config.pre_hook is not None
    try:
        config.pre_hook(arguments.adding(config.all_kwargs()).named(parameters))
    except Exception as error:
        return summary(error)
    return [{name: value for name, value in vars(each).items() if name != "base"} for each in _descriptors(arguments)]


def _mapped(arguments: LaunchArgs, change: Callable[[Any], Any]) -> LaunchArgs:
    """Return the arguments with `change` applied to each, and to each item of a tuple."""

    def apply(value: Any) -> Any:
        if not isinstance(value, tuple):
            return change(value)
        items = [apply(item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)

    return LaunchArgs(apply(arguments.args), {name: apply(value) for name, value in arguments.kwargs.items()})


def _descriptors(arguments: LaunchArgs) -> list[Any]:
    found = []

    def note(value: Any) -> Any:
        if is_host_descriptor(value):
            found.append(value)
        return value

    _mapped(arguments, note)
    return found


def _own_descriptor(value: Any) -> Any:
    if not is_host_descriptor(value):
        return value
    own = copy.copy(value)
    vars(own).update({name: list(item) for name, item in vars(value).items() if isinstance(item, list)})
    return own


def _without_data(value: Any) -> Any:
    """Return a tensor's stand-in on the meta device. Shared or mapped memory would be the parent's too."""
    if is_host_descriptor(value):
        own = _own_descriptor(value)
        vars(own)["base"] = _without_data(value.base)
        return own
    if hasattr(value, "new_empty_strided"):
        return value.new_empty_strided(value.shape, value.stride(), device="meta")
    return value
