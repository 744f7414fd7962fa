"""Switch the polyfills on."""

from __future__ import annotations

from contextlib import ExitStack

from tritoncompat._install.polyfills import caching, catalogue, compiling, inductor, interpreting


def switch_on(undo: ExitStack) -> None:
    """Patch Triton for every entry that it needs, until `undo` is closed."""
    # All probes go first, since one entry's patches could change the answer of another's.
    patching = [polyfill for polyfill in catalogue.entries() if polyfill.hooks.install and polyfill.is_needed()]
    for polyfill in patching:
        for hook in polyfill.hooks.install:
            hook(undo)
    compiling.hook_generators(undo)
    compiling.retry_refused_kernels(undo)
    caching.keep_apart(undo)
    interpreting.retry_failed_launches(undo)
    inductor.follow(undo)


def is_on() -> bool:
    """Say whether the polyfills are on in this process."""
    return caching.is_keeping_apart()
