"""The arguments of one launch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tritoncompat._model.protocols import Arguments


@dataclass(frozen=True)
class LaunchArgs:
    """What stands in the round brackets of `kernel[grid](...)`."""

    args: tuple[Any, ...]
    kwargs: Arguments

    @staticmethod
    def checked(args: Sequence[object], kwargs: Mapping[str, object] | None) -> LaunchArgs:
        """The call that a user spelt out, or an error if that was not as a tuple and a dict."""
        if not isinstance(args, tuple | list):
            raise TypeError(
                f"args must be a tuple of the launch's arguments, not {type(args).__name__}. For one: (x,)."
            )
        if not isinstance(kwargs, Mapping | None):
            raise TypeError(f"kwargs must be a dict, not {type(kwargs).__name__}. For a Config, pass its all_kwargs().")
        return LaunchArgs(tuple(args), dict(kwargs or {}))

    @staticmethod
    def of_run(args: Sequence[object], kwargs: Mapping[str, object]) -> LaunchArgs:
        """The call behind Triton's `run`, to which it adds two keywords of its own."""
        return LaunchArgs(
            tuple(args), {name: value for name, value in kwargs.items() if name not in ("grid", "warmup")}
        )

    def adding(self, options: Mapping[str, object]) -> LaunchArgs:
        return LaunchArgs(self.args, {**self.kwargs, **options})

    def named(self, parameters: Sequence[str]) -> Arguments:
        return {**dict(zip(parameters, self.args, strict=False)), **self.kwargs}
