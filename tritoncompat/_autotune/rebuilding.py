"""How torch traces the launch of an autotuner, and what it loses where it rebuilds one from its configs alone."""

from __future__ import annotations

import copy
import functools
import itertools
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from tritoncompat._shim.tracing import value_of
from tritoncompat._triton.launches import LaunchArgs
from tritoncompat._triton.protocols import Arguments, ConfigLike

_NEAREST_FRAMES = 8


def takes_pruners() -> bool:
    """Up to 2.6, torch refuses an autotuner that has one."""
    return not _dynamo_lacks(b"do_prune_configs")


def takes_restores() -> bool:
    """Up to 2.5, torch refuses an autotuner that has `restore_value`."""
    return not _dynamo_lacks(b"restore_value")


def loses_restores() -> bool:
    """The rebuilt autotuner has no `restore_value` or `reset_to_zero`, so timing it corrupts those tensors."""
    return _dynamo_lacks(b"restore_value=")


def is_read_by_torch() -> bool:
    """In a property: whether torch is reading it, or a backend that torch has called."""
    reader: str = sys._getframe(2).f_globals.get("__name__", "")
    if reader.startswith(("torch.", "triton.")):
        return reader.startswith("torch.")
    return is_compiling()


def is_compiling() -> bool:
    """Whether this thread is inside a compile of torch's, be it in Dynamo or in a backend."""
    guards = sys.modules.get("torch._guards")
    return guards is not None and guards.TracingContext.try_get() is not None


@functools.cache
def _dynamo_lacks(code: bytes) -> bool:
    """True also if torch's source cannot be read, which is the safe answer."""
    try:
        source = Path(str(sys.modules["torch"].__file__)).parent / "_higher_order_ops" / "triton_kernel_wrap.py"
        return code not in source.read_bytes()
    except (OSError, KeyError):
        return True


class TracedLaunch:
    """A launch that torch is tracing. The tuner learns of it only in that torch reads its configs."""

    def __init__(self, variable: Any, scope: Mapping[str, Any]) -> None:
        self._variable, self._scope = variable, scope

    @staticmethod
    def of(tuner: object) -> TracedLaunch | None:
        for frame, _ in itertools.islice(traceback.walk_stack(sys._getframe()), _NEAREST_FRAMES):
            # The second is its name on torch 2.4.
            if frame.f_code.co_name in ("call_triton_kernel", "call_function"):
                scope = frame.f_locals
                variable = scope.get("variable", scope.get("self"))
                if getattr(variable, "kernel", None) is tuner and {"args", "kwargs"} <= scope.keys():
                    return TracedLaunch(variable, scope)
        return None

    def call(self) -> LaunchArgs:
        """Tensors arrive as fake tensors."""
        effects = getattr(getattr(self._scope.get("tx"), "output", None), "side_effects", None)
        kwargs = {name: value_of(value, effects) for name, value in self._scope["kwargs"].items()}
        return LaunchArgs.of_run([value_of(value, effects) for value in self._scope["args"]], kwargs)

    @property
    def options(self) -> Arguments:
        """The launch's `num_warps` and `num_stages`, which torch puts in place of those of each config."""
        return dict(self._scope.get("special_kwargs", {}))

    def hand_on(self, tuner: object) -> None:
        """Have this one launch go to another tuner."""
        table = sys.modules["torch._higher_order_ops.triton_kernel_wrap"].kernel_side_table
        self._variable.kernel, self._variable.kernel_idx = tuner, table.add_kernel(tuner)


class WatchedConfigs(list[ConfigLike]):
    """Configs that notice a rebuild, for which Dynamo deep-copies them. The copy is of what `rebuilt` returns."""

    def __init__(self, configs: Iterable[ConfigLike], rebuilt: Callable[[list[ConfigLike]], list[ConfigLike]]) -> None:
        super().__init__(configs)
        self._rebuilt = rebuilt

    def __deepcopy__(self, memo: dict[int, object]) -> list[ConfigLike]:
        return copy.deepcopy(self._rebuilt(list(self)), memo)
