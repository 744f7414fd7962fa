"""Fork a user's program without disturbing it, and cut the fork's ties to it.

Its signal handlers are held back while the fork is made. A fork runs hooks that are written in Python. A handler that
is due runs inside one of them, and Python drops the exception that it raises there, such as `KeyboardInterrupt`. A
signal mask does not help: another thread takes the signal, and the handler still runs in the main thread.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import functools
import gc
import os
import signal
import stat
import sys
import threading
import warnings
from collections.abc import Callable, Container, Iterator
from types import FrameType

from tritoncompat._base.locks import ForkSafeLock

Handler = Callable[[int, FrameType | None], object]

_SIGACTION_BYTES = 512  # more than any system's struct
_PR_SET_PDEATHSIG = 1

_forking = ForkSafeLock()
_in_worker = False
_parents_streams: list[object] = []


def in_worker() -> bool:
    """Say whether this process only works for another, and so may change anything in itself."""
    return _in_worker


def become_worker() -> None:
    global _in_worker
    _in_worker = True


def quiet_fork() -> int:
    """Fork with the garbage collector off until the child has frozen all that it inherits.

    That garbage may own GPU memory or MLIR's threads, whose destructors crash or hang in a fork. In the program, call
    this under `signals_deferred`.
    """
    _prctl()  # look it up before the fork
    with _forking, warnings.catch_warnings():
        # Python 3.12 and some libraries warn of a fork beside threads. The pool watches for the stall that they mean.
        warnings.simplefilter("ignore")
        collecting = gc.isenabled()
        gc.disable()
        try:
            pid = os.fork()
            if pid == 0:
                gc.freeze()
        finally:
            if collecting:
                gc.enable()
    return pid


@contextlib.contextmanager
def signals_deferred() -> Iterator[None]:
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


def has_signal_handler(number: int) -> bool:
    """Say whether Python or native code handles a signal."""
    action = ctypes.create_string_buffer(_SIGACTION_BYTES)
    _sigaction()(number, None, action)
    handler = ctypes.c_size_t.from_buffer(action).value  # the first field of the struct
    return handler not in (signal.SIG_DFL, signal.SIG_IGN)


def reset_signals_in_fork() -> None:
    """Give up the program's handlers, and have children wait to be reaped."""
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)) or number == signal.SIGCHLD:
            signal.signal(number, signal.SIG_DFL)


def kill_group(pid: int) -> None:
    """Kill a fork, and all that it has started."""
    for kill in (os.killpg, os.kill):  # it may not have made its group yet
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)


def release_descriptors(kept: Container[int]) -> None:
    """In a fork: let go of the program's files, so that a pipe, a port or a lock ends when the program closes it.

    The numbers stay taken, for their owners' sake. A file that is only read is opened anew, since a kernel's Python may
    read it.
    """
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor not in kept and descriptor != nowhere and not _reopen_for_reading(descriptor):
            os.dup2(nowhere, descriptor, inheritable=descriptor <= 2)


def leave_program(stdout: int, stderr: int) -> None:
    """In a fork: give up the program's process group, signal handlers and output streams."""
    import resource

    os.setpgid(0, 0)  # so that a kill reaches ptxas too, and Ctrl-C only the program
    reset_signals_in_fork()
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    # Dropping the parent's streams could flush what they have buffered, so they stay alive.
    _parents_streams.extend((sys.stdout, sys.stderr))
    sys.stdout = os.fdopen(1, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)


def end_with_parent(parent: int) -> None:
    """In a fork: have the system kill this process when its parent ends, and end now if it already has."""
    if (prctl := _prctl()) is not None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(0)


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


def _reopen_for_reading(descriptor: int) -> bool:
    import fcntl

    try:
        is_read_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        if not is_read_only or not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return False
        own = os.open(f"/dev/fd/{descriptor}", os.O_RDONLY)
    except OSError:
        return False
    os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
    os.dup2(own, descriptor, inheritable=False)
    os.close(own)
    return True


@functools.cache
def _prctl() -> Callable[..., int] | None:
    """Return Linux's call. The parent looks it up, since a fork may inherit the dynamic loader's lock."""
    return getattr(ctypes.CDLL(None), "prctl", None) if sys.platform == "linux" else None
