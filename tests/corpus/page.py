"""Write docs/reference/corpus.md from the verdicts."""

import textwrap
from collections import defaultdict
from dataclasses import dataclass

from tests.corpus.packages import PACKAGES, RELEASES, TARGET

INTRODUCTION = f"""\
# Corpus

Real packages from PyPI, each with a small program in `tests/corpus/programs` as its user would write it, on four
releases of Triton. **For this table the kernels were compiled and checked for {TARGET}, and not launched.** Stock
is the verdict of [`check`](../guides/check.md), and `run` that of `check --as-run`. So "works" says that the program
ran to its end, and that each of its launches compiles and fits. It says nothing of the results, or of the package's
other operators. [Some were also launched](#what-was-also-launched).
"""

LAUNCHED = """\
## What was also launched

Eight were also launched under `run` on Hopper with torch 2.11, and their results compared with a reference in torch:
flash-attention-softmax-n, bitsandbytes, openai-whisper, torchao 0.7.0, mlstm-kernels, gemlite, and both versions of
fla-core. That was a separate run, which the command below does not repeat.

| Triton | Packages | Result |
| --- | --- | --- |
| 3.9.0 | All eight | Right |
| 3.6.0 | openai-whisper, and mlstm-kernels with LLVM's optimiser off | Right |
| 3.1.0 | All eight | Right |
"""

REPEATING = """\
## Repeating it

```sh
tox run -e corpus                               # judge what has no verdict yet, or failed under run
tox run -e corpus -- gemlite --triton 3.3.1     # a part
tox run -e corpus -- --again --write            # all of it anew, and then this page
```

It downloads the four releases and the packages, which take a few gigabytes. The exit status is 1 if `run` breaks a
program, or fixes under 90% of stock's failures. To add a package, give it a line in
[packages.py](../../tests/corpus/packages.py) and a program.
"""


@dataclass(frozen=True)
class Totals:
    """Counts of pairs of a package and a release."""

    judged: int
    failing: int
    fixed: int
    broken: int


def totals(verdicts):
    """Count `verdicts`, which has stock's verdict and that of `run` for each pair of a package and a release."""
    return Totals(
        judged=len(verdicts),
        failing=sum(not stock.works for stock, _ in verdicts.values()),
        fixed=sum(not stock.works and run.works for stock, run in verdicts.values()),
        broken=sum(stock.works and not run.works for stock, run in verdicts.values()),
    )


def summary(counts):
    share = f" ({counts.fixed / counts.failing:.0%})" if counts.failing else ""
    return (
        f"Of {counts.judged} pairs of a package and a release, {counts.failing} fail on stock. `run` fixes "
        f"{counts.fixed} of those{share}, and breaks {counts.broken or 'none'} of the others."
    )


def render(verdicts, torch):
    """Return the page. `torch` is the version that the programs ran with."""
    rows = [
        [package.name, package.version, str(package.year), *(_cell(*verdicts[package, each]) for each in RELEASES)]
        for package in PACKAGES
    ]
    result = f"{summary(totals(verdicts))} All ran with torch {torch}. A cell has stock's verdict, and then that of "
    result += "`run` where it differs."
    sections = [
        INTRODUCTION,
        textwrap.fill(result, 120) + "\n",
        _table(["Package", "Version", "Year", *(f"Triton {release}" for release in RELEASES)], rows),
        "## What still fails under run\n",
        _causes({pair: run for pair, (_, run) in verdicts.items()}),
        "## Why stock fails\n",
        "These are the errors that a program meets first. Others may lie behind them.\n",
        _causes({pair: stock for pair, (stock, _) in verdicts.items()}),
        LAUNCHED,
        REPEATING,
    ]
    return "\n".join(sections)


def _cell(stock, run):
    if stock.works:
        return "works" if run.works else "works; **fails under `run`**"
    return "fails; **works under `run`**" if run.works else "fails"


def _causes(verdicts):
    releases = defaultdict(list)
    for (package, release), verdict in verdicts.items():
        for cause in verdict.causes:
            releases[package, cause].append(release)
    rows = [
        [f"{package.name} {package.version}", ", ".join(where), "`" + cause.replace("`", "'").replace("|", "\\|") + "`"]
        for (package, cause), where in releases.items()
    ]
    return _table(["Package", "Triton", "Error"], rows) if rows else "Nothing.\n"


def _table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
