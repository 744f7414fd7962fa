"""Install one package of the corpus, and judge its program with `tritoncompat check`."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.corpus.packages import TARGET

ROOT = Path(__file__).parents[2]
SECONDS_FOR_A_PROGRAM = 600
# openai-whisper's setup.py imports pkg_resources, which newer releases of setuptools lack.
BUILD_CONSTRAINTS = "setuptools<80\n"


@dataclass(frozen=True)
class Verdict:
    """What became of one program on one release. `causes` is empty if every launch would work."""

    launches: int
    causes: tuple[str, ...]

    @property
    def works(self):
        return not self.causes


def install(requirement, folder):
    """Install a package into a folder of its own, without its dependencies, unless it is there already."""
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    # An install that is interrupted must not look complete.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        constraints = Path(scratch, "constraints.txt")
        constraints.write_text(BUILD_CONSTRAINTS)
        partial = Path(scratch, "packages")
        options = ["--quiet", "--no-deps", "--no-compile", "--build-constraint", constraints, "--target", partial]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, requirement], check=True)
        shutil.move(partial, folder)
    return folder


def check(program, first_on_path, *, as_run, variables=None):
    """Return the JSON of `check` for a program, with some folders ahead of this Python's own packages."""
    folders = [ROOT, *first_on_path, os.environ.get("PYTHONPATH")]
    path = os.pathsep.join(str(folder) for folder in folders if folder)
    options = ["--json", "--target", TARGET, "--timeout", str(SECONDS_FOR_A_PROGRAM)]
    if as_run:
        options.append("--as-run")
    done = subprocess.run(
        [sys.executable, "-m", "tritoncompat", "check", *options, "--", program],
        env={**os.environ, **(variables or {}), "PYTHONPATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if not done.stdout:
        raise RuntimeError(f"check gave no verdict on {program}:\n{done.stderr}")
    return json.loads(done.stdout)


def verdict_of(data):
    """Read the JSON of `check`. A failed launch counts even if the package catches it and takes a slower path."""
    column = data["targets"][TARGET]
    launches = column["launches"]
    causes = [_cause_of(launch) for launch in launches if launch["status"] != "ok"]
    causes += [_in_brief(stop["error"]) for stop in column["stopped"]]
    if not causes and (data["status"] != 0 or not launches):
        unseen = ", ".join(each["what"] for each in column["not_seen"])
        causes.append(column["problem"] or f"check ended with status {data['status']}: {unseen or 'no launch'}")
    return Verdict(len(launches), tuple(dict.fromkeys(causes)))


def _cause_of(launch):
    if launch["status"] == "too big":
        return f"{launch['name']} needs {launch['need']:,} of {launch['resource']}, over {launch['limit']:,}"
    return _in_brief(launch["error"])


def _in_brief(error):
    """Return an error's first sentence, with no path of this machine."""
    text = " ".join(error.split())
    if wrapped := re.fullmatch(r"""CompilationError: (\w+)\(["'](.*)["']\)""", text):
        text = f"{wrapped[1]}: {wrapped[2]}"
    text = re.sub(r" \(/[^)]*\)", "", text)
    text = re.sub(r"(?<![\w.])/[^\s:]*/", "", text)
    return text.partition(". ")[0].removesuffix(".")
