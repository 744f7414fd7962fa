"""Watch and read the kernels that Triton has compiled."""

from __future__ import annotations

from collections.abc import Callable

from triton.compiler import CompiledKernel

from tritoncompat._base import patching
from tritoncompat._triton.compile import inspection
from tritoncompat._triton.protocols import CompiledKernelLike

_Launcher = Callable[..., object]


def watch_launches_by_hand(launched: Callable[[str], None]) -> None:
    """From now on, tell `launched` the name of each `CompiledKernel` that the program launches as `compiled[grid]`."""

    def with_grid(original: Callable[..., _Launcher], compiled: CompiledKernelLike, grid: object) -> _Launcher:
        launcher = original(compiled, grid)

        def launch(*args: object, **kwargs: object) -> object:
            launched(compiled.name)
            return launcher(*args, **kwargs)

        return launch

    patching.wrap(patching.FOR_GOOD, CompiledKernel, "__getitem__", with_grid)


def earliest_ir(compiled: CompiledKernelLike) -> str | None:
    """Return a kernel's first IR, or None if Triton was told to keep only the binary."""
    return next((str(compiled.asm[stage]) for stage in inspection.FIRST_STAGES if stage in compiled.asm), None)
