"""Turn a launch into the request that Triton would compile for it, with no GPU.

Triton's own `JITFunction.run` does the work, on a copy of the jitted function, and is left where it calls the compiler.
So arguments are specialized exactly as in a launch.
"""

from __future__ import annotations

import builtins
import contextvars
import copy
import functools
import inspect
import logging
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MethodType, SimpleNamespace
from typing import Any, NoReturn

import triton
from triton.runtime.jit import JITFunction

from tritoncompat._base import patching
from tritoncompat._base.processes.forked import in_worker
from tritoncompat._triton import backends, kernels, knobs
from tritoncompat._triton.arguments import is_host_descriptor, map_leaves
from tritoncompat._triton.compile import listener
from tritoncompat._triton.launches import LaunchArgs, Optimizer, TensorSpec
from tritoncompat._triton.protocols import (
    Arguments,
    Backend,
    CompiledKernelLike,
    GpuTarget,
    JitFunction,
    Kernel,
    SourceLike,
    TensorLike,
)
from tritoncompat._triton.rebinding import globals_used, rebind, rebind_methods
from tritoncompat._triton.targets import Target
from tritoncompat.errors import UnsupportedError

# The function from which `triton.compile` gets the environment variables for its key.
_VARIABLES_IN_KEY = "get_cache_invalidating_env_vars"

_log = logging.getLogger("tritoncompat")

# Triton assigns its own `compile` to each jitted function, and a copy must keep the one that it was given.
_OWN_COMPILE = property(lambda self: self.own_compile, lambda self, value: None)


@dataclass(frozen=True)
class CompileRequest:
    """The arguments of one `triton.compile`: an `ASTSource` of a jitted function, a target and the options.

    On a Triton whose launch path we cannot follow there is no `source`, and `warm_up` compiles the launch itself.
    One with a `skipped_optimizer` needs an environment variable, so only a worker can compile it.
    """

    function: JitFunction
    source: Any
    target: Target
    options: Arguments
    warm_up: Callable[[], CompiledKernelLike] | None = None
    skipped_optimizer: Optimizer | None = None

    @staticmethod
    def of_compiled(kernel: CompiledKernelLike) -> CompileRequest:
        """Return the request that a `CompiledKernel` came from, as far as its metadata tells."""
        target = Target.parse(kernel.metadata.target)
        metadata = kernel.metadata._asdict()
        options = {name: _tuples(metadata[name]) for name in backends.option_defaults(target) if name in metadata}
        # Warp specialization adds to the warps there, and Meta's fork keeps no paths of libraries.
        if warps := re.search(r'\.num-warps" = (\d+)', kernel.asm.get("ttgir", "")):
            options["num_warps"] = int(warps[1])
        options["extern_libs"] = tuple(pair for pair in options.get("extern_libs", ()) if isinstance(pair, tuple))
        return CompileRequest(kernel.src.fn, kernel.src, target, options)

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def is_optimized(self) -> bool:
        return self.skipped_optimizer is None

    @property
    def attributes(self) -> Any:
        """The arguments' attributes as plain data. Up to 3.2 they are an object, and from 3.3 a dict."""
        attrs = self.source.attrs
        return attrs.to_dict() if hasattr(attrs, "to_dict") else attrs

    def compile(self) -> CompiledKernelLike:
        """Return the `CompiledKernel`, through Triton's public calls and its cache."""
        if self.warm_up is not None:
            return self.warm_up()
        source = self.source
        if not self.is_optimized:
            source = copy.copy(source)
            source.make_ir = _refuse_to_compile  # here it would be optimised, and saved as if it were not
        names = {**self.key_names(), **listener.redirected(None)}
        compile = (rebound_compile(names) if names else None) or triton.compile
        compiled: CompiledKernelLike = compile(source, target=backends.gpu_target(self.target), options=self.options)
        return compiled

    @property
    def switch(self) -> str | None:
        """The variable that must be set to compile it."""
        if self.is_optimized:
            return None
        is_ptxas = self.skipped_optimizer == "last" and self.target.backend == "cuda"
        return "DISABLE_PTXAS_OPT" if is_ptxas else "DISABLE_LLVM_OPT"

    @property
    def is_steered(self) -> bool:
        """Whether a file or a hook of the user's may change what a stage of the compile gives."""
        runtime = getattr(getattr(triton, "knobs", None), "runtime", None)
        return (
            bool(self.options.get("ir_override"))
            or knobs.is_on("compilation.override", "TRITON_KERNEL_OVERRIDE")
            or getattr(runtime, "add_stages_inspection_hook", None) is not None
        )

    def key_names(self) -> Arguments:
        """Return the globals under which `triton.compile` makes the key that it would make with `switch` set."""
        if self.switch is None:
            return {}
        return {_VARIABLES_IN_KEY: lambda: {**backends.compile_variables(), self.switch: "true"}}

    def with_stages(self, stages: int | None) -> CompileRequest:
        """Return the request of a launch with another `num_stages`, which the kernel may also take as an argument."""
        parameters = self.function.arg_names
        source = copy.copy(self.source)
        source.constants = dict(source.constants)
        if "num_stages" in parameters:
            # Constants go by name or by position up to 3.2, and by path from 3.3.
            position = parameters.index("num_stages")
            for key in source.constants.keys() & {"num_stages", position, (position,)}:
                if source.constants[key] == self.options["num_stages"]:
                    source.constants[key] = stages
        return replace(self, source=source, options={**self.options, "num_stages": stages})


