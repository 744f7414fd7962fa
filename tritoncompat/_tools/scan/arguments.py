"""The options of `scan`, and the function that starts it."""

from __future__ import annotations

import argparse
import json
import sys

from tritoncompat._base import secrets
from tritoncompat._tools import layout
from tritoncompat._tools.layout import options, output

SUMMARY = "find code that breaks on this Triton"


def declare(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The comment `# tritoncompat: ignore` silences a line. Files over 2 MiB are refused."
    options.add_target(parser, default="only what breaks on every GPU")
    options.add_formats(parser)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a Python file or a notebook, or a folder of them")
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="PATTERN",
        help="skip files and folders that match a name, a path or a glob, as in ruff; may be repeated",
    )
    parser.add_argument("--fix", action="store_true", help="rewrite in place what can be shown to keep its meaning")
    parser.add_argument("--diff", action="store_true", help="print the edits of --fix as a patch, and write nothing")


def execute(args: argparse.Namespace) -> int:
    from tritoncompat._tools.scan import command
    from tritoncompat._triton.targets import Target

    targets = [Target.parse(spelling) for spelling in args.target]
    result, patch = command.scan(args.paths, targets, fix=args.fix, diff=args.diff, exclude=args.exclude)
    # No secret is hidden in a patch: it must keep the file's own text, or it would not apply.
    if not args.diff:
        output.print_result(args, result, command.render)
    elif args.json:
        with output.writing():
            print(json.dumps({**secrets.hide_in(result), "diff": patch.decode(errors="replace")}, indent=2))
    else:
        with output.writing():
            sys.stdout.buffer.write(patch)
        for line in command.conclusion(secrets.hide_in(result)):
            print(layout.printable(line), file=sys.stderr)
    return 1 if result["findings"] else 0
