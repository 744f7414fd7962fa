"""The options of `warm`, and the function that starts it."""

from __future__ import annotations

import argparse
import functools

from tritoncompat._tools.check.arguments import declare_dry_run, declare_verbose, dry_run_options
from tritoncompat._tools.layout import options, output

SUMMARY = "compile all that a program needs into a bundle, with no GPU"


def declare(parser: argparse.ArgumentParser) -> None:
    parser.usage = options.PROGRAM_USAGE
    options.add_formats(parser)
    parser.add_argument("--target", action="append", required=True, metavar="T", help="a GPU; may be repeated")
    parser.add_argument(
        "--output", type=options.path, required=True, metavar="DIR", help="a new or empty folder, or a bundle"
    )
    declare_verbose(parser)
    declare_dry_run(parser, always_as_run=True)  # a bundle is for `run`, so it needs the kernels of `run`


def execute(args: argparse.Namespace) -> int:
    from tritoncompat._tools.program import sandbox
    from tritoncompat._tools.warm import command

    with sandbox.opened() as box, output.status_line() as progress:
        result = command.warm(dry_run_options(args), args.target, args.output, box, progress)
    output.print_result(args, result, functools.partial(command.render, verbose=args.verbose))
    return 128 + box.signals[0] if box.signals else result["status"]
