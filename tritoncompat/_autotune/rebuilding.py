"""How torch.compile traces the launch of an autotuner, and what it loses where it rebuilds one from its configs.

torch never calls a tuner's `run`. To apply a pruner, heuristics or a launch's `num_warps`, it makes a new tuner of
Triton's. What the installed torch does there is found out by having it trace a tiny kernel.
"""

from __future__ import annotations

import copy
import functools
import importlib
import itertools
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NoReturn

from tritoncompat._base.inventory import torch_names
from tritoncompat._base.messages import Warnings, summary
from tritoncompat._shim.tracing import value_of
from tritoncompat._triton.launches import LaunchArgs
from tritoncompat._triton.protocols import Arguments, ConfigLike, TunerLike

_TRACING_MODULE = "torch._higher_order_ops.triton_kernel_wrap"
# The function that traces a launch, and its name on torch 2.4.
_TRACING_FUNCTIONS = ("call_triton_kernel", "call_function")
_NEAREST_FRAMES = 8

_warnings = Warnings()


# Noticing that torch reads a tuner


def is_read_by_torch() -> bool:
    """In a property: say whether torch is reading it, or a backend that torch has called."""
    reader: str = sys._getframe(2).f_globals.get("__name__", "")
    if reader.startswith(("torch.", "triton.")):
        return reader.startswith("torch.")
    return is_compiling()


def is_compiling() -> bool:
    """Say whether this thread is inside a compile of torch's, be it in Dynamo or in a backend."""
    guards = sys.modules.get("torch._guards")
    if guards is None:
        return False
    try:
        return guards.TracingContext.try_get() is not None
    except AttributeError:
        _warnings.warn(torch_names.TRACING_BACKENDS.notice(), once="tracing context")
        return False


class TracedLaunch:
    """A launch that torch is tracing. The tuner learns of it only in that torch reads its configs.

    So the launch is read from the frame that traces it: torch's `variable` for the kernel, and its local `scope`.
    """

    def __init__(self, variable: Any, scope: Mapping[str, Any]) -> None:
        self._variable = variable
        self._scope = scope

    @staticmethod
    def of(tuner: object) -> TracedLaunch | None:
        """Return the launch for which torch is reading this tuner, or None if it reads it for another reason."""
        for frame, _ in itertools.islice(traceback.walk_stack(sys._getframe()), _NEAREST_FRAMES):
            if frame.f_code.co_name in _TRACING_FUNCTIONS:
                scope = frame.f_locals
                variable = scope.get("variable", scope.get("self"))
                if getattr(variable, "kernel", None) is tuner and {"args", "kwargs"} <= scope.keys():
                    return TracedLaunch(variable, scope)
        return None

    def arguments(self) -> LaunchArgs:
        """Return the launch's arguments. Its tensors are fake."""
        translator = self._scope.get("tx")  # `wrap_triton` traces without Dynamo
        effects = None if translator is None else translator.output.side_effects
        kwargs = {name: value_of(value, effects) for name, value in self._scope["kwargs"].items()}
        return LaunchArgs.of_run([value_of(value, effects) for value in self._scope["args"]], kwargs)

    @property
    def options(self) -> Arguments:
        """The launch's `num_warps` and `num_stages`, which torch puts in place of those of each config."""
        return dict(self._scope.get("special_kwargs", {}))

    def hand_on(self, tuner: object) -> None:
        """Have this one launch go to another tuner."""
        index = sys.modules[_TRACING_MODULE].kernel_side_table.add_kernel(tuner)
        self._variable.kernel = tuner
        self._variable.kernel_idx = index


class WatchedConfigs(list[ConfigLike]):
    """Configs that notice a rebuild, for which torch deep-copies them. The copy is of what `rebuilt` returns."""

    def __init__(self, configs: Iterable[ConfigLike], rebuilt: Callable[[list[ConfigLike]], list[ConfigLike]]) -> None:
        super().__init__(configs)
        self._rebuilt = rebuilt

    def __deepcopy__(self, memo: dict[int, object]) -> list[ConfigLike]:
        return copy.deepcopy(self._rebuilt(list(self)), memo)


# What the installed torch does with a tuner


@dataclass(frozen=True)
class TorchSupport:
    """What torch.compile can do with a tuner. The defaults are safe on any torch."""

    takes_pruners: bool = False
    """Up to 2.6, torch refuses a tuner that has one."""
    takes_restores: bool = False
    """Up to 2.5, torch refuses a tuner that has `restore_value`."""
    keeps_restores: bool = False
    """Whether a rebuilt tuner still has `restore_value` and `reset_to_zero`. If not, timing corrupts those tensors."""


