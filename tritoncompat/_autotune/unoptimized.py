"""Launch a kernel that is compiled with the optimiser of ptxas or of LLVM off.

That takes an environment variable, which only a worker may set. So such launches go to a copy of the kernel, which has
its binaries compiled by the compile service.
"""

from __future__ import annotations

import copy
import functools

from tritoncompat._prune.service import service
from tritoncompat._prune.tasks import CompileJob
from tritoncompat._triton import kernels
from tritoncompat._triton.compile import binding
from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat._triton.launches import Optimizer, skipped_optimizer
from tritoncompat._triton.protocols import Arguments, ConfigLike, JitFunction, Kernel, SourceLike
from tritoncompat._triton.targets import Target


def kernel_for(config: ConfigLike, kernel: Kernel) -> Kernel | None:
    """Return the copy of a kernel that launches this config, or None if the kernel itself does."""
    optimizer = skipped_optimizer(config)
    return None if optimizer is None else _copy_of(kernel, optimizer)


def _copy_of(kernel: Kernel, optimizer: Optimizer) -> Kernel:
    """Return a jitted function, with the heuristics around it, that is compiled without this optimiser."""
    if kernels.is_heuristics(kernel):
        layer = copy.copy(kernel)
        layer.fn = _copy_of(layer.fn, optimizer)
        return layer
    function = kernels.function_of(kernel)
    return binding.with_compiler(function, functools.partial(_compile, function, optimizer))


def _compile(
    function: JitFunction, optimizer: Optimizer, source: SourceLike, target: object, options: Arguments, **_: object
) -> object:
    request = CompileRequest(function, source, Target.parse(target), dict(options), skipped_optimizer=optimizer)
    (result,) = service.compile([CompileJob(request, "cache")])
    if result.error is not None:
        raise result.error
    return request.compile()
