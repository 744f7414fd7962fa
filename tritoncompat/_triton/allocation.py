"""The allocator that kernels with device-side descriptors need at launch."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator

from tritoncompat._base.inventory import triton_names
from tritoncompat._base.messages import warn

Allocator = Callable[[int, int, int | None], object]
"""It takes a size, an alignment and a stream, and returns something that has a `data_ptr`."""

_MODULE = "triton.runtime._allocation"

_lock = threading.Lock()
_open_blocks = 0


def current() -> Allocator | None:
    """Return this thread's allocator, which raises if the program has set none. Before 3.3, return None."""
    held = getattr(sys.modules.get(_MODULE), "_allocator", None)
    # From 3.5 it is held in a context variable.
    allocator: Allocator | None = held.get() if held is not None and hasattr(held, "get") else held
    return allocator


@contextlib.contextmanager
def fallback_allocator(allocate: Allocator) -> Iterator[None]:
    """In the block, Triton uses `allocate` if it has no allocator. The user's, set before or within, stays."""
    global _open_blocks
    if "triton" not in sys.modules or not _can_be_replaced():
        yield
        return
    module = sys.modules[_MODULE]
    # From 3.5 each thread has its own allocator. Before, all share one, which must stay until the last block ends.
    is_shared = not hasattr(module._allocator, "get")
    with _lock:
        _open_blocks += 1
        was_missing = isinstance(current(), module.NullAllocator)
        if was_missing:
            module.set_allocator(allocate)
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            should_remove = _open_blocks == 0 if is_shared else was_missing
            if should_remove and current() is allocate:
                module.set_allocator(getattr(module, "_NULL_ALLOCATOR", None) or module.NullAllocator())


@functools.cache
def _can_be_replaced() -> bool:
    """Say whether we can tell that Triton has no allocator. Before 3.3 no kernel asks for memory."""
    if notice := triton_names.ALLOCATOR.notice():
        warn(notice)
        return False
    return _MODULE in sys.modules