@functools.cache
def torch_support() -> TorchSupport:
    """Probe the installed torch. If that fails, warn and return the safe answers."""
    try:
        return _probe()
    except Exception as error:
        _warnings.warn(
            f"tritoncompat cannot tell how this torch traces an autotuner ({summary(error)}). Under torch.compile, a "
            "kernel that updates memory gets one config. Please report this, with the output of `tritoncompat report`."
        )
        return TorchSupport()


def _probe() -> TorchSupport:
    if not hasattr(importlib.import_module(_TRACING_MODULE), "TritonHOPifier"):  # 2.4 takes a tuner's configs alone
        return TorchSupport()
    from tritoncompat._triton.tuner import stock

    restoring = {"restore_value": ["restored"], "reset_to_zero": ["zeroed"]}

    def has_restores(tuner: TunerLike | None) -> bool:
        return tuner is not None and bool(stock.names_to_restore(tuner)) and bool(stock.names_to_reset(tuner))

    def keep_first(configs: list[ConfigLike], named: Arguments, **kwargs: object) -> list[ConfigLike]:
        return configs[:1]

    _warn_unless_launch_is_seen()
    pruning = {"prune_configs_by": {"early_config_prune": keep_first}}
    pruned = _trace(_probe_tuner(pruning))
    # Each of the three is a place of its own where torch rebuilds a tuner. Older releases cannot trace the last at all,
    # and are never asked to.
    keeps_restores = (
        has_restores(_trace(_probe_tuner(restoring), num_warps=2))
        and has_restores(_trace(_probe_tuner({**restoring, **pruning})))
        and has_restores(_trace(_probe_tuner(restoring, has_heuristics=True)))
    )
    return TorchSupport(
        takes_pruners=pruned is not None and len(pruned.configs) == 1,
        takes_restores=has_restores(_trace(_probe_tuner(restoring))),
        keeps_restores=keeps_restores,
    )


def _warn_unless_launch_is_seen() -> None:
    """Check that `TracedLaunch` finds a launch in this torch's frames, and that `WatchedConfigs` notice a rebuild."""
    tuner = _probe_tuner({})
    seen = []

    def look_for_launch(configs: list[ConfigLike]) -> list[ConfigLike]:
        launch = TracedLaunch.of(tuner)
        seen.append(launch is not None and launch.options == {"num_warps": 2})
        return configs

    tuner.configs = WatchedConfigs(tuner.configs, look_for_launch)
    _trace(tuner, num_warps=2)
    if not any(seen):
        _warnings.warn(
            "tritoncompat cannot see the launches that this torch traces. Under torch.compile, no config is dropped, "
            "and only restore_value protects memory while Inductor times them, as with triton.autotune. Please report "
            "this, with the output of `tritoncompat report`."
        )


def _probe_kernel(restored: object, zeroed: object, size: object) -> None:
    """torch traces launches of this function, and nothing ever compiles it."""


def _probe_tuner(arguments: Mapping[str, object], *, has_heuristics: bool = False) -> TunerLike:
    """Make a tuner of Triton's with two configs, and with these further arguments of `triton.autotune`."""
    import triton

    from tritoncompat._triton.tuner import stock

    kernel = triton.JITFunction(_probe_kernel)
    if has_heuristics:
        kernel = triton.heuristics({})(kernel)
    configs = [triton.Config({"size": size}) for size in (1, 2)]
    given = {"configs": configs, "key": [], "reset_to_zero": None, "restore_value": None, **arguments}
    tuner: TunerLike = stock.Autotuner(kernel, kernel.arg_names, **stock.constructor_arguments(given))
    return tuner


class _Refused(Exception):
    """torch does not support this tuner."""


def _trace(tuner: TunerLike, **options: object) -> TunerLike | None:
    """Have torch trace one launch, and return the tuner that its graph would get, or None if torch refuses it."""
    tracing = sys.modules[_TRACING_MODULE]

    class Tracer(tracing.TracingTritonHOPifier):  # type: ignore[misc, name-defined]
        def raise_unsupported(self, message: str) -> NoReturn:
            raise _Refused(message)

        def call_HOP(self, variable: SimpleNamespace, *args: object, **kwargs: object) -> object:
            return variable.kernel  # and add nothing to any graph

    grid = (1,)
    try:
        Tracer().init_variable(SimpleNamespace(), tuner, None, grid)  # this is where torch refuses
        variable = tracing.TraceableTritonKernelWrapper(tuner, None, grid)
        traced: TunerLike = Tracer().call_triton_kernel(variable, (0, 0), options, None)
    except _Refused:
        return None
    return traced
