"""Make the support page from real reports: `save FILE` on each build, then `write FOLDER` or `check FOLDER`."""

import difflib
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from tritoncompat._shim.probes.catalogue import FEATURES
from tritoncompat._tools.layout import Heading, Table, markdown
from tritoncompat._tools.report.result import Report

PAGE = Path(__file__).parent / "reference/support.md"
TARGETS = ("sm_80", "sm_90", "sm_100", "sm_120", "gfx942", "gfx950")
INTRODUCTION = """\
# Features and support

Each cell names the releases of Triton that have a feature natively, and in parentheses those that emulate it without
the hardware. The cells come from compiling, and [only sm_90 has been run](targets.md#what-was-run-where).

`docs/support_table.py` makes this page from a real report of each build. The library never reads it."""

# How a cell shows the releases that give each answer.
_FORMATS = {"native": "{}", "on": "{}", "emulated": "({})", "unsupported": "", "off": ""}

Answers = dict[tuple[str, str], str]
"""What one build says, by the row and the target."""


def save(file: Path) -> None:
    command = [sys.executable, "-m", "tritoncompat", "--json", *(f"--target={target}" for target in TARGETS)]
    cache = {"TRITONCOMPAT_CACHE_DIR": os.environ.get("TEST_CACHE_DIR", "")}
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(subprocess.check_output(command, env=os.environ | cache))


def answers_of(report: Report) -> Answers:
    answers = {}
    for target in TARGETS:
        found = report["targets"][target]
        answers["Compiles at all", target] = found["compiles"]["status"]
        for name in FEATURES:
            answers[f"`{name}`", target] = found["features"][name]["status"]
        answers["Default `num_stages`", target] = str(found["options"]["num_stages"])
        for name in ("async_copy", "buffer_ops"):
            answers[f"`{name}` is on by default", target] = "on" if found["enabled"][name] else "off"
    return answers


def cell(by_release: dict[str, str]) -> str:
    """Write the answers of all releases, from the oldest, as ranges such as "(3.2), 3.3+"."""
    newest = list(by_release)[-1]
    parts = []
    for answer, group in itertools.groupby(by_release, key=by_release.get):
        releases = list(group)
        if len(releases) == len(by_release):
            span = "all"
        elif releases[-1] == newest:
            span = f"{releases[0]}+"
        elif len(releases) == 1:
            span = releases[0]
        else:
            span = f"{releases[0]} to {releases[-1]}"
        parts.append(_FORMATS.get(answer, f"{answer} in {{}}").format(span))
    return ", ".join(filter(None, parts)) or "none"


def differences(fork: Answers, upstream: Answers) -> Iterator[list[str]]:
    for (row, target), answer in fork.items():
        if answer != upstream[row, target]:
            yield [row, target, answer, upstream[row, target]]


def page(folder: Path) -> str:
    builds = {}
    for file in folder.glob("*.json"):
        report = json.loads(file.read_text())
        version = tuple(map(int, report["triton"]["distribution_version"].split(".")))
        builds[version, report["triton"]["distribution"]] = answers_of(report)
    if not builds:
        sys.exit(f"{folder} has no reports. Run the whole matrix first.")
    releases = {}
    forks = {}
    for (version, distribution), answers in sorted(builds.items()):
        release = f"{version[0]}.{version[1]}"
        if distribution == "triton":
            releases[release] = answers
        else:
            forks[f"{distribution} {'.'.join(map(str, version))}", release] = answers

    rows = [["Feature", *TARGETS]]
    for row in dict.fromkeys(row for row, _ in next(iter(releases.values()))):
        columns = ({release: answers[row, target] for release, answers in releases.items()} for target in TARGETS)
        rows.append([row, *map(cell, columns)])
    names = list(releases)
    blocks = [INTRODUCTION, Heading(f"Triton {names[0]} to {names[-1]}"), Table(rows)]
    for (name, release), answers in forks.items():
        changed = list(differences(answers, releases[release]))
        blocks += [Heading(name), f"This fork answers as Triton {release} does{', except here:' if changed else '.'}"]
        if changed:
            blocks.append(Table([["Feature", "Target", name, f"Triton {release}"], *changed]))
    meanings = [[f"`{name}`", feature.summary] for name, feature in FEATURES.items()]
    blocks += [Heading("What each feature means"), Table([["Feature", "Meaning"], *meanings])]
    return markdown(blocks, has_markup=True)


def check(folder: Path) -> None:
    changes = list(difflib.unified_diff(PAGE.read_text().splitlines(), page(folder).splitlines(), lineterm="", n=0))
    if changes:
        print(*changes, sep="\n")
        sys.exit("docs/reference/support.md is stale. Run the whole matrix, then `tox run -e support -- write`.")


if __name__ == "__main__":
    action = sys.argv[1]
    path = Path(sys.argv[2])
    if action == "save":
        save(path)
    elif action == "write":
        PAGE.write_text(page(path))
    else:
        check(path)
