"""The options of `report`, and the function that starts it."""

from __future__ import annotations

import argparse
import functools

from tritoncompat._tools.layout import options, output

SUMMARY = "show features, limits and defaults"


def declare(parser: argparse.ArgumentParser) -> None:
    options.add_target(parser, default="the live GPUs, else five common ones")
    options.add_formats(parser, markdown_for="a bug report")
    parser.add_argument("--explain", metavar="FEATURE", help="show one feature's reasons and evidence")


def execute(args: argparse.Namespace) -> int:
    from tritoncompat._shim.probes import catalogue
    from tritoncompat._tools.report import command, page
    from tritoncompat._triton.targets import Target

    features = list(catalogue.FEATURES) if args.explain is None else [catalogue.lookup(args.explain).name]
    targets = [Target.parse(spelling) for spelling in args.target]
    with output.progress_bar("Probing Triton") as advance:
        report = command.collect(targets, features, advance)
    if args.explain is None:
        output.print_result(args, report, page.render)
    else:
        output.print_result(args, report, functools.partial(page.explanation, feature=args.explain))
    return 0
