"""What this library needs of Triton's, torch's and the user's objects, none of which can be named without an import."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

Arguments = dict[str, Any]
"""A launch's arguments, by name."""

Timing = Any
"""What a timer returns: from Triton's own, the median and two more quantiles in milliseconds."""


class Kernel(Protocol):
    """A jitted function, or a decorator around one."""

    @property
    def arg_names(self) -> Sequence[str]: ...

    def run(self, *args: Any, **kwargs: Any) -> Any: ...


class ConfigLike(Protocol):
    """A `triton.Config`."""

    kwargs: Arguments
    num_warps: int
    num_stages: int | None
    pre_hook: Callable[[Arguments], object] | None

    def all_kwargs(self) -> Arguments: ...


class TensorLike(Protocol):
    """A tensor or a `TensorSpec`."""

    @property
    def dtype(self) -> object: ...

    @property
    def shape(self) -> Sequence[int]: ...

    def stride(self) -> Any: ...

    def element_size(self) -> int: ...

    def data_ptr(self) -> int: ...


class Timer(Protocol):
    """A `do_bench`."""

    def __call__(self, call: Callable[[], object], /, quantiles: Sequence[float]) -> Timing: ...


Pruner = Callable[..., Iterable[ConfigLike]]
"""An `early_config_prune`: it takes the configs, the positional arguments by name, and the launch's keywords."""

Hook = Callable[..., object]
"""A tuner's `pre_hook` or `post_hook`."""
