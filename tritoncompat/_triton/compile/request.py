"""What the compiler is asked for."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import triton

from tritoncompat._model.protocols import Arguments
from tritoncompat._model.targets import Target
from tritoncompat._triton import backends


@dataclass(frozen=True)
class CompileRequest:
    """The arguments of one `triton.compile`: an `ASTSource` of a jitted function, a target and the options.

    On a Triton whose launch path we cannot follow there is no `source`, and `warm_up` compiles the launch itself.
    """

    function: Any
    source: Any
    target: Target
    options: Arguments
    warm_up: Callable[[], Any] | None = None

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
        return triton.compile(self.source, target=backends.gpu_target(self.target), options=self.options)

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


def _tuples(value: Any) -> Any:
    """Give back Triton's tuples, which JSON made lists."""
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
