"""The `tritoncompat` command: choose a subcommand, run it, and turn its errors into an exit status.

Each subcommand's folder has a module `arguments`, which declares its options and starts it. All of these are imported
on every start, so they import what does the work only inside `execute`.
"""

from __future__ import annotations

import argparse
import errno
import io
import os
import sys
import tempfile
from collections.abc import Sequence
from typing import Protocol

from tritoncompat import __version__
from tritoncompat._base import settings
from tritoncompat._tools.check import arguments as check
from tritoncompat._tools.compare import arguments as compare
from tritoncompat._tools.diff import arguments as diff
from tritoncompat._tools.doctor import arguments as doctor
from tritoncompat._tools.layout import output
from tritoncompat._tools.report import arguments as report
from tritoncompat._tools.run import arguments as run
from tritoncompat._tools.scan import arguments as scan
from tritoncompat._tools.warm import arguments as warm
from tritoncompat.errors import TritonCompatError, UnsupportedError


class Command(Protocol):
    """What the module `arguments` of a subcommand has."""

    SUMMARY: str

    def declare(self, parser: argparse.ArgumentParser) -> None: ...

    def execute(self, args: argparse.Namespace) -> int: ...


_COMMANDS: dict[str, Command] = {
    "report": report,
    "doctor": doctor,
    "scan": scan,
    "diff": diff,
    "check": check,
    "compare": compare,
    "run": run,
    "warm": warm,
}
# These get the words after `--` as `args.program`.
_WITH_A_PROGRAM = ("check", "compare", "run", "warm")

_BAD_INPUT = 2
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 when clean, 1 with findings, and 2 on bad usage or input."""
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words.insert(0, "report")
    name = words[0]
    _prepare_streams()
    try:
        args = _parse(words)
        if name in _WITH_A_PROGRAM and not hasattr(os, "fork"):
            raise UnsupportedError("This command needs Linux. On Windows, use WSL, or report, doctor and scan.")
        settings.probe_timeout()  # raises for a bad value, before any work is done
        return _COMMANDS[name].execute(args)
    except TritonCompatError as error:
        return _refuse(name, str(error))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        where = error.filename or f"the temporary folder, {tempfile.gettempdir()}"
        return _refuse(name, f"There is no space left for {where}. Make room, or set TMPDIR to a larger disk.")
    except KeyboardInterrupt:
        return _INTERRUPTED


def _prepare_streams() -> None:
    """Make printing safe where standard error is closed, or where standard output cannot encode every character."""
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _refuse(command: str, reason: str) -> int:
    output.tell(f"tritoncompat {command}: error: {reason}")
    return _BAD_INPUT


def _parse(words: list[str]) -> argparse.Namespace:
    program: list[str] = []
    if words[0] in _WITH_A_PROGRAM and "--" in words:
        separator = words.index("--")
        program = words[separator + 1 :]
        words = words[:separator]
    try:
        args = _parser().parse_args(words)
    except SystemExit:
        # argparse has printed the help or the version. Flush it here, where a failure to write is reported.
        with output.writing():
            pass
        raise
    args.program = program
    return args


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tritoncompat",
        description="Ask the installed Triton what it really does. With no command, print the report.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tritoncompat {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        command.declare(
            subparsers.add_parser(name, help=command.SUMMARY, description=command.SUMMARY, allow_abbrev=False)
        )
    return parser
