"""Turn a launch's arguments into what Triton would compile, by running Triton's own launch path up to the compiler."""

from __future__ import annotations

import builtins
import contextvars
import copy
import functools
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction

from tritoncompat._model.launches import LaunchArgs
from tritoncompat._model.protocols import Arguments, Kernel, TensorLike
from tritoncompat._model.targets import Target
from tritoncompat._triton.backends import OfflineDriver
from tritoncompat._triton.rebinding import rebind_methods
from tritoncompat.errors import UnsupportedError


@dataclass(frozen=True)
class CompileRequest:
    """The arguments that a launch passes to `triton.compile`: an `ASTSource`, a `GPUTarget` and the options."""

    source: Any
    target: Any
    options: dict[str, Any]


class _Bound(BaseException):
    """Leaves the launch path at the point where it calls the compiler."""


def _layers(kernel: Any) -> list[Any]:
    """A kernel's decorators from the outside in, then the function under them."""
    return [kernel, *_layers(kernel.fn)] if isinstance(kernel, Heuristics | Autotuner) else [kernel]


def is_interpreted(kernel: Kernel) -> bool:
    return type(_layers(kernel)[-1]).__name__ == "InterpretedFunction"


def has_tuner(kernel: Kernel) -> bool:
    return any(isinstance(layer, Autotuner) for layer in _layers(kernel))


def is_compilable(kernel: Kernel) -> bool:
    """Whether a config alone completes a launch, with only heuristics between it and a jitted function."""
    return isinstance(_layers(kernel)[-1], JITFunction) and not has_tuner(kernel)


def name_of(kernel: Kernel) -> str:
    function: Any = kernel
    while not inspect.isfunction(function):
        function = function.fn
    return function.__name__


def function_of(kernel: Kernel) -> Any:
    """The jitted function under Triton's own decorators."""
    return _layers(kernel)[-1]


def constexpr_names(kernel: Kernel) -> list[str]:
    return [parameter.name for parameter in getattr(_layers(kernel)[-1], "params", ()) if parameter.is_constexpr]


class Binder:
    """Binds launches of one kernel for one target. It leaves the kernel's own caches and hooks alone."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        *decorators, self.function = _layers(kernel)
        if is_interpreted(kernel):
            raise UnsupportedError("A kernel defined under TRITON_INTERPRET=1 cannot be compiled. Unset the variable.")
        if not isinstance(self.function, JITFunction):
            raise TypeError(f"Expected a @triton.jit function, and got {kernel!r}. Pass the kernel, with no [grid].")
        self.name: str = self.function.__name__
        self.parameters: list[str] = self.function.arg_names
        self._heuristics = [layer for layer in decorators if isinstance(layer, Heuristics)]
        self._constexprs = {key for p in self.function.params if p.is_constexpr for key in (p.num, p.name)}
        self._capturing = _twin(self.function, target, _capture)
        self._counting = _twin(self.function, target, lambda *args, **kwargs: object())

    def bind(
        self, call: LaunchArgs, concrete: Callable[[Any, bool], Any] = lambda value, exact: value
    ) -> CompileRequest:
        """`concrete` replaces each argument, and is told whether its exact value matters."""
        exact = self._constexprs
        args = [concrete(value, index in exact) for index, value in enumerate(call.args)]
        kwargs = {
            name: concrete(value, name in exact or name not in self.parameters)
            for name, value in self._with_heuristics(call).items()
        }
        try:
            _warm_up(self._capturing, args, kwargs)
        except _Bound as bound:
            launch: CompileRequest = bound.args[0]
            launch.source.fn = self.function
            return launch
        except TypeError as error:
            if not str(error).startswith("dynamic_func()"):  # Triton's generated binder
                raise
            raise TypeError(str(error).replace("dynamic_func", self.name, 1)) from None
        raise UnsupportedError(
            "This Triton's launch path never reached its compiler, so the launch cannot be measured."
        )

    def specialisation(self, call: LaunchArgs) -> object:
        """The same object for all calls that Triton serves with one binary. It takes microseconds."""
        return _warm_up(self._counting, call.args, self._with_heuristics(call))

    def _with_heuristics(self, call: LaunchArgs) -> Arguments:
        kwargs = dict(call.kwargs)
        for layer in self._heuristics:
            for name, heuristic in layer.values.items():
                kwargs[name] = heuristic({**dict(zip(layer.arg_names, call.args, strict=False)), **kwargs})
        return kwargs


def _twin(function: Any, target: Target, compile: Callable[..., object]) -> Any:
    """A copy of a jitted function that launches for `target`, with `compile` in place of Triton's."""
    kind: type = type(function)
    twin: Any = object.__new__(_offline_class(kind, target))
    vars(twin).update(vars(function), pre_run_hooks=[], used_global_vals={}, offline_compile=compile)
    # The first two are the launch caches up to 3.2, the last from 3.3.
    vars(twin).update(binder=None, cache=defaultdict(dict), device_caches=defaultdict(twin.create_binder))
    return twin