def rebound_compile(names: Mapping[str, object]) -> Callable[..., CompiledKernelLike] | None:
    """Return a copy of `triton.compile` that sees `names` as globals, or None if its stages would escape that."""
    function = inspect.unwrap(triton.compiler.compile)
    needed = {"make_backend", "get_cache_manager", *(names.keys() & {_VARIABLES_IN_KEY})}
    if not inspect.isfunction(function) or not needed <= globals_used(function):
        return None
    return rebind(function, names)


class _CompilerReached(BaseException):
    """Leaves the launch path at the point where it calls the compiler, with the arguments of that call."""

    def __init__(self, source: SourceLike, target: GpuTarget, options: Mapping[str, object]) -> None:
        self.source = source
        self.target = target
        self.options = dict(options)


class Binder:
    """Binds launches of one kernel for one target. It leaves the kernel's own caches and hooks alone."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self.function = kernels.function_of(kernel)
        if kernels.is_interpreted(kernel):
            raise UnsupportedError("A kernel defined under TRITON_INTERPRET=1 cannot be compiled. Unset the variable.")
        if not isinstance(self.function, JITFunction):
            raise TypeError(f"Expected a @triton.jit function, and got {kernel!r}. Pass the kernel, with no [grid].")
        self._kernel = kernel
        self._target = target
        constexprs = [parameter for parameter in self.function.params if parameter.is_constexpr]
        self._constexpr_positions = {parameter.num for parameter in constexprs}
        self._constexpr_names = {parameter.name for parameter in constexprs}

    def bind(
        self, arguments: LaunchArgs, concrete: Callable[[Any, bool], object] = lambda value, exact: value
    ) -> CompileRequest:
        """Return the request of a launch. `concrete` replaces each argument, and is told if its exact value matters."""
        function = self.function
        args = [concrete(value, index in self._constexpr_positions) for index, value in enumerate(arguments.args)]
        kwargs = {
            name: concrete(value, name in self._constexpr_names or name not in function.arg_names)
            for name, value in kernels.with_heuristics(self._kernel, arguments).items()
        }
        if not _can_follow(self._target):
            defaults = backends.option_defaults(self._target)
            options = {name: kwargs.get(name, default) for name, default in defaults.items()}
            warm_up = functools.partial(_warm_up_in_public, function, args, kwargs)
            return CompileRequest(function, None, self._target, options, warm_up)
        try:
            call = _up_to_the_compiler(self._stopping, args, kwargs)
        except TypeError as error:
            if not str(error).startswith("dynamic_func()"):  # Triton's generated binder
                raise
            raise TypeError(str(error).replace("dynamic_func", function.__name__, 1)) from None
        call.source.fn = function  # it was the copy
        return CompileRequest(function, call.source, self._target, call.options)

    def specialization(self, arguments: LaunchArgs) -> object:
        """Return one object for all launches that Triton serves with one binary. It takes microseconds."""
        kwargs = kernels.with_heuristics(self._kernel, arguments)
        if _can_follow(self._target):
            return _warm_up(self._counting.run, arguments.args, kwargs)
        return repr([map_leaves(value, _in_full) for value in (*arguments.args, *kwargs, *kwargs.values())])

    @functools.cached_property
    def _stopping(self) -> Kernel:
        """A copy of the function whose launch ends in `_CompilerReached`."""
        return _offline_copy(self.function, self._target, _stop)

    @functools.cached_property
    def _counting(self) -> Kernel:
        """A copy of the function whose "compiled kernel" is a new object for each specialization."""
        return _offline_copy(self.function, self._target, lambda *args, **kwargs: object())


def with_compiler(function: Kernel, compile: Callable[..., object]) -> Kernel:
    """Return a copy of a jitted function that launches on the live GPU, with `compile` in place of Triton's."""
    kind: type = type(function)
    return _copy_as(type(kind.__name__, (kind,), {"compile": _OWN_COMPILE}), function, compile)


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
    """Say whether this Triton's launch path can be followed, by binding an empty kernel. Any failure there is ours."""
    try:
        backends.option_defaults(target)
    except Exception:  # Triton refuses the target, and the binding will fail in its words
        return True
    try:
        offline = _offline_copy(_pointer_binder(target).function, target, _stop)
        return _up_to_the_compiler(offline, [TensorSpec([1], "int32")], {}).target == backends.gpu_target(target)
    except Exception as error:
        _log.info("Triton's launch path cannot be followed: %r", error)
        return False


