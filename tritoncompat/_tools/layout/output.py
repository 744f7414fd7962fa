"""Print a command's result on standard output, and its progress and errors on standard error."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from tritoncompat._base import secrets
from tritoncompat._tools import layout
from tritoncompat.errors import InputError

Result = TypeVar("Result")


class Progress(Protocol):
    """Where a long command says how far it is."""

    def update(self, text: str) -> None:
        """Say what is being done now."""

    def finish(self, text: str) -> None:
        """Say that one part of the work is done."""


def print_result(args: argparse.Namespace, data: Result, render: Callable[[Result], Sequence[layout.Block]]) -> None:
    """Print a result in the format that the user chose. Every result leaves through here, so none shows a secret."""
    data = secrets.hide_in(data)
    with writing():
        if args.json:
            print(json.dumps(data, indent=2))
        elif args.markdown:
            print(layout.markdown(render(data)), end="")
        else:
            layout.show(render(data))


def tell(text: str) -> None:
    """Print a line on standard error."""
    line = layout.printable(secrets.hide(text), keep="\n") + "\n"
    with contextlib.suppress(OSError):
        sys.stderr.write(line)  # one write, so that the lines of several threads do not mix
        sys.stderr.flush()


@contextlib.contextmanager
def writing() -> Iterator[None]:
    """Flush what the block prints, and turn a failure to write it into a clear error."""
    if sys.stdout is None:
        raise InputError("Standard output is closed. Send it to a file, or to /dev/null.")
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        # Python would try to write the rest again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # A broken pipe only means that a reader, such as `head`, has read enough.
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot write the output: {error.strerror}. Send it somewhere else.") from error


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal. The function that is yielded advances it by one step, and takes the total."""
    if not sys.stderr.isatty():
        yield lambda total: None
        return
    from rich.console import Console
    from rich.progress import Progress as ProgressBar

    with ProgressBar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda total: bar.update(task, total=total, advance=1)


@contextlib.contextmanager
def status_line() -> Iterator[Progress]:
    """Show the progress of a user's program: a spinner on a terminal, and plain lines in a log."""
    if not sys.stderr.isatty():
        yield _LogLines()
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting the program") as status:
        yield _Spinner(lambda text: status.update(Text(text)))


class _LogLines:
    """Progress for a log, as in CI: a line for each thing that is done, and nothing in between."""

    def update(self, text: str) -> None:
        pass

    def finish(self, text: str) -> None:
        tell(text)


class _Spinner:
    """Progress for a terminal: one line that changes, and is gone when the result is printed."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show

    def update(self, text: str) -> None:
        self._show(layout.printable(text))

    def finish(self, text: str) -> None:
        self.update(text)
