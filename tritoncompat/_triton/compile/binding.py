"""Turn a launch's arguments into a compile request, by running Triton's own launch path up to the compiler."""

from __future__ import annotations

import builtins
import contextvars
import copy
import functools
import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from types import MethodType, SimpleNamespace
from typing import Any

from triton.runtime.jit import JITFunction

from tritoncompat._model.launches import LaunchArgs
from tritoncompat._model.protocols import Arguments, Kernel, TensorLike
from tritoncompat._model.targets import Target
from tritoncompat._model.tensors import TensorSpec
from tritoncompat._process.forked import in_worker
from tritoncompat._triton import backends, kernels
from tritoncompat._triton.compile.request import CompileRequest
from tritoncompat._triton.rebinding import rebind_methods
from tritoncompat.errors import UnsupportedError

_log = logging.getLogger("tritoncompat")

# Triton's own members of the class, from before `install` or a simulated GPU replaced any.
_stock_members: dict[str, Any] = {}

# Triton assigns its own `compile` to each jitted function, and a copy must keep the one that it was given.
_OWN_COMPILE = property(lambda self: self.own_compile, lambda self, value: None)


class _Bound(BaseException):
    """Leaves the launch path at the point where it calls the compiler, with the source, target and options."""


class Binder:
    """Binds launches of one kernel for one target. It leaves the kernel's own caches and hooks alone."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self.function = kernels.function_of(kernel)
        if kernels.is_interpreted(kernel):
            raise UnsupportedError("A kernel defined under TRITON_INTERPRET=1 cannot be compiled. Unset the variable.")
        if not isinstance(self.function, JITFunction):
            raise TypeError(f"Expected a @triton.jit function, and got {kernel!r}. Pass the kernel, with no [grid].")
        self._kernel, self._target = kernel, target
        self._constexprs = {key for p in self.function.params if p.is_constexpr for key in (p.num, p.name)}

    def bind(
        self, arguments: LaunchArgs, concrete: Callable[[Any, bool], Any] = lambda value, exact: value
    ) -> CompileRequest:
        """`concrete` replaces each argument, and is told whether its exact value matters."""
        function, exact = self.function, self._constexprs
        args = [concrete(value, index in exact) for index, value in enumerate(arguments.args)]
        kwargs = {
            name: concrete(value, name in exact or name not in function.arg_names)
            for name, value in kernels.with_heuristics(self._kernel, arguments).items()
        }
        if not _can_follow(self._target):
            defaults = backends.option_defaults(self._target)
            options = {name: kwargs.get(name, default) for name, default in defaults.items()}
            warm_up = functools.partial(_warm_up_in_public, function, args, kwargs)
            return CompileRequest(function, None, self._target, options, warm_up)
        try:
            source, _, options = _up_to_the_compiler(self._stopping, args, kwargs)
        except TypeError as error:
            if not str(error).startswith("dynamic_func()"):  # Triton's generated binder
                raise
            raise TypeError(str(error).replace("dynamic_func", function.__name__, 1)) from None
        source.fn = function
        return CompileRequest(function, source, self._target, options)

    def specialization(self, arguments: LaunchArgs) -> object:
        """Return one object for all launches that Triton serves with one binary. It takes microseconds."""
        kwargs = kernels.with_heuristics(self._kernel, arguments)
        if _can_follow(self._target):
            return _warm_up(self._counting, arguments.args, kwargs)
        return repr([_in_full(value) for value in (*arguments.args, *kwargs, *kwargs.values())])

    @functools.cached_property
    def _stopping(self) -> Any:
        return _offline_copy(self.function, self._target, _stop)

    @functools.cached_property
    def _counting(self) -> Any:
        return _offline_copy(self.function, self._target, lambda *args, **kwargs: object())


def keep_stock_members() -> None:
    """Remember Triton's launch path. Call this before replacing any of it."""
    if not _stock_members:
        _stock_members.update(vars(JITFunction))


def pointer_range(tensor: TensorLike, target: Target) -> int | None:
    """Return the `tt.pointer_range` that a launch gives this argument."""
    request = _pointer_binder(target).bind(LaunchArgs((tensor,), {}))
    if request.source is None:
        raise UnsupportedError("This Triton's launch path cannot be followed, so the pointer's range is unknown.")
    attrs = request.attributes
    if "arg_properties" in attrs:  # 3.2
        return 32 if attrs["arg_properties"].get("tt.pointer_range") else None
    return dict(attrs.get((0,), ())).get("tt.pointer_range")


def _takes_a_pointer(pointer):  # type: ignore[no-untyped-def]  # Triton reads a parameter's annotation as its type
    pass


