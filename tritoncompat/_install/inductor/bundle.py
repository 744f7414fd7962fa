"""Copy Inductor's kernels from the bundle into the cache in which its workers will look for them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

from tritoncompat._install.inductor import hooks, kernels
from tritoncompat._triton.compile import bundled
from tritoncompat._triton.targets import Target

_SUBMIT = "torch._inductor.async_compile:AsyncCompile.triton"
_NAMES = "torch._inductor.runtime.runtime_utils"
HOOKS = (_SUBMIT, f"{_NAMES}:triton_cache_dir", f"{_NAMES}:triton_hash_to_path_key")


def supply(undo: ExitStack, target: Callable[[], Target]) -> None:
    """The workers are no programs of ours, and a kernel's key is known only to them. So kernels are found by name."""
    names = torch._inductor.runtime.runtime_utils

    def submit(original: Callable[..., Any], pool: object, kernel_name: str, *args: Any, **kwargs: Any) -> Any:
        bundled.supply_named(kernel_name, names.triton_cache_dir(torch.cuda.current_device()))
        return original(pool, kernel_name, *args, **kwargs)

    def load(original: Callable[[Any], None], tuner: Any) -> None:
        for result in tuner.compile_results:
            bundled.note_use(names.triton_hash_to_path_key(result.kernel.hash), target())
        original(tuner)

    hooks.wrap(undo, _SUBMIT, submit)
    hooks.wrap(undo, f"{kernels.TUNER}._make_launchers", load)


def set_up_as_worker() -> None:
    """In a fork: name the ptxas that torch ships, if it does."""
    getattr(torch._inductor.runtime.compile_tasks, "_set_triton_ptxas_path", lambda: None)()