def _warm_up(twin: Any, args: Sequence[Any], kwargs: Arguments) -> object:
    # An empty context hides a caller's AsyncCompileMode.
    return contextvars.Context().run(twin.run, *args, **{**kwargs, "grid": (1,), "warmup": True})


def _capture(source: Any, target: Any, options: Mapping[str, Any], **_: Any) -> None:
    raise _Bound(CompileRequest(source, target, dict(options)))


_launch_path: dict[str, Any] = {}


def keep_launch_path() -> None:
    """Remember Triton's own methods, which a pretended GPU is about to replace."""
    _launch_path.update(vars(JITFunction))


@functools.cache
def _offline_class(kind: type, target: Target) -> type:
    make_binder = sys.modules[JITFunction.__module__].create_function_from_signature
    offline = type(
        "OfflineJITFunction",
        (JITFunction,),
        {"compile": property(lambda self: self.offline_compile, lambda self, value: None)},
    )
    rebind_methods(
        offline,
        {
            "driver": SimpleNamespace(active=OfflineDriver(target)),
            "create_function_from_signature": lambda *args: make_binder(*args[:2], *map(_without_torch, args[2:])),
        },
        _launch_path or vars(JITFunction),
    )
    offline._call_hook = lambda *args, **kwargs: None  # type: ignore[attr-defined]
    # A subclass, such as Gluon's, goes first so that its super() calls arrive at the offline methods.
    return offline if kind is JITFunction else type(kind.__name__, (kind, offline), {})


def _without_torch(backend: Any) -> Any:
    """From 3.3 AMD's backend imports torch for an isinstance test. If nothing has loaded torch, no tensor exists."""
    if sys.modules.get("torch") is not None or not hasattr(backend, "is_within_2gb"):
        return backend

    def load(name: str, *args: Any) -> Any:
        return SimpleNamespace(Tensor=()) if name == "torch" else __import__(name, *args)

    kind = type(backend)
    subclass = type(kind.__name__, (kind,), {})
    rebind_methods(
        subclass,
        {kind.__name__: subclass, "torch": None, "__builtins__": vars(builtins) | {"__import__": load}},
        vars(kind),
    )
    backend = copy.copy(backend)
    backend.__class__ = subclass
    return backend


def attributes(launch: CompileRequest) -> Any:
    """The launch's argument attributes as plain data. Up to 3.2 they are an object, from 3.3 a dict."""
    attrs = launch.source.attrs
    return attrs.to_dict() if hasattr(attrs, "to_dict") else attrs


def _takes_a_pointer(pointer):  # type: ignore[no-untyped-def]  # Triton reads a parameter's annotation as its type
    pass


@functools.cache
def _pointer_binder(target: Target) -> Binder:
    return Binder(JITFunction(_takes_a_pointer), target)


def pointer_range(tensor: TensorLike, target: Target) -> int | None:
    """The `tt.pointer_range` that a launch gives this argument."""
    attrs = attributes(_pointer_binder(target).bind(LaunchArgs((tensor,), {})))
    if "arg_properties" in attrs:  # 3.2
        return 32 if attrs["arg_properties"].get("tt.pointer_range") else None
    return dict(attrs.get((0,), ())).get("tt.pointer_range")