@functools.cache
def _pointer_binder(target: Target) -> Binder:
    return Binder(JITFunction(_takes_a_pointer), target)


@functools.cache
def _can_follow(target: Target) -> bool:
    """Bind an empty kernel, on which any failure is ours. A target that Triton refuses is left to fail in its words."""
    try:
        backends.option_defaults(target)
    except Exception:
        return True
    try:
        offline = _offline_copy(_pointer_binder(target).function, target, _stop)
        return bool(_up_to_the_compiler(offline, [TensorSpec([1], "int32")], {})[1] == backends.gpu_target(target))
    except Exception as error:
        _log.info("Triton's launch path cannot be followed: %r", error)
        return False


def _up_to_the_compiler(offline: Any, args: Sequence[Any], kwargs: Arguments) -> tuple[Any, Any, Arguments]:
    try:
        _warm_up(offline, args, kwargs)
    except _Bound as bound:
        source, gpu_target, options = bound.args
        return source, gpu_target, dict(options)
    raise UnsupportedError("This Triton's launch path never reached its compiler, so the launch cannot be measured.")


def _stop(source: Any, target: Any, options: Mapping[str, Any], **_: Any) -> None:
    raise _Bound(source, target, options)


def _warm_up(offline: Any, args: Sequence[Any], kwargs: Arguments) -> object:
    # An empty context hides a caller's AsyncCompileMode.
    return contextvars.Context().run(offline.run, *args, **{**kwargs, "grid": (1,), "warmup": True})


def _warm_up_in_public(function: Any, args: Sequence[Any], kwargs: Arguments) -> Any:
    """Compile for the active driver's GPU, with the `run` that `warmup` calls."""
    if in_worker():
        vars(function).update(pre_run_hooks=[], binder=None)  # on 3.2 one binder serves all targets
        for table in kernels.launch_caches(function).values():
            table.clear()
    run = _stock_run() if type(function).run is JITFunction.run else type(function).run
    return _warm_up(SimpleNamespace(run=MethodType(run, function)), args, kwargs)


def _in_full(value: Any) -> object:
    """Return all of an argument that could change the binary."""
    if hasattr(value, "data_ptr"):
        return value.dtype, getattr(value, "shape", None), value.data_ptr() % 128
    if hasattr(value, "block_shape"):
        return _in_full(value.base), value.block_shape
    return [_in_full(item) for item in value] if isinstance(value, tuple) else value


def with_compiler(function: Kernel, compile: Callable[..., object]) -> Kernel:
    """Return a copy of a jitted function that launches on the live GPU, with `compile` in place of Triton's."""
    kind: type = type(function)
    copied: Kernel = _copy_as(type(kind.__name__, (kind,), {"compile": _OWN_COMPILE}), function, compile)
    return copied


def _offline_copy(function: Any, target: Target, compile: Callable[..., object]) -> Any:
    """Return a copy of a jitted function that launches for `target`, with `compile` in place of Triton's."""
    kind: type = type(function)
    offline = _copy_as(_offline_class(kind, target), function, compile)
    vars(offline).update(pre_run_hooks=[], used_global_vals={})
    return offline


def _copy_as(kind: type, function: object, compile: Callable[..., object]) -> Any:
    """Return a copy of a jitted function that has another class, and no compiled kernels yet."""
    copied: Any = object.__new__(kind)
    vars(copied).update(vars(function), binder=None, own_compile=compile)
    for name, table in kernels.launch_caches(function).items():
        make = table.default_factory
        vars(copied)[name] = defaultdict(getattr(copied, make.__name__) if isinstance(make, MethodType) else make)
    return copied


@functools.cache
def _offline_class(kind: type, target: Target) -> type:
    offline = type(
        "OfflineJITFunction",
        (JITFunction,),
        {"run": _stock_run(), "compile": _OWN_COMPILE},
    )
    names: Arguments = {"driver": SimpleNamespace(active=backends.OfflineDriver(target))}
    if make_binder := vars(sys.modules[JITFunction.__module__]).get("create_function_from_signature"):
        names["create_function_from_signature"] = lambda *args: make_binder(*args[:2], *map(_without_torch, args[2:]))
    rebind_methods(offline, names, _stock_members or vars(JITFunction))
    offline._call_hook = lambda *args, **kwargs: None  # type: ignore[attr-defined]
    # A subclass, such as Gluon's, goes first so that its super() calls arrive at the offline methods.
    return offline if kind is JITFunction else type(kind.__name__, (kind, offline), {})


def _stock_run() -> Any:
    return _stock_members.get("run", JITFunction.run)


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
