"""Copy Inductor's kernels from the bundle into the cache in which its workers will look for them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

import torch

from tritoncompat._base import patching
from tritoncompat._base.inventory import torch_names
from tritoncompat._shim.targets import resolve
from tritoncompat._triton.compile import bundled

if TYPE_CHECKING:
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner


def supply(undo: ExitStack) -> None:
    """Hand Inductor each kernel of the bundle just before it asks a worker to compile that."""
    patching.wrap_method(undo, *torch_names.SUBMIT_KERNEL.locate(), _copy_and_submit)
    patching.wrap_method(undo, *torch_names.MAKE_LAUNCHERS.locate(), _note_and_load)


def _copy_and_submit(
    original: Callable[..., object], pool: object, kernel_name: str, *args: object, **kwargs: object
) -> object:
    # The workers have none of our patches, and only they know a kernel's key. So kernels are found by name.
    cache = torch._inductor.runtime.runtime_utils.triton_cache_dir(torch.cuda.current_device())
    bundled.supply_named(kernel_name, cache)
    return original(pool, kernel_name, *args, **kwargs)


def _note_and_load(original: Callable[[CachingAutotuner], None], tuner: CachingAutotuner) -> None:
    """Count the kernels that Inductor ends up with, for the line at exit that says how many the bundle had."""
    for result in tuner.compile_results:
        folder = torch._inductor.runtime.runtime_utils.triton_hash_to_path_key(result.kernel.hash)
        bundled.note_use(folder, resolve(None))
    original(tuner)


def set_up_as_worker() -> None:
    """In a fork: name the ptxas that torch ships, if it ships one, as Inductor's workers do."""
    if torch_names.NAME_OWN_PTXAS.status() == "found":
        torch_names.NAME_OWN_PTXAS.get()()
