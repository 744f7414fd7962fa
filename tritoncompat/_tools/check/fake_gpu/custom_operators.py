"""Run the CUDA kernel of a program's own operator, although its tensors are really on the CPU."""

from __future__ import annotations

from collections.abc import Callable

import torch

from tritoncompat._base import patching
from tritoncompat._tools.check.fake_gpu import autocast, marks, tensors


def simulate(*, has_autocast: bool, skips_operators: bool) -> None:
    """From now on, register each kernel for CUDA as one for the CPU. The flags say which other features are on."""
    have_cuda_kernels: set[tuple[str, str]] = set()

    def impl(
        register: Callable[..., object],
        library: torch.library.Library,
        op_name: str | torch._ops.OpOverload,
        fn: Callable[..., object],
        dispatch_key: str = "",
        **options: object,
    ) -> object:
        key = dispatch_key or library.dispatch_key
        name = op_name if isinstance(op_name, str) else op_name.__name__
        if library.ns == "aten":
            if key == "CUDA" and not getattr(fn, "__module__", "torch.").startswith("torch."):
                marks.note("override", f"aten::{name}")
        elif has_autocast and key in ("Autocast", "AutocastCUDA"):
            return register(library, op_name, autocast.as_cudas_rule(fn), "AutocastCPU", **options)
        elif has_autocast and key == "AutocastCPU":  # the program's autocast for the CPU does nothing
            return None
        if library.ns in ("aten", "prims") or key not in ("CPU", "CUDA", "CompositeExplicitAutograd"):
            return register(library, op_name, fn, dispatch_key, **options)
        if key == "CPU" and (library.ns, name) in have_cuda_kernels:
            return None
        if key == "CUDA":
            have_cuda_kernels.add((library.ns, name))
            # torch refuses a second kernel for one key, so it must forget any that the CPU has.
            torch.library._impls.discard(f"{library.ns}/{name.split('::')[-1]}/CPU")
        kernel = tensors.in_mode(fn)
        if skips_operators:
            from tritoncompat._tools.check.fake_gpu import operators

            kernel = operators.or_from_meta(kernel, library.ns, name)
        return register(library, op_name, kernel, "CPU" if key == "CUDA" else key, **options)

    patching.wrap(patching.FOR_GOOD, torch.library.Library, "impl", impl)
