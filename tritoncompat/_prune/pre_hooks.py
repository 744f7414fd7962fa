"""Find out how a config's `pre_hook` resizes host descriptors, which is all of the hook that the compiler can see.

The hook runs in a worker, on tensors without data. So whatever else it zeroes, allocates or remembers harms nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tritoncompat._base.messages import summary
from tritoncompat._base.processes.forked import in_worker
from tritoncompat._base.processes.pool import WorkerPool
from tritoncompat._triton.arguments import is_host_descriptor, leaves, map_leaves, map_tensors, with_base
from tritoncompat._triton.launches import LaunchArgs
from tritoncompat._triton.protocols import Arguments, ConfigLike, HostDescriptor, TensorLike
from tritoncompat.errors import UnsupportedError


def after_hooks(
    arguments: LaunchArgs, configs: Sequence[ConfigLike], parameters: Sequence[str]
) -> list[LaunchArgs | UnsupportedError]:
    """Return for each config the arguments as its hook would leave them, or why that is unknown."""
    results: list[LaunchArgs | UnsupportedError] = [arguments] * len(configs)
    hooked = [index for index, config in enumerate(configs) if config.pre_hook is not None]
    if not hooked or not _descriptors(arguments):
        return results
    jobs = [functools.partial(_try_hook, _without_data(arguments), configs[index], parameters) for index in hooked]
    with WorkerPool(jobs, is_thread_safe=lambda index: False) as pool:
        for number, index in enumerate(hooked):
            outcome = pool.run(number)
            if isinstance(outcome.value, list):
                results[index] = _with_fields(arguments, outcome.value)
            else:
                results[index] = UnsupportedError(f"its pre_hook cannot be tried: {outcome.value or outcome.problem}")
    return results


def _try_hook(arguments: LaunchArgs, config: ConfigLike, parameters: Sequence[str]) -> list[Arguments] | str:
    """In a worker: return the fields of each descriptor after the hook, or what went wrong."""
    if not in_worker():
        return "that needs a worker process"
    assert config.pre_hook is not None
    try:
        config.pre_hook(arguments.adding(config.all_kwargs()).named(parameters))
    except Exception as error:
        return summary(error)
    return [{name: value for name, value in vars(each).items() if name != "base"} for each in _descriptors(arguments)]


def _descriptors(arguments: LaunchArgs) -> list[HostDescriptor]:
    everything = {"args": arguments.args, "kwargs": list(arguments.kwargs.values())}
    return [value for _, value in leaves(everything) if is_host_descriptor(value)]


def _with_fields(arguments: LaunchArgs, fields: Sequence[Arguments]) -> LaunchArgs:
    """Return the arguments with a copy of each descriptor, which has these fields."""

    def copy_descriptor(leaf: object) -> object:
        return with_base(leaf, leaf.base) if is_host_descriptor(leaf) else leaf

    changed = arguments.map(lambda value: map_leaves(value, copy_descriptor))
    for descriptor, own_fields in zip(_descriptors(changed), fields, strict=True):
        vars(descriptor).update(own_fields)
    return changed


def _without_data(arguments: LaunchArgs) -> LaunchArgs:
    """Return the arguments with their tensors on the meta device. A fork's shared or mapped memory is its parent's."""

    def on_meta_device(tensor: TensorLike) -> object:
        if hasattr(tensor, "new_empty_strided"):
            return tensor.new_empty_strided(tensor.shape, tensor.stride(), device="meta")
        return tensor

    return arguments.map(lambda value: map_tensors(value, on_meta_device))
