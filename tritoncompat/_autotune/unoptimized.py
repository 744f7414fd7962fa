"""Launch a kernel that is compiled with the last optimiser off.

That takes a variable, which only a worker may set. So such launches go to a copy of the kernel, which has its binaries
compiled by the service.
"""

from __future__ import annotations

import copy
import functools
from typing import Any

from tritoncompat._prune.service import service
from tritoncompat._prune.tasks import CompileJob
from tritoncompat._triton import kernels
from tritoncompat._triton.compile import binding
from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat._triton.protocols import Arguments, Kernel
from tritoncompat._triton.targets import Target


def copy_of(kernel: Kernel) -> Kernel:
    """Return a jitted function, with the heuristics around it, whose launches are not optimised."""
    if kernels.is_heuristics(kernel):
        layer: Any = copy.copy(kernel)
        layer.fn = copy_of(layer.fn)
        outer: Kernel = layer
        return outer
    return binding.with_compiler(kernel, functools.partial(_compile, kernel))


def _compile(function: Kernel, source: Any, target: object, options: Arguments, **_: object) -> object:
    request = CompileRequest(function, source, Target.parse(target), dict(options), is_optimized=False)
    (result,) = service.compile([CompileJob(request, "cache")])
    if result.error is not None:
        raise result.error
    return request.compile()
