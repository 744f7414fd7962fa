"""Find out how a config's `pre_hook` resizes host descriptors, which is all of it that the compiler can see.

The hook runs in a worker, on tensors without data. So whatever else it zeroes, allocates or remembers harms nothing.
"""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

from tritoncompat._model.launches import LaunchArgs
from tritoncompat._model.protocols import Arguments, ConfigLike
from tritoncompat._process import pool
from tritoncompat._process.forked import in_worker
from tritoncompat.errors import UnsupportedError, summary


def after_hooks(
    call: LaunchArgs, configs: Sequence[ConfigLike], parameters: Sequence[str]
) -> list[LaunchArgs | UnsupportedError]:
    """For each config, the call as its hook would leave it, or why that is unknown."""
    results: list[LaunchArgs | UnsupportedError] = [call] * len(configs)
    hooked = [index for index, config in enumerate(configs) if config.pre_hook is not None]
    if not hooked or not _descriptors(call):
        return results
    rehearsals = [functools.partial(_rehearse, _mapped(call, _without_data), configs[i], parameters) for i in hooked]
    with contextlib.closing(pool.run(rehearsals, 1, thread_safe=lambda: False)) as outcomes:
        for outcome in filter(None, outcomes):
            index = hooked[outcome.index]
            if isinstance(outcome.value, list):
                results[index] = changed = _mapped(call, _own_descriptor)
                for descriptor, fields in zip(_descriptors(changed), outcome.value, strict=True):
                    vars(descriptor).update(fields)
            else:
                results[index] = UnsupportedError(f"its pre_hook cannot be tried: {outcome.value or outcome.problem}")
    return results


def _rehearse(call: LaunchArgs, config: ConfigLike, parameters: Sequence[str]) -> list[Arguments] | str:
    """The fields of each descriptor after the hook, or what went wrong."""
    if not in_worker():
        return "that needs a worker process"
    assert config.pre_hook is not None
    try:
        config.pre_hook(call.adding(config.all_kwargs()).named(parameters))
    except Exception as error:
        return summary(error)
    return [{name: value for name, value in vars(each).items() if name != "base"} for each in _descriptors(call)]


def _is_descriptor(value: object) -> bool:
    return hasattr(value, "block_shape") and hasattr(value, "base")


def _mapped(call: LaunchArgs, change: Callable[[Any], Any]) -> LaunchArgs:
    """The call with `change` applied to each argument, and to each item of a tuple."""

    def apply(value: Any) -> Any:
        if not isinstance(value, tuple):
            return change(value)
        items = [apply(item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)

    return LaunchArgs(apply(call.args), {name: apply(value) for name, value in call.kwargs.items()})


def _descriptors(call: LaunchArgs) -> list[Any]:
    found = []

    def note(value: Any) -> Any:
        if _is_descriptor(value):
            found.append(value)
        return value

    _mapped(call, note)
    return found


def _own_descriptor(value: Any) -> Any:
    if not _is_descriptor(value):
        return value
    own = copy.copy(value)
    vars(own).update({name: list(item) for name, item in vars(value).items() if isinstance(item, list)})
    return own


def _without_data(value: Any) -> Any:
    """A tensor's twin on the meta device. Memory that is shared or mapped would otherwise be the parent's too."""
    if _is_descriptor(value):
        own = _own_descriptor(value)
        vars(own)["base"] = _without_data(value.base)
        return own
    if hasattr(value, "new_empty_strided"):
        return value.new_empty_strided(value.shape, value.stride(), device="meta")
    return value
