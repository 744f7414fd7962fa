"""The options of `compare`, and the function that starts it."""

from __future__ import annotations

import argparse
import functools

from tritoncompat._tools.check.arguments import declare_dry_run, dry_run_options
from tritoncompat._tools.layout import options, output

SUMMARY = (
    "say what another Triton does to a program: what fails or changes its meaning, and on a GPU what is wrong or slower"
)


def declare(parser: argparse.ArgumentParser) -> None:
    parser.usage = options.PROGRAM_USAGE.replace("[OPTION]", "--triton T [--triton T]... [OPTION]")
    options.add_target(parser, default="the first live GPU, with a replay; else five common ones")
    options.add_formats(parser, markdown_for="a pull request")
    parser.add_argument(
        "--triton",
        action="append",
        required=True,
        metavar="T",
        help="a version, a requirement or a folder; the first is the baseline (with only one, the installed Triton)",
    )
    parser.add_argument(
        "--slower-than",
        type=options.factor,
        default=1.2,
        metavar="X",
        help="fail if a launch takes more than X times as long (default: %(default)s)",
    )
    parser.add_argument(
        "--reproduce",
        type=options.path,
        metavar="DIR",
        help="write a script for each finding into this new folder; they hold your kernels and data",
    )
    parser.add_argument("--verbose", action="store_true", help="also show registers, speed-ups and other small changes")
    declare_dry_run(parser)


def execute(args: argparse.Namespace) -> int:
    from tritoncompat._tools.compare import command, page

    request = command.Request(args.triton, args.target, dry_run_options(args), args.slower_than, args.reproduce)
    result = command.compare(request, output.status_line())
    output.print_result(args, result, functools.partial(page.render, verbose=args.verbose))
    return int(result["status"])
