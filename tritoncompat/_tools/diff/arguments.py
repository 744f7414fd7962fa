"""The options of `diff`, and the function that starts it."""

from __future__ import annotations

import argparse

from tritoncompat._tools.layout import options, output
from tritoncompat.errors import InputError

SUMMARY = "compare two reports, or two checks, that were saved with --json"


def declare(parser: argparse.ArgumentParser) -> None:
    options.add_formats(parser)
    parser.add_argument("old", metavar="OLD.json")
    parser.add_argument("new", metavar="NEW.json")


def execute(args: argparse.Namespace) -> int:
    from tritoncompat._tools.diff import command, saved

    old = saved.load(args.old)
    new = saved.load(args.new)
    if saved.is_check(old) != saved.is_check(new):
        raise InputError(f"Of {args.old} and {args.new}, one is a report and the other a check. Name two of a kind.")
    if saved.is_check(old):
        result = command.compare_checks(old, new)
        output.print_result(args, result, command.render_checks)
    else:
        result = command.compare(old, new)
        output.print_result(args, result, command.render)
    return 1 if result["changes"] else 0
