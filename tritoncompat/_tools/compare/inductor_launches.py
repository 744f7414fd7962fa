"""Watch the launches that Inductor makes, which do not go through Triton's launch path."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Hashable, Sequence
from types import SimpleNamespace
from typing import Protocol

from tritoncompat._autotune.rebuilding import is_compiling
from tritoncompat._base import patching
from tritoncompat._base.imports import after_import
from tritoncompat._base.inventory import torch_names
from tritoncompat._install.inductor.kernels import TUNERS_MODULE, InductorKernel
from tritoncompat._tools.cases.plain_launch import PlainLaunch
from tritoncompat._triton.launches import LaunchArgs
from tritoncompat._triton.protocols import Arguments, ConfigLike, JitFunction
from tritoncompat._triton.rebinding import rebind
from tritoncompat.errors import UnsupportedError

Around = Callable[["LoadedKernel", LaunchArgs, Callable[[], object]], object]
"""Takes a kernel, the arguments of its launcher and a function that launches, whose result it returns."""


class _Build(Protocol):
    """One config that Inductor has compiled."""

    config: ConfigLike


class _Launcher(_Build, Protocol):
    def __call__(self, *args: object, **kwargs: object) -> object: ...


class _CachingAutotuner(Hashable, Protocol):
    """The members of Inductor's class that are used here."""

    fn: JitFunction
    launchers: Sequence[_Launcher]
    compile_results: Sequence[_Build]

    def _reload_kernel(self) -> _CachingAutotuner: ...

    def _interpret_args_grid(self, args: Sequence[object], config: ConfigLike) -> tuple[object, Sequence[int]]: ...


class LoadedKernel:
    """A `CachingAutotuner` that the program launches. A member raises `UnsupportedError` if it cannot be followed."""

    def __init__(self, tuner: _CachingAutotuner) -> None:
        self._tuner = tuner
        self.name = tuner.fn.__name__
        self.is_users = bool(getattr(tuner, "custom_kernel", True))

    @functools.cached_property
    def kernel(self) -> InductorKernel:
        if problem := torch_names.INDUCTOR_LAUNCHES.problem():
            raise UnsupportedError(problem)
        # One that comes from a worker or a cache has lost its Python function.
        return InductorKernel(self._tuner if self._tuner.fn.fn is not None else self._tuner._reload_kernel())

    @functools.cached_property
    def as_plain_launch(self) -> PlainLaunch:
        return PlainLaunch(self.kernel.request(self.configs[0]))

    @property
    def configs(self) -> list[ConfigLike]:
        """The configs that it has compiled. After a launch, the winner is the first."""
        if not self._tuner.launchers:
            raise UnsupportedError("Inductor had not compiled it before its launch")
        return [each.config for each in (*self._tuner.launchers, *self._tuner.compile_results)]

    @functools.cached_property
    def _parameters(self) -> list[str]:
        return list(inspect.signature(self._tuner.launchers[0]).parameters)

    def values(self, arguments: LaunchArgs) -> Arguments:
        """Name a launcher's arguments, among which may be the counts of its grid."""
        return arguments.named(self._parameters)

    def grid(self, arguments: LaunchArgs, config: ConfigLike) -> tuple[int, ...]:
        _args, grid = self._tuner._interpret_args_grid(arguments.args, config)
        return tuple(grid)


def environment() -> dict[str, str]:
    """Return the variables under which Inductor compiles, perhaps in a worker."""
    # Some builds of torch name their own ptxas. The function that does that is run on a copy of the variables.
    variables = dict(os.environ)
    if torch_names.NAME_OWN_PTXAS.status() == "found":
        own_os = SimpleNamespace(**vars(os) | {"environ": variables})
        rebind(inspect.unwrap(torch_names.NAME_OWN_PTXAS.get()), {"os": own_os})()
    return variables


def watch(around: Around, on_failure: Callable[[str], None]) -> None:
    """From now on, send each launch through `around`, except those by which Inductor times its choices.

    If they cannot be watched in this torch, `on_failure` is told why once Inductor is imported.
    """
    loaded = functools.cache(LoadedKernel)

    def run(original: Callable[..., object], tuner: _CachingAutotuner, /, *args: object, **kwargs: object) -> object:
        launch = functools.partial(original, tuner, *args, **kwargs)
        if kwargs.get("benchmark_run") or is_compiling():
            return launch()
        named = {name: value for name, value in kwargs.items() if name not in ("stream", "benchmark_run")}
        return around(loaded(tuner), LaunchArgs(args, named), launch)

    def patch() -> None:
        if torch_names.RUN_KERNEL.status() == "found":
            tuner_class, method = torch_names.RUN_KERNEL.locate()
            patching.wrap_method(patching.FOR_GOOD, tuner_class, method, run)
        else:
            on_failure(torch_names.INDUCTOR_LAUNCHES.problem())

    after_import(TUNERS_MODULE, patch)
