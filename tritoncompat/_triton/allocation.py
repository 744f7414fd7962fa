"""The allocator that kernels with device-side descriptors need at launch."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

_lock = threading.Lock()
_users = 0


def current() -> Any:
    """Return this thread's allocator, which raises if the program has set none. Before 3.3 there is no such thing."""
    held = getattr(sys.modules.get("triton.runtime._allocation"), "_allocator", None)
    return held.get() if hasattr(held, "get") else held  # type: ignore[union-attr]


@contextlib.contextmanager
def fallback_allocator(allocate: Callable[[int, int, Any], Any]) -> Iterator[None]:
    """In the block, Triton uses `allocate` if it has no allocator. The user's, set before or within, stays."""
    global _users
    module = sys.modules.get("triton.runtime._allocation")
    if module is None:  # before 3.3 no kernel asks for memory
        yield
        return
    # From 3.5 each thread has its own allocator. Before, all share one, which must stay until the last user leaves.
    shared = not hasattr(module._allocator, "get")
    with _lock:
        _users += 1
        if missing := isinstance(current(), module.NullAllocator):
            module.set_allocator(allocate)
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if current() is allocate and (_users == 0 if shared else missing):
                module.set_allocator(getattr(module, "_NULL_ALLOCATOR", None) or module.NullAllocator())
