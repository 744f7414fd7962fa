"""In the program of a dry run: report what ends it or one of its workers or tests, and what it does not get to see."""

from __future__ import annotations

import functools
import sys
import threading
import traceback
from collections.abc import Iterator
from types import FrameType, TracebackType
from typing import Any

from tritoncompat._base.imports import after_import
from tritoncompat._base.messages import needs_a_gpu, summary
from tritoncompat._base.processes.child import describe_ending
from tritoncompat._tools.check import records

_RAISED_FOR = "tritoncompat_launch"

_NOT_THE_USERS = (
    "triton",
    "tritoncompat",
    "torch",
    "runpy",
    "importlib",
    "_pytest",
    "pluggy",
    "threading",
    "contextlib",
)

_records: str | None = None
_unseen: set[records.Unseen] = set()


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
    after_import("multiprocessing.process", _watch_processes)


def _watch_processes() -> None:
    """A worker of `multiprocessing` prints its error itself, and its parent need never look at its exit status."""
    kind: Any = sys.modules["multiprocessing.process"].BaseProcess
    bootstrap, start = kind._bootstrap, kind.start

    def in_worker(process: Any, *args: Any, **kwargs: Any) -> Any:
        run = process.run

        def watched() -> None:
            try:
                run()
            except Exception as error:
                note(error)
                raise

        process.run = watched
        return bootstrap(process, *args, **kwargs)

    @functools.wraps(start)
    def in_parent(process: Any) -> None:
        start(process)
        _watch_exit(process._popen, process.name, caller())

    kind._bootstrap, kind.start = in_worker, in_parent


def _watch_exit(handle: Any, name: str, place: str) -> None:
    poll, send = handle.poll, handle._send_signal

    def poll_and_note(*args: Any, **kwargs: Any) -> Any:
        is_running, status = handle.returncode is None, poll(*args, **kwargs)
        if is_running and status and _records is not None:
            records.write(_records, records.Stopped(f"the process {name} ended with {describe_ending(status)}", place))
        return status

    def end_on_purpose(number: int) -> None:
        handle.poll = poll
        send(number)

    handle.poll, handle._send_signal = poll_and_note, end_on_purpose


def is_watching() -> bool:
    return _records is not None


def note(error: BaseException) -> None:
    if _records is None:
        return
    if launch := launch_behind(error):
        records.write(_records, records.Uncaught(launch))
    frames = [f"{frame.f_code.co_filename}:{line}" for frame, line in traceback.walk_tb(error.__traceback__)]
    records.write(
        _records, records.Stopped(summary(error), place_of(error) or "".join(frames[-1:]), needs_a_gpu(error))
    )


def place_of(error: BaseException) -> str:
    """Return the innermost place of the user's code that an error has come through, or ""."""
    frames = [each for each in traceback.walk_tb(error.__traceback__) if _is_users(each[0])]
    return next((f"{frame.f_code.co_filename}:{line}" for frame, line in reversed(frames)), "")


def note_unseen(kind: str, what: str, at: str | None = None) -> None:
    record = records.Unseen(kind, what, caller() if at is None else at)
    if _records is not None and record not in _unseen:
        _unseen.add(record)
        records.write(_records, record)


def raised_for(error: Exception, launch: records.Launched) -> Exception:
    """Return the error, which now names the launch that it is raised for."""
    vars(error)[_RAISED_FOR] = launch.launch_place
    return error


def launch_behind(error: BaseException) -> str:
    """Return the launch whose error this is, or was raised in handling. Else ""."""
    return next((vars(each)[_RAISED_FOR] for each in _chain(error) if _RAISED_FOR in vars(each)), "")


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
