"""The options of `check`, and the function that starts it."""

from __future__ import annotations

import argparse
import functools
from typing import TYPE_CHECKING

from tritoncompat._tools.layout import options, output

if TYPE_CHECKING:
    from tritoncompat._tools.check.runner import Options

SUMMARY = "run a program with no GPU, and say whether each launch would work"


def declare(parser: argparse.ArgumentParser) -> None:
    parser.usage = options.PROGRAM_USAGE
    options.add_target(parser, default="the live GPUs, else five common ones")
    options.add_formats(parser, markdown_for="a pull request")
    declare_verbose(parser)
    declare_dry_run(parser)


def declare_verbose(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--verbose", action="store_true", help="list every kernel with its registers, and those never launched"
    )


def declare_dry_run(parser: argparse.ArgumentParser, *, always_as_run: bool = False) -> None:
    """Add the options of every command that runs a program with no GPU: `check`, `compare` and `warm`."""
    if always_as_run:
        parser.set_defaults(as_run=True)
    else:
        parser.add_argument(
            "--as-run",
            action="store_true",
            help="judge the program as `run` would run it: with our tuner, the rescues and the polyfills",
        )
    parser.add_argument(
        "--launches",
        type=options.path,
        metavar="FILE",
        help="add the program's launches to this list; with no program, take them from it",
    )
    parser.add_argument("--shapes-only", action="store_true", help="give large tensors no data, to run at real sizes")
    parser.add_argument(
        "--timeout", type=options.seconds, metavar="S", help="stop the program then, and report what was found"
    )
    parser.add_argument("--allow-writes", action="store_true", help="let all of the program's writes be real")
    parser.add_argument(
        "--writable",
        action="append",
        default=[],
        type=options.folder,
        metavar="PATH",
        help="let the program's writes in this folder be real; may be repeated",
    )
    parser.add_argument(
        "--max-disk",
        type=options.gibibytes,
        default=8,
        metavar="GIB",
        help="the most that one run's writes, or recorded tensors, may take in the temporary folder "
        "(default: %(default)s)",
    )
    parser.add_argument(
        "--no-compile", action="store_true", help="run torch.compile's regions eagerly, which is faster"
    )


def dry_run_options(args: argparse.Namespace) -> Options:
    """Gather the values of the options that `declare_dry_run` adds."""
    from tritoncompat._tools.check.runner import Options
    from tritoncompat._tools.program.workspace import FileOptions

    files = FileOptions(args.allow_writes, args.writable, int(args.max_disk * 2**30))
    return Options(args.program, files, args.launches, args.timeout, args.shapes_only, args.no_compile, args.as_run)


def execute(args: argparse.Namespace) -> int:
    from tritoncompat._tools.check import command, page
    from tritoncompat._tools.program import sandbox

    with sandbox.opened() as box, output.status_line() as progress:
        result = command.check(dry_run_options(args), args.target, box, progress)
    output.print_result(args, result, functools.partial(page.render, verbose=args.verbose))
    return 128 + box.signals[0] if box.signals else result["status"]
