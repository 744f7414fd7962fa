"""Report what ends the program or one of its workers or tests, and what the dry run does not get to see."""

from __future__ import annotations

import functools
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType, TracebackType
from typing import TYPE_CHECKING

from tritoncompat._base import patching
from tritoncompat._base.imports import after_import
from tritoncompat._base.messages import needs_a_gpu, summary
from tritoncompat._base.processes.child import describe_ending
from tritoncompat._tools.check import records

if TYPE_CHECKING:
    from multiprocessing.popen_fork import Popen
    from multiprocessing.process import BaseProcess

_RAISED_FOR = "tritoncompat_launch"  # the attribute in which an error names its launch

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
_cure_of: Callable[[str], str] | None = None


def watch(path: str) -> None:
    """From now on, write each stop to this file of records."""
    global _records
    _records = path

    def on_error(
        show: Callable[..., None], kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        note(error)
        show(kind, error, trace)

    def on_error_in_thread(show: Callable[..., None], failure: threading.ExceptHookArgs) -> None:
        if isinstance(failure.exc_value, Exception):
            note(failure.exc_value)
        show(failure)

    patching.wrap(patching.FOR_GOOD, sys, "excepthook", on_error)
    patching.wrap(patching.FOR_GOOD, threading, "excepthook", on_error_in_thread)
    after_import("multiprocessing.process", _watch_processes)


def ask_for_cures(cure_of: Callable[[str], str]) -> None:
    """From now on, `cure_of` gets the error of each stop, and says how `run` cures it. That needs Triton."""
    global _cure_of
    _cure_of = cure_of


def _watch_processes() -> None:
    """Watch the workers of `multiprocessing`, which print their errors themselves. A parent need never notice."""

    def note_error(run: Callable[[], None]) -> None:
        try:
            run()
        except Exception as error:
            note(error)
            raise

    def in_worker(bootstrap: Callable[..., int], process: BaseProcess, *args: object, **kwargs: object) -> int:
        vars(process)["run"] = functools.partial(note_error, process.run)
        return bootstrap(process, *args, **kwargs)

    def in_parent(start: Callable[[BaseProcess], None], process: BaseProcess) -> None:
        start(process)
        _watch_exit(vars(process)["_popen"], process.name, caller())

    base = sys.modules["multiprocessing.process"].BaseProcess
    patching.wrap(patching.FOR_GOOD, base, "_bootstrap", in_worker)
    patching.wrap(patching.FOR_GOOD, base, "start", in_parent)


def _watch_exit(handle: Popen, name: str, place: str) -> None:
    """Report a worker that ends with a status other than 0, unless its parent has sent it a signal."""
    poll = handle.poll
    send_signal = handle._send_signal  # type: ignore[attr-defined]

    def poll_and_note(flag: int = os.WNOHANG) -> int | None:
        was_running = handle.returncode is None
        status = poll(flag)
        if was_running and status and _records is not None:
            records.write(_records, records.Stopped(f"the process {name} ended with {describe_ending(status)}", place))
        return status

    def end_on_purpose(number: int) -> None:
        vars(handle)["poll"] = poll
        send_signal(number)

    vars(handle).update(poll=poll_and_note, _send_signal=end_on_purpose)


def is_watching() -> bool:
    """Say whether this process belongs to a dry run."""
    return _records is not None


def note(error: BaseException) -> None:
    """Report an error that has ended the program, or one of its threads, workers or tests."""
    if _records is None:
        return
    if launch := launch_behind(error):
        records.write(_records, records.Uncaught(launch))
    places = [_place(frame, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    place = place_of(error) or (places[-1] if places else "")
    cure = "" if _cure_of is None else _cure_of(summary(error))
    records.write(_records, records.Stopped(summary(error), place, needs_a_gpu(error), under_run=cure))


def place_of(error: BaseException) -> str:
    """Return the innermost place of the user's code that an error has come through, or ""."""
    places = [_place(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if _is_users(frame)]
    return places[-1] if places else ""


def note_unseen(kind: str, what: str, at: str | None = None) -> None:
    """Report, once, something in which this run differs from a real one. By default it is at the user's line."""
    record = records.Unseen(kind, what, caller() if at is None else at)
    if _records is not None and record not in _unseen:
        _unseen.add(record)
        records.write(_records, record)


def raised_for(error: Exception, launch: records.Launched) -> Exception:
    """Note in an error which launch it is raised for, and return it."""
    vars(error)[_RAISED_FOR] = launch.launch_place
    return error


def launch_behind(error: BaseException) -> str:
    """Return the launch whose error this is, or was raised in handling. Else ""."""
    return next((vars(each)[_RAISED_FOR] for each in _chain(error) if _RAISED_FOR in vars(each)), "")


def caller() -> str:
    """Return the innermost place of the user's code on the stack."""
    return next((_place(frame, line) for frame, line in traceback.walk_stack(sys._getframe()) if _is_users(frame)), "")


def _place(frame: FrameType, line: int) -> str:
    return f"{frame.f_code.co_filename}:{line}"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _is_users(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS
