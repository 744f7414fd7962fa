"""The `tritoncompat` command."""

from __future__ import annotations

import argparse
import contextlib
import errno
import functools
import io
import json
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tritoncompat import __version__
from tritoncompat._base import secrets, settings
from tritoncompat._shim.probes import catalogue
from tritoncompat._tools import layout
from tritoncompat._tools.report import command as report
from tritoncompat._triton.targets import Target
from tritoncompat.errors import InputError, TritonCompatError, UnsupportedError

_WITH_A_PROGRAM = ("check", "compare", "run", "warm")

if TYPE_CHECKING:
    from tritoncompat._tools.check.runner import Options, Progress


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 when clean, 1 with findings, and 2 on bad usage or input."""
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words.insert(0, "report")
    program: list[str] = []
    if words[0] in _WITH_A_PROGRAM and "--" in words:
        words, program = words[: words.index("--")], words[words.index("--") + 1 :]
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = _parse(words)
        args.program = program
        if words[0] in _WITH_A_PROGRAM and not hasattr(os, "fork"):
            raise UnsupportedError("This command needs Linux. On Windows, use WSL, or report, doctor and scan.")
        settings.probe_timeout()
        status: int = args.run(args)
    except TritonCompatError as error:
        return _refuse(words[0], str(error))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        where = error.filename or f"the temporary folder, {tempfile.gettempdir()}"
        return _refuse(words[0], f"There is no space left for {where}. Make room, or set TMPDIR to a larger disk.")
    except KeyboardInterrupt:
        return 130
    return status


def _refuse(command: str, reason: str) -> int:
    _tell(f"tritoncompat {command}: error: {reason}")
    return 2


def _tell(text: str) -> None:
    with contextlib.suppress(OSError):
        sys.stderr.write(layout.printable(secrets.hide(text), keep="\n") + "\n")  # at once, since threads share it
        sys.stderr.flush()


def _parse(words: Sequence[str]) -> argparse.Namespace:
    try:
        return _parser().parse_args(words)
    except SystemExit:
        with _output():  # argparse has printed the help or the version
            pass
        raise


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tritoncompat",
        description="Ask the installed Triton what it really does. With no command, print the report.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tritoncompat {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[Any], int], about: str, targets: str = "") -> tuple[Any, Any]:
        sub = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        sub.set_defaults(run=run)
        if targets:
            text = f"a GPU, such as sm_90, MI300X or cuda:0; may be repeated (default: {targets})"
            sub.add_argument("--target", action="append", default=[], metavar="T", help=text)
        formats = sub.add_mutually_exclusive_group()
        formats.add_argument("--json", action="store_true", help="print JSON")
        return sub, formats

    sub, formats = command(
        "report", _report, "show features, limits and defaults", "the live GPUs, else five common ones"
    )
    formats.add_argument("--markdown", action="store_true", help="print Markdown, for a bug report")
    sub.add_argument("--explain", metavar="FEATURE", help="show one feature's reasons and evidence")
    command("doctor", _doctor, "find faults in this set-up, each with its cure", "the live GPUs")
    sub, _ = command("scan", _scan, "find code that breaks on this Triton", "only what breaks on every GPU")
    sub.add_argument("paths", nargs="+", metavar="PATH", help="a Python file or a notebook, or a folder of them")
    sub.add_argument("--fix", action="store_true", help="rewrite in place what can be shown to keep its meaning")
    sub.add_argument("--diff", action="store_true", help="print the edits of --fix as a patch, and write nothing")
    sub.epilog = "The comment `# tritoncompat: ignore` silences a line. Files over 2 MiB are refused."
    sub, _ = command("diff", _diff, "compare two reports, or two checks, that were saved with --json")
    sub.add_argument("old", metavar="OLD.json")
    sub.add_argument("new", metavar="NEW.json")
    usage = "%(prog)s [OPTION]... -- (SCRIPT | -m MODULE) [ARGUMENT]..."
    about = "run a program with no GPU, and say whether each launch would work"
    sub, formats = command("check", _check, about, "the live GPUs, else five common ones")
    formats.add_argument("--markdown", action="store_true", help="print Markdown, for a pull request")
    _add_dry_run_options(sub)
    sub.usage = usage
    about = "say what another Triton does to a program: what fails, and on a GPU what is wrong or slower"
    sub, formats = command("compare", _compare, about, "the first live GPU, with a replay; else five common ones")
    formats.add_argument("--markdown", action="store_true", help="print Markdown, for a pull request")
    _add_compare_options(sub)
    _add_dry_run_options(sub)
    sub.usage = usage.replace("[OPTION]", "--triton T [--triton T]... [OPTION]")
    about = "run a program on its GPU, with our tuner in place of Triton's and launches that overflow lowered"
    sub = commands.add_parser("run", help=about, description=about, usage=usage, allow_abbrev=False)
    sub.set_defaults(run=_run)
    sub.add_argument(
        "--verify",
        action=argparse.BooleanOptionalAction,
        help="check each winner against reference builds, or compare it with nothing (default: with other configs)",
    )
    sub.add_argument("--budget", metavar="S", help="seconds that a new key may wait for compiles")
    sub.add_argument("--winners", type=_path, metavar="FILE", help="use the winners in this file, and add to it")
    sub.add_argument("--frozen", action="store_true", help="with --winners: never time a config")
    sub.add_argument("--bundle", type=_path, metavar="DIR", help="take compiled kernels from what `warm` has made")
    sub.add_argument("--launches", type=_path, metavar="FILE", help="compile this list's launches ahead, and add to it")
    sub, _ = command("warm", _warm, "compile all that a program needs into a bundle, with no GPU")
    sub.add_argument("--target", action="append", required=True, metavar="T", help="a GPU; may be repeated")
    sub.add_argument("--output", type=_path, required=True, metavar="DIR", help="a new or empty folder, or a bundle")
    _add_dry_run_options(sub)
    sub.usage = usage
    return parser


def _add_dry_run_options(sub: argparse.ArgumentParser) -> None:
    from_list = "add the program's launches to this list; with no program, take them from it"
    sub.add_argument("--launches", type=_path, metavar="FILE", help=from_list)
    sub.add_argument("--shapes-only", action="store_true", help="give large tensors no data, to run at real sizes")
    sub.add_argument("--timeout", type=_seconds, metavar="S", help="stop the program then, and report what was found")
    sub.add_argument("--allow-writes", action="store_true", help="let all of the program's writes be real")
    writable = "let the program's writes in this folder be real; may be repeated"
    sub.add_argument("--writable", action="append", default=[], type=_folder, metavar="PATH", help=writable)
    disk = (
        "the most that one run's writes, or recorded tensors, may take in the temporary folder (default: %(default)s)"
    )
    sub.add_argument("--max-disk", type=_gibibytes, default=8, metavar="GIB", help=disk)
    sub.add_argument("--no-compile", action="store_true", help="run torch.compile's regions eagerly, which is faster")


def _add_compare_options(sub: argparse.ArgumentParser) -> None:
    tritons = (
        "a version, a requirement or a folder; the first is the baseline, or with only one the installed Triton is"
    )
    sub.add_argument("--triton", action="append", required=True, metavar="T", help=tritons)
    slower = "fail if a launch takes more than X times as long (default: %(default)s)"
    sub.add_argument("--slower-than", type=_factor, default=1.2, metavar="X", help=slower)
    scripts = "write a script for each finding into this new folder; they hold your kernels and data"
    sub.add_argument("--reproduce", type=_path, metavar="DIR", help=scripts)


def _factor(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 1 <= (factor := float(text.rstrip("x×"))) < math.inf:
            return factor
    raise argparse.ArgumentTypeError(f"{text!r} is no factor of 1 or more. For 20% slower, write 1.2")


def _gibibytes(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < 2**30:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is no positive number of GiB")


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is no positive number of seconds")


def _path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it is empty. Name a path, or leave the option out")
    return text


def _folder(text: str) -> str:
    if os.path.lexists(_path(text)) and not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"{text!r} is no folder. Name the folder that holds it")
    return text


def _report(args: argparse.Namespace) -> int:
    features = list(catalogue.FEATURES) if args.explain is None else [catalogue.lookup(args.explain).name]
    targets = [Target.parse(spec) for spec in args.target]
    with _progress() as advance:
        data = report.collect(targets, features, advance)
    _print(args, data, functools.partial(report.explanation, feature=args.explain) if args.explain else report.render)
    return 0


def _doctor(args: argparse.Namespace) -> int:
    from tritoncompat._tools.doctor import command as doctor

    data = doctor.examine([Target.parse(spec) for spec in args.target])
    _print(args, data, doctor.render)
    return int(data["faults"] > 0)


def _scan(args: argparse.Namespace) -> int:
    from tritoncompat._tools.scan import command as scan

    data, patch = scan.scan(args.paths, [Target.parse(spec) for spec in args.target], fix=args.fix, diff=args.diff)
    if not args.diff:
        _print(args, data, scan.render)
    elif args.json:
        with _output():  # a patch must keep the file's own text, or it would not apply
            print(json.dumps(secrets.hide_in(data) | {"diff": patch.decode(errors="replace")}, indent=2))
    else:
        with _output():
            sys.stdout.buffer.write(patch)
        print(*map(layout.printable, scan.conclusion(secrets.hide_in(data))), sep="\n", file=sys.stderr)
    return int(bool(data["findings"]))


def _diff(args: argparse.Namespace) -> int:
    from tritoncompat._tools.diff import command as diff
    from tritoncompat._tools.diff import saved

    old, new = saved.load(args.old), saved.load(args.new)
    if saved.is_check(old) != saved.is_check(new):
        raise InputError(f"Of {args.old} and {args.new}, one is a report and the other a check. Name two of a kind.")
    compare, render = (diff.compare_checks, diff.render_checks) if saved.is_check(old) else (diff.compare, diff.render)
    data = compare(old, new)
    _print(args, data, render)
    return int(bool(data["changes"]))


def _compare(args: argparse.Namespace) -> int:
    from tritoncompat._tools.compare import command as compare
    from tritoncompat._tools.compare import page as compare_page

    request = compare.Request(args.triton, args.target, _dry_run_options(args), args.slower_than, args.reproduce)
    data = compare.compare(request, _status_line())
    _print(args, data, compare_page.render)
    return int(data["status"])


def _check(args: argparse.Namespace) -> int:
    from tritoncompat._tools.check import command as check
    from tritoncompat._tools.check import page as check_page

    return _dry_run(args, lambda options, *rest: check.check(options, args.target, *rest), check_page.render)


def _dry_run(args: argparse.Namespace, find: Callable[..., Any], render: Callable[[Any], list[layout.Block]]) -> int:
    from tritoncompat._tools.program import sandbox

    with sandbox.opened() as box, _status_line() as show:
        data = find(_dry_run_options(args), box, show)
    _print(args, data, render)
    return 128 + box.signals[0] if box.signals else int(data["status"])


def _dry_run_options(args: argparse.Namespace) -> Options:
    from tritoncompat._tools.check.runner import Options
    from tritoncompat._tools.program.workspace import FileOptions

    files = FileOptions(args.allow_writes, args.writable, int(args.max_disk * 2**30))
    return Options(args.program, files, args.launches, args.timeout, args.shapes_only, args.no_compile)


def _run(args: argparse.Namespace) -> int:
    from tritoncompat._tools.run import command as run

    options = {name: getattr(args, name) for name in ("verify", "budget", "winners", "frozen", "bundle", "launches")}
    run.run(args.program, **options)


def _warm(args: argparse.Namespace) -> int:
    from tritoncompat._tools.warm import command as warm

    return _dry_run(args, lambda options, *rest: warm.warm(options, args.target, args.output, *rest), warm.render)


def _print(args: argparse.Namespace, data: Any, render: Callable[[Any], Sequence[layout.Block]]) -> None:
    """Every command's result leaves through here, so that none shows a secret."""
    data = secrets.hide_in(data)
    with _output():
        if args.json:
            print(json.dumps(data, indent=2))
        elif getattr(args, "markdown", False):
            print(layout.markdown(render(data)), end="")
        else:
            layout.show(render(data))


@contextlib.contextmanager
def _output() -> Iterator[None]:
    if sys.stdout is None:
        raise InputError("Standard output is closed. Send it to a file, or to /dev/null.")
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
        if not isinstance(error, BrokenPipeError):  # a reader, such as `head`, that has enough
            raise InputError(f"Cannot write the output: {error.strerror}. Send it somewhere else.") from error


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda total: None
        return
    from rich.console import Console
    from rich.progress import Progress as ProgressBar

    with ProgressBar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Probing Triton", total=None)
        yield lambda total: bar.update(task, total=total, advance=1)


class _ProgressLines:
    """Progress for a log, as in CI: a line for each thing that is done, and nothing in between."""

    def update(self, text: str) -> None:
        pass

    def finish(self, text: str) -> None:
        _tell(text)


class _Spinner:
    """Progress for a terminal: one line that changes, and is gone when the result is printed."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show

    def update(self, text: str) -> None:
        self._show(layout.printable(text))

    finish = update


@contextlib.contextmanager
def _status_line() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _ProgressLines()
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting the program") as status:
        yield _Spinner(lambda text: status.update(Text(text)))
