"""Judge the corpus on each release of Triton, with no GPU: as it is on stock, and as under `tritoncompat run`.

Verdicts are kept. A later run repeats only those that failed under `run`, or whose program has been edited since.
"""

import argparse
import json
import sys
import time
from pathlib import Path

from tests.corpus import page, verdicts
from tests.corpus.packages import PACKAGES, RELEASES

PAGE = verdicts.ROOT / "docs/reference/corpus.md"
SHARE_TO_FIX = 0.9


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.corpus", description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help="the start of a name, such as fla-core-0.6")
    parser.add_argument("--triton", action="append", choices=RELEASES, help="judge on this release; may be repeated")
    parser.add_argument("--again", action="store_true", help="repeat the verdicts that are kept")
    parser.add_argument("--write", action="store_true", help=f"write {PAGE.name}, which needs every verdict")
    parser.add_argument("--folder", type=Path, default=verdicts.ROOT / ".tox/corpus-data", help="where all is kept")
    arguments = parser.parse_args()
    for start in arguments.packages:
        if not any(package.label.startswith(start) for package in PACKAGES):
            parser.error(f"no package starts with {start}. There are {', '.join(each.label for each in PACKAGES)}")
    if arguments.write and (arguments.packages or arguments.triton):
        parser.error("--write needs the whole corpus, so name no package and no release")
    return arguments


class Judge:
    """Keeps the packages, the releases of Triton, the compiled kernels and the JSON of each check in one folder."""

    def __init__(self, folder, again):
        self._folder = folder.resolve()
        self._again = again
        self.torch_versions = set()

    def verdict(self, package, release, *, as_run):
        mode = "run" if as_run else "stock"
        file = self._folder / "results" / f"{package.label}.{release}.{mode}.json"
        if not self._is_settled(file, package, as_run):
            started = time.monotonic()
            data = self._check(package, release, as_run)
            file.parent.mkdir(exist_ok=True)
            file.write_text(json.dumps({**data, "program": package.program.read_text()}))
            outcome = "; ".join(verdicts.verdict_of(data).causes) or "works"
            print(f"{package.label} on {release}, {mode} ({time.monotonic() - started:.0f} s): {outcome}", flush=True)
        data = json.loads(file.read_text())
        self.torch_versions.add(data["torch"]["version"].partition("+")[0])
        return verdicts.verdict_of(data)

    def _is_settled(self, file, package, as_run):
        if self._again or not file.exists():
            return False
        data = json.loads(file.read_text())
        if data["program"] != package.program.read_text():
            return False
        # No change of ours can cure stock.
        return not as_run or verdicts.verdict_of(data).works

    def _check(self, package, release, as_run):
        triton = verdicts.install(f"triton=={release}", self._folder / "triton" / f"triton-{release}")
        installed = verdicts.install(package.requirement, self._folder / "packages" / package.label)
        caches = {
            "TRITON_CACHE_DIR": str(self._folder / "cache/triton"),
            "TRITONCOMPAT_CACHE_DIR": str(self._folder / "cache/tritoncompat"),
        }
        data = verdicts.check(package.program, [triton, installed], as_run=as_run, variables=caches)
        if data["triton"]["version"] != release:
            raise RuntimeError(f"The check ran on Triton {data['triton']['version']}, not on {release}.")
        return data


def main():
    arguments = parse_arguments()
    judge = Judge(arguments.folder, arguments.again)
    results = {}
    for package in PACKAGES:
        if not package.label.startswith(tuple(arguments.packages) or ""):
            continue
        for release in arguments.triton or RELEASES:
            stock = judge.verdict(package, release, as_run=False)
            results[package, release] = (stock, judge.verdict(package, release, as_run=True))
    totals = page.totals(results)
    print(page.summary(totals))
    if arguments.write:
        PAGE.write_text(page.render(results, " and ".join(sorted(judge.torch_versions))))
    return int(totals.broken > 0 or totals.fixed < SHARE_TO_FIX * totals.failing)


if __name__ == "__main__":
    sys.exit(main())
