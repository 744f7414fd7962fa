"""Hold back the program's signal handlers while a fork is made.

A fork runs hooks that are written in Python. A handler that is due runs inside one of them, and Python drops the
exception that it raises there, such as `KeyboardInterrupt`. A signal mask does not help: another thread takes the
signal, and the handler still runs in the main thread.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

Handler = Callable[[int, FrameType | None], object]

_SIGACTION_BYTES = 512  # more than any system's struct


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Run the handlers of the signals that arrive during the block at its end."""
    # Handlers run in the main thread alone.
    if threading.current_thread() is not threading.main_thread() or not hasattr(os, "fork"):
        yield
        return
    arrived: list[Callable[[], object]] = []
    is_deferring = True

    def note(handler: Handler, number: int, frame: FrameType | None) -> None:
        if is_deferring:
            arrived.append(functools.partial(handler, number, frame))
        else:
            handler(number, frame)

    try:
        with contextlib.ExitStack() as replaced:
            for number in signal.valid_signals():
                if callable(handler := signal.getsignal(number)):
                    replaced.callback(_set_handler, number, handler)
                    _set_handler(number, functools.partial(note, handler))
            yield
    finally:
        is_deferring = False
        with contextlib.ExitStack() as calls:  # each runs, also if an earlier one raises
            for call in reversed(arrived):
                calls.callback(call)


def has_handler(number: int) -> bool:
    """Say whether Python or native code handles a signal."""
    action = ctypes.create_string_buffer(_SIGACTION_BYTES)
    _sigaction()(number, None, action)
    return ctypes.c_size_t.from_buffer(action).value not in (signal.SIG_DFL, signal.SIG_IGN)


def reset_in_fork() -> None:
    """Give up the program's handlers, and have children wait to be reaped."""
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)) or number == signal.SIGCHLD:
            signal.signal(number, signal.SIG_DFL)


def _set_handler(number: int, handler: Handler) -> None:
    """Replace Python's handler alone. `signal.signal` would also drop flags, and a handler that native code has set."""
    action = ctypes.create_string_buffer(_SIGACTION_BYTES)
    _sigaction()(number, None, action)
    try:
        signal.signal(number, handler)
    finally:
        _sigaction()(number, action, None)


@functools.cache
def _sigaction() -> Callable[..., int]:
    return ctypes.PyDLL(None).sigaction
