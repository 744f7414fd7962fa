"""The options of `run`, and the function that starts it."""

from __future__ import annotations

import argparse

from tritoncompat._tools.layout import options

SUMMARY = "run a program on its GPU, with polyfills for other Triton releases, our tuner, and rescues of launches"


def declare(parser: argparse.ArgumentParser) -> None:
    parser.usage = options.PROGRAM_USAGE
    parser.add_argument(
        "--verify",
        action=argparse.BooleanOptionalAction,
        help="check each winner against reference builds, or compare it with nothing (default: with other configs)",
    )
    parser.add_argument("--budget", metavar="S", help="seconds that a new key may wait for compiles")
    parser.add_argument(
        "--winners", type=options.path, metavar="FILE", help="use the winners in this file, and add to it"
    )
    parser.add_argument("--frozen", action="store_true", help="with --winners: never time a config")
    parser.add_argument(
        "--bundle", type=options.path, metavar="DIR", help="take compiled kernels from what `warm` has made"
    )
    parser.add_argument(
        "--launches", type=options.path, metavar="FILE", help="compile this list's launches ahead, and add to it"
    )
    parser.add_argument("--no-polyfills", action="store_true", help="do not fill in what this Triton lacks")


def execute(args: argparse.Namespace) -> int:
    from tritoncompat._tools.run import command

    command.run(
        args.program,
        verify=args.verify,
        budget=args.budget,
        winners=args.winners,
        frozen=args.frozen,
        bundle=args.bundle,
        launches=args.launches,
        polyfills=not args.no_polyfills,
    )
