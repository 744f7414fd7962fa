"""What restoring memory and comparing winners cost, on a GPU, beside a checkout that does neither.

    python -m benchmarks.defaults OTHER_CHECKOUT [ROUNDS]

It times the first step of `benchmarks.ranks model` from empty caches, with and without a launch list.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.common import in_turns, package_of
from benchmarks.ranks import Start, start

CASES = ("run", "list")


def starts_of(checkout: Path, root: Path) -> list[Start]:
    print(checkout, flush=True)
    folder = Path(tempfile.mkdtemp(dir=root))
    return [start("model", case, folder, checkout) for case in CASES]


def main(other: Path, rounds: int, root: Path) -> None:
    checkouts = {"other": other.resolve(), "ours": Path.cwd()}
    samples = in_turns(rounds, {name: lambda path=path: starts_of(path, root) for name, path in checkouts.items()})
    for number, case in enumerate(CASES):
        for measure in ("from_call", "from_process"):
            theirs, ours = (
                statistics.median(getattr(row[number], measure) for row in samples[name]) for name in samples
            )
            print(f"{case}, {measure}: {ours:.2f} s against {theirs:.2f} s, {ours / theirs:.3f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, package_of(sys.argv[1]) as other:
        main(other, int(sys.argv[2]) if sys.argv[2:] else 3, Path(name))
