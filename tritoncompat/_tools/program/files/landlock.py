"""Have the kernel refuse a program's writes outside some folders. Landlock needs Linux 5.13, and no privilege."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import re
import struct
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tritoncompat.errors import UnsupportedError

T = TypeVar("T")

REFUSAL = re.compile("Permission denied|Invalid cross-device link|EACCES|attempt to write a readonly database")
"""Matches what programs say of a write that was refused. The kernel itself tells only an administrator."""

CURE = "--writable PATH allows such writes in one folder, and --allow-writes everywhere."

# From linux/landlock.h. The numbers of these system calls are the same on all common architectures.
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_FOR_VERSION = 1
_RULE_PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38

_WRITE_FILE = 1 << 1
_REMOVE_FILE = 1 << 5
_MAKE_FILE = 1 << 8
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 13))  # to remove or make an entry of any type
_MOVE = 1 << 13  # from version 2
_TRUNCATE = 1 << 14  # from version 3

# Devices and a process's own settings hold no files. Semaphores and shared tensors are files in /dev/shm.
_ALWAYS_ALLOWED = {
    "/dev": _WRITE_FILE,
    "/proc": _WRITE_FILE | _TRUNCATE,
    "/dev/shm": _WRITE_FILE | _TRUNCATE | _MAKE_FILE | _REMOVE_FILE,
}


def problem() -> str:
    """Say why this kernel cannot refuse writes, or return ""."""
    try:
        _version()
    except OSError as error:
        reasons = {errno.ENOSYS: "this kernel has no Landlock", errno.EOPNOTSUPP: "this kernel has Landlock turned off"}
        return reasons.get(error.errno or 0, f"Landlock is not allowed here ({error.strerror})")
    return ""


def caveat(reason: str) -> str:
    """Return what a page says of a run that had this `problem`."""
    return f"Writes by native code and by other programs were real, because {reason}."


def start_confined(start: Callable[[], T], writable: Iterable[str]) -> T:
    """Call `start`. The processes that it starts, and all of theirs, can write only in the `writable` folders."""

    def confine_and_start() -> T:
        try:
            _confine_this_thread(writable)
        except OSError as error:
            raise UnsupportedError(
                f"Landlock could not confine the program: {error.strerror}. With --allow-writes it runs unconfined."
            ) from error
        return start()

    # The restriction holds for one thread and for good, so that thread is used for nothing else.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(confine_and_start).result()


def _confine_this_thread(writable: Iterable[str]) -> None:
    version = _version()
    handled = _WRITE_FILE | _CHANGE_FOLDER | (_MOVE if version >= 2 else 0) | (_TRUNCATE if version >= 3 else 0)
    attributes = struct.pack("=Q", handled)
    with contextlib.ExitStack() as stack:
        ruleset = _call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
        stack.callback(os.close, ruleset)
        for path, rights in (_ALWAYS_ALLOWED | dict.fromkeys(writable, handled)).items():
            if os.path.isdir(path):
                folder = os.open(path, os.O_PATH)
                stack.callback(os.close, folder)
                rule = struct.pack("=Qi", rights & handled, folder)
                _call("syscall", _ADD_RULE, ruleset, _RULE_PATH_BENEATH, rule, 0)
        _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _call("syscall", _RESTRICT_SELF, ruleset, 0)


def _version() -> int:
    return _call("syscall", _CREATE_RULESET, 0, 0, _ASK_FOR_VERSION)


def _call(function: str, *args: int | bytes) -> int:
    """Call a function of the C library, and raise its error as Python would."""
    library = ctypes.CDLL(None, use_errno=True)
    result = int(library[function](*(ctypes.c_long(each) if isinstance(each, int) else each for each in args)))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
