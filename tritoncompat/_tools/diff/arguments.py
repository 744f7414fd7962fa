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
    if saved.is_check(old) and saved.is_check(new):
        of_checks = command.compare_checks(old, new)
        output.print_result(args, of_checks, command.render_checks)
        return 1 if of_checks["changes"] else 0
    if saved.is_report(old) and saved.is_report(new):
        of_reports = command.compare_reports(old, new)
        output.print_result(args, of_reports, command.render_reports)
        return 1 if of_reports["changes"] else 0
    raise InputError(f"Of {args.old} and {args.new}, one is a report and the other a check. Name two of a kind.")
