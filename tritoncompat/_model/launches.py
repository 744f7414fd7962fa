"""A launch as data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tritoncompat._model.protocols import Arguments, ConfigLike, Kernel
from tritoncompat._model.targets import Target


@dataclass(frozen=True)
class LaunchArgs:
    """What stands in the round brackets of `kernel[grid](...)`."""

    args: tuple[Any, ...]
    kwargs: Arguments

    @staticmethod
    def checked(args: Sequence[object], kwargs: Mapping[str, object] | None) -> LaunchArgs:
        """Take the arguments that a user has spelt out, or raise if that was not as a tuple and a dict."""
        if not isinstance(args, tuple | list):
            raise TypeError(
                f"args must be a tuple of the launch's arguments, not {type(args).__name__}. For one: (x,)."
            )
        if not isinstance(kwargs, Mapping | None):
            raise TypeError(f"kwargs must be a dict, not {type(kwargs).__name__}. For a Config, pass its all_kwargs().")
        return LaunchArgs(tuple(args), dict(kwargs or {}))

    @staticmethod
    def of_run(args: Sequence[object], kwargs: Mapping[str, object]) -> LaunchArgs:
        """Take the arguments of Triton's `run`, without the two keywords that it adds."""
        own = {name: value for name, value in kwargs.items() if name not in ("grid", "warmup")}
        return LaunchArgs(tuple(args), own)

    def adding(self, options: Mapping[str, object]) -> LaunchArgs:
        return LaunchArgs(self.args, {**self.kwargs, **options})

    def named(self, parameters: Sequence[str]) -> Arguments:
        return {**dict(zip(parameters, self.args, strict=False)), **self.kwargs}


@dataclass(frozen=True)
class LaunchSpec:
    """One launch on one GPU, with the configs that could complete it. A plain launch has a single config.

    `kernel` is what lies under the tuner, if there is one. The interpreter has no `target`. `refused` are the configs
    that the user's pruner has taken out, which must never be launched.
    """

    kernel: Kernel
    arguments: LaunchArgs
    configs: Sequence[ConfigLike]
    target: Target | None
    refused: Sequence[ConfigLike] = ()

    @property
    def named_arguments(self) -> Arguments:
        return self.arguments.named(self.kernel.arg_names)


def is_host_descriptor(value: object) -> bool:
    """Say whether an argument is a tensor descriptor that was made on the host, Triton's or Gluon's."""
    return hasattr(value, "block_shape") and hasattr(value, "base")


def leaves(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each argument with its name, and in place of a tuple its items, in the order of the launch."""
    for name, value in arguments.items():
        if isinstance(value, tuple | list):
            yield from leaves({f"{name}[{index}]": item for index, item in enumerate(value)})
        else:
            yield name, value
