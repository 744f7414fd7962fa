"""Options that several commands share, and the functions that parse their values."""

from __future__ import annotations

import argparse
import math
import os

PROGRAM_USAGE = "%(prog)s [OPTION]... -- (SCRIPT | -m MODULE) [ARGUMENT]..."


def add_target(parser: argparse.ArgumentParser, default: str) -> None:
    """Add `--target`. `default` says in words which GPUs the command uses without it."""
    text = f"a GPU, such as sm_90, MI300X or cuda:0; may be repeated (default: {default})"
    parser.add_argument("--target", action="append", default=[], metavar="T", help=text)


def add_formats(parser: argparse.ArgumentParser, *, markdown_for: str | None = None) -> None:
    """Add `--json`, and also `--markdown` if `markdown_for` says what that is good for."""
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    if markdown_for is None:
        parser.set_defaults(markdown=False)
    else:
        formats.add_argument("--markdown", action="store_true", help=f"print Markdown, for {markdown_for}")


def factor(text: str) -> float:
    value = _number(text.rstrip("x×"))
    if not 1 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is no factor of 1 or more. For 20% slower, write 1.2")
    return value


def gibibytes(text: str) -> float:
    value = _number(text)
    if not 0 < value < 2**30:
        raise argparse.ArgumentTypeError(f"{text!r} is no positive number of GiB")
    return value


def seconds(text: str) -> float:
    value = _number(text)
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is no positive number of seconds")
    return value


def path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it is empty. Name a path, or leave the option out")
    return text


def folder(text: str) -> str:
    """Accept the path of a folder, which need not exist yet."""
    if os.path.lexists(path(text)) and not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"{text!r} is no folder. Name the folder that holds it")
    return text


def _number(text: str) -> float:
    """Parse a number. Return NaN, which lies in no range, if the text is not a number."""
    try:
        return float(text)
    except ValueError:
        return math.nan
