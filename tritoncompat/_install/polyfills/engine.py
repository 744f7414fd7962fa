"""Switch the polyfills on.

| Module | Job |
| --- | --- |
| `entry`, `site`, `catalogue`, `entries/` | What an entry is, what its hooks see, and all of them |
| `attempts`, `dispatch` | Try a refused kernel again, and ask the hooks |
| `compiling`, `compiler_site` | The same in Triton's compiler |
| `interpreting`, `inductor` | In Triton's interpreter, and under `torch.compile` |
| `caching` | Keep polyfilled kernels from stock Triton |
| `changed_globals` | Compile a kernel again when a plain global has changed |
| `names`, `callers`, `lazy_patches` | Supply names and modules to host code, without importing any early |
| `probes`, `usage`, `cures` | Ask what is needed, record what was used, and tell what would help |
"""

from __future__ import annotations

from contextlib import ExitStack

from tritoncompat._install.polyfills import caching, catalogue, changed_globals, compiling, inductor, interpreting
from tritoncompat._install.polyfills.entry import unless_broken


def switch_on(undo: ExitStack) -> None:
    """Patch Triton for every entry that it needs, until `undo` is closed."""
    # All probes go first, since one entry's patches could change the answer of another's.
    patching = [polyfill for polyfill in catalogue.entries() if polyfill.hooks.install and polyfill.is_needed()]
    for polyfill in patching:
        # The entry keeps this stack, and may add to it when a module is imported later.
        own = undo.enter_context(ExitStack())
        with unless_broken(f"The polyfill {polyfill.name}"), ExitStack() as on_failure:
            on_failure.callback(own.close)
            for hook in polyfill.hooks.install:
                hook(own)
            on_failure.pop_all()
    caching.keep_apart(undo)
    compiling.retry_refused_kernels(undo)
    changed_globals.watch(undo)
    interpreting.retry_failed_launches(undo)
    inductor.follow(undo)


def is_on() -> bool:
    """Say whether the polyfills are on in this process."""
    return caching.is_keeping_apart()
