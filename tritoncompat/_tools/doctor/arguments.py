"""The options of `doctor`, and the function that starts it."""

from __future__ import annotations

import argparse

from tritoncompat._tools.layout import options, output

SUMMARY = "find faults in this set-up, each with its cure"


def declare(parser: argparse.ArgumentParser) -> None:
    options.add_target(parser, default="the live GPUs")
    options.add_formats(parser)


def execute(args: argparse.Namespace) -> int:
    from tritoncompat._tools.doctor import command
    from tritoncompat._triton.targets import Target

    result = command.examine([Target.parse(spelling) for spelling in args.target])
    output.print_result(args, result, command.render)
    return 1 if result["faults"] else 0
