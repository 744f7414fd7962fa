"""What the compiler is asked for."""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import triton

from tritoncompat._model.protocols import Arguments
from tritoncompat._model.targets import Target
from tritoncompat._triton import backends
from tritoncompat._triton.compile import identity, listener
from tritoncompat._triton.rebinding import globals_used, rebind
from tritoncompat.errors import UnsupportedError

VARIABLES_IN_KEY = "get_cache_invalidating_env_vars"


@dataclass(frozen=True)
class CompileRequest:
    """The arguments of one `triton.compile`: an `ASTSource` of a jitted function, a target and the options.

    On a Triton whose launch path we cannot follow there is no `source`, and `warm_up` compiles the launch itself.
    A request that is not `is_optimized` is compiled with the last optimiser off, which only a worker can do.
    """

    function: Any
    source: Any
    target: Target
    options: Arguments
    warm_up: Callable[[], Any] | None = None
    is_optimized: bool = True

    @staticmethod
    def of_compiled(kernel: Any) -> CompileRequest:
        """Return the request that a `CompiledKernel` came from, as far as its metadata tells."""
        target, metadata = Target.parse(kernel.metadata.target), kernel.metadata._asdict()
        options = {name: _tuples(metadata[name]) for name in backends.option_defaults(target) if name in metadata}
        # Warp specialization adds to the warps there, and Meta's fork keeps no paths of libraries.
        if warps := re.search(r'\.num-warps" = (\d+)', kernel.asm.get("ttgir", "")):
            options["num_warps"] = int(warps[1])
        options["extern_libs"] = tuple(pair for pair in options.get("extern_libs", ()) if isinstance(pair, tuple))
        return CompileRequest(kernel.src.fn, kernel.src, target, options)

    @property
    def name(self) -> str:
        return str(self.function.__name__)

    @property
    def attributes(self) -> Any:
        """The arguments' attributes as plain data. Up to 3.2 they are an object, and from 3.3 a dict."""
        attrs = self.source.attrs
        return attrs.to_dict() if hasattr(attrs, "to_dict") else attrs

    def compile(self) -> Any:
        """Return the `CompiledKernel`, through Triton's public calls and its cache."""
        if self.warm_up is not None:
            return self.warm_up()
        source = self.source
        if not self.is_optimized:
            source = copy.copy(source)
            source.make_ir = _refuse_to_compile  # here it would be optimised, and saved as if it were not
        names = {**self.key_names(), **listener.redirected(None)}
        compile = (rebound_compile(names) if names else None) or triton.compile
        return compile(source, target=backends.gpu_target(self.target), options=self.options)

    @property
    def switch(self) -> str | None:
        """The variable that must be set to compile it: for ptxas on NVIDIA, and for LLVM elsewhere."""
        if self.is_optimized:
            return None
        return "DISABLE_PTXAS_OPT" if self.target.backend == "cuda" else "DISABLE_LLVM_OPT"

    def key_names(self) -> Arguments:
        """Return the globals under which `triton.compile` makes the key that it would make with `switch` set."""
        if self.switch is None:
            return {}
        return {VARIABLES_IN_KEY: lambda: {**identity.variables(), self.switch: "true"}}

    def with_stages(self, stages: int | None) -> CompileRequest:
        """Return the request of a launch with another `num_stages`, which the kernel may also take as an argument."""
        source, parameters = copy.copy(self.source), self.function.arg_names
        source.constants = dict(source.constants)
        if "num_stages" in parameters:
            # Constants go by name or by position up to 3.2, and by path from 3.3.
            position = parameters.index("num_stages")
            for key in source.constants.keys() & {"num_stages", position, (position,)}:
                if source.constants[key] == self.options["num_stages"]:
                    source.constants[key] = stages
        return replace(self, source=source, options={**self.options, "num_stages": stages})


def rebound_compile(names: Mapping[str, Any]) -> Callable[..., Any] | None:
    """Return a copy of `triton.compile` that sees `names` as globals, or None if its stages would escape that."""
    function = inspect.unwrap(triton.compiler.compile)
    needed = {"make_backend", "get_cache_manager", *(names.keys() & {VARIABLES_IN_KEY})}
    if not inspect.isfunction(function) or not needed <= globals_used(function):
        return None
    rebound: Callable[..., Any] = rebind(function, names)
    return rebound


def _refuse_to_compile(*args: object, **kwargs: object) -> NoReturn:
    raise UnsupportedError("The build with optimisation off is not in Triton's cache, and only a worker can make it.")


def _tuples(value: Any) -> Any:
    """Give back Triton's tuples, which JSON made lists."""
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
