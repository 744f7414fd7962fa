"""The launches that Inductor makes, past Triton's launch path."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

from tritoncompat._autotune.rebuilding import is_compiling
from tritoncompat._base.imports import after_import
from tritoncompat._install.inductor import hooks
from tritoncompat._install.inductor.kernels import HOOKS, TUNER, InductorKernel
from tritoncompat._tools.cases.plain_launch import PlainLaunch
from tritoncompat._triton.launches import LaunchArgs
from tritoncompat._triton.protocols import Arguments, ConfigLike
from tritoncompat._triton.rebinding import rebind
from tritoncompat.errors import UnsupportedError

Around = Callable[["LoadedKernel", LaunchArgs, Callable[[], Any]], Any]
"""Takes a kernel, the arguments of its launcher and a function that launches, whose result it returns."""


class LoadedKernel:
    """A `CachingAutotuner` that the program launches. A member raises `UnsupportedError` if it cannot be followed."""

    def __init__(self, tuner: Any) -> None:
        self._tuner = tuner
        self.name = str(tuner.fn.__name__)
        self.is_users = bool(getattr(tuner, "custom_kernel", True))

    @functools.cached_property
    def kernel(self) -> InductorKernel:
        if problem := hooks.missing([*HOOKS, f"{TUNER}._interpret_args_grid"]):
            raise UnsupportedError(problem)
        # One that comes from a worker or a cache has lost its Python function.
        return InductorKernel(self._tuner if self._tuner.fn.fn is not None else self._tuner._reload_kernel())

    @functools.cached_property
    def twin(self) -> PlainLaunch:
        return PlainLaunch(self.kernel.request(self.configs[0]))

    @property
    def configs(self) -> list[ConfigLike]:
        """Those that it has compiled. After a launch, the winner is the first."""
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
        return tuple(self._tuner._interpret_args_grid(arguments.args, config)[1])


def environment() -> dict[str, str]:
    """Return the one in which Inductor compiles, perhaps in a worker. Some builds of torch name their own ptxas."""
    variables = dict(os.environ)
    if set_path := getattr(sys.modules.get("torch._inductor.runtime.compile_tasks"), "_set_triton_ptxas_path", None):
        rebind(inspect.unwrap(set_path), {"os": SimpleNamespace(**vars(os) | {"environ": variables})})()
    return variables


def watch(around: Around) -> None:
    """Stand in the way of each launch for good, but for those by which Inductor times its choices as it compiles."""
    loaded = functools.cache(LoadedKernel)

    def run(original: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        launch = functools.partial(original, tuner, *args, **kwargs)
        if kwargs.get("benchmark_run") or is_compiling():
            return launch()
        named = {name: value for name, value in kwargs.items() if name not in ("stream", "benchmark_run")}
        return around(loaded(tuner), LaunchArgs(args, named), launch)

    after_import(TUNER.partition(":")[0], lambda: hooks.wrap(ExitStack(), f"{TUNER}.run", run))