def _up_to_the_compiler(offline: Kernel, args: Sequence[object], kwargs: Arguments) -> _CompilerReached:
    try:
        _warm_up(offline.run, args, kwargs)
    except _CompilerReached as reached:
        return reached.with_traceback(None)  # its frames would keep the launch's tensors alive
    raise UnsupportedError("This Triton's launch path never reached its compiler, so the launch cannot be measured.")


def _stop(source: SourceLike, target: GpuTarget, options: Mapping[str, object], **_: object) -> NoReturn:
    raise _CompilerReached(source, target, options)


def _warm_up(run: Callable[..., CompiledKernelLike], args: Sequence[object], kwargs: Arguments) -> CompiledKernelLike:
    # An empty context hides a caller's AsyncCompileMode.
    return contextvars.Context().run(run, *args, **{**kwargs, "grid": (1,), "warmup": True})


def _warm_up_in_public(function: JitFunction, args: Sequence[object], kwargs: Arguments) -> CompiledKernelLike:
    """Compile for the active driver's GPU, with the `run` that `warmup` calls."""
    if in_worker():
        vars(function).update(pre_run_hooks=[], binder=None)  # on 3.2 one binder serves all targets
        for table in kernels.launch_caches(function).values():
            table.clear()
    run = type(function).run
    if run is JITFunction.run:
        run = patching.unpatched(JITFunction)["run"]
    return _warm_up(MethodType(run, function), args, kwargs)


def _in_full(value: Any) -> object:
    """Return all of one leaf of the arguments that could change the binary."""
    if is_host_descriptor(value):
        return _in_full(value.base), value.block_shape
    if hasattr(value, "data_ptr"):
        return value.dtype, getattr(value, "shape", None), value.data_ptr() % 128
    return value


def _offline_copy(function: Kernel, target: Target, compile: Callable[..., object]) -> Kernel:
    """Return a copy of a jitted function that launches for `target`, with `compile` in place of Triton's."""
    kind: type = type(function)
    offline = _copy_as(_offline_class(kind, target), function, compile)
    vars(offline).update(pre_run_hooks=[], used_global_vals={})
    return offline


def _copy_as(kind: type, function: Kernel, compile: Callable[..., object]) -> Kernel:
    """Return a copy of a jitted function that has another class, and no compiled kernels yet."""
    copied: Kernel = object.__new__(kind)
    vars(copied).update(vars(function), binder=None, own_compile=compile)
    for name, table in kernels.launch_caches(function).items():
        make_entry = table.default_factory
        if isinstance(make_entry, MethodType):  # it is bound to the original
            make_entry = getattr(copied, make_entry.__name__)
        vars(copied)[name] = defaultdict(make_entry)
    return copied


@functools.cache
def _offline_class(kind: type, target: Target) -> type:
    """Return a subclass of a jitted function's class that asks an offline driver, and calls no hook of the user's."""
    stock = patching.unpatched(JITFunction)
    offline = type("OfflineJITFunction", (JITFunction,), {"run": stock["run"], "compile": _OWN_COMPILE})
    names: Arguments = {"driver": SimpleNamespace(active=backends.OfflineDriver(target))}
    if make_binder := vars(sys.modules[JITFunction.__module__]).get("create_function_from_signature"):

        def make_binder_without_torch(signature: object, parameters: object, *backend: Backend) -> object:
            return make_binder(signature, parameters, *map(_without_torch, backend))

        names["create_function_from_signature"] = make_binder_without_torch
    rebind_methods(offline, names, stock)
    offline._call_hook = lambda *args, **kwargs: None  # type: ignore[attr-defined]
    # A subclass, such as Gluon's, goes first so that its super() calls arrive at the offline methods.
    return offline if kind is JITFunction else type(kind.__name__, (kind, offline), {})


def _without_torch(backend: Backend) -> Backend:
    """Return a backend that does not import torch, if nothing else has.

    From 3.3 AMD's imports it for an `isinstance` test. That takes seconds, and without torch no tensor can exist.
    """
    if sys.modules.get("torch") is not None or not hasattr(backend, "is_within_2gb"):
        return backend

    def load(name: str, *args: Any) -> object:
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


def _refuse_to_compile(*args: object, **kwargs: object) -> NoReturn:
    raise UnsupportedError("The build with optimisation off is not in Triton's cache, and only a worker can make it.")


def _tuples(value: object) -> Any:
    """Turn lists back into the tuples that they were before Triton saved them as JSON."""
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
