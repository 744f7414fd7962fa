"""In the program of a dry run: report the errors that end it, or one of its threads or tests."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType, TracebackType

from tritoncompat._dry_run import records
from tritoncompat.errors import summary

RAISED_FOR = "tritoncompat_launch"
"""The attribute by which an error names the launch that it was raised for."""

_NOT_THE_USERS = ("triton", "tritoncompat", "torch", "runpy", "importlib", "_pytest", "pluggy", "threading")

_records: str | None = None


def watch(path: str) -> None:
    """From now on, write each stop to this file of records."""
    global _records
    _records = path
    show, show_in_thread = sys.excepthook, threading.excepthook

    def on_error(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        note(error)
        show(kind, error, trace)

    def on_error_in_thread(failure: threading.ExceptHookArgs) -> None:
        if isinstance(failure.exc_value, Exception):
            note(failure.exc_value)
        show_in_thread(failure)

    sys.excepthook, threading.excepthook = on_error, on_error_in_thread


def is_watching() -> bool:
    return _records is not None


def note(error: BaseException) -> None:
    if _records is None:
        return
    if launch := launch_behind(error):
        records.write(_records, records.Uncaught(launch))
    frames = list(traceback.walk_tb(error.__traceback__))
    places = [
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in [each for each in frames if _is_users(each[0])] or frames
    ]
    records.write(_records, records.Stopped(summary(error), places[-1] if places else ""))


def launch_behind(error: BaseException) -> str:
    """Return the launch whose error this is, or was raised in handling. Else ""."""
    return next((vars(each)[RAISED_FOR] for each in _chain(error) if RAISED_FOR in vars(each)), "")


def caller() -> str:
    """Return the innermost place of the user's code on the stack."""
    frames = (each for each in traceback.walk_stack(None) if _is_users(each[0]))
    return next((f"{frame.f_code.co_filename}:{line}" for frame, line in frames), "")


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _is_users(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS
