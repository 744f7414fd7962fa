"""Run a library's wrapper of `Autotuner.run` around a quicker function than Triton's.

flash-linear-attention puts a lock around `Autotuner.run`. Such a wrapper must run on each launch, and Triton's `run`
inside it takes several times as long to find a known winner as we do. So we call a copy of the wrapper, which has the
same code, globals and variables, except for the one variable that holds Triton's `run`. The wrapper itself is
untouched.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CellType, FunctionType

from tritoncompat._triton.tuner import stock

RunMethod = Callable[..., object]

_MOST_WRAPPERS = 8


class WrappedRun:
    """A wrapper of `Autotuner.run`, and as `call` its copy around `replace(tritons_run)`.

    If Triton's `run` is not found in the closure of the wrapper, or of the wrappers below it, `call` is the wrapper.
    """

    def __init__(self, wrapper: RunMethod, replace: Callable[[RunMethod], RunMethod]) -> None:
        self._wrapper = wrapper
        self._replace = replace
        # The variables that the copy does not share, each with the function that it held.
        self._replaced: list[tuple[CellType, object]] = []
        self.call = self._copy(wrapper, _MOST_WRAPPERS) or wrapper

    def is_for(self, wrapper: RunMethod) -> bool:
        """Say whether `call` still does what this wrapper would."""
        for variable, function in self._replaced:
            if variable.cell_contents is not function:
                return False
        return wrapper is self._wrapper

    def _copy(self, function: object, depth: int) -> RunMethod | None:
        """Return what to call in place of a function that leads to Triton's `run`, and None for any other."""
        if type(function) is not FunctionType or depth == 0:
            return None
        if stock.is_tritons(function):
            is_run = function.__name__ == "run" and stock.only_launches(function)
            return functools.wraps(function)(self._replace(function)) if is_run else None
        closure = list(function.__closure__ or ())
        is_changed = False
        for index, variable in enumerate(closure):
            held = _value_of(variable)
            inner = None if held is function else self._copy(held, depth - 1)
            if inner is not None:
                self._replaced.append((variable, held))
                closure[index] = CellType(inner)
                is_changed = True
        if not is_changed:
            return None
        copy = FunctionType(
            function.__code__, function.__globals__, function.__name__, function.__defaults__, tuple(closure)
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        copy.__dict__ = function.__dict__
        return copy


def _value_of(variable: CellType) -> object:
    try:
        return variable.cell_contents
    except ValueError:  # it has not been assigned yet
        return None
