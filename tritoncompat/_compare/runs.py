"""Run a check, a scan or the program itself under one release."""

from __future__ import annotations

import collections
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tritoncompat._compare.findings import Finding
from tritoncompat._compare.joining import Checked
from tritoncompat._compare.releases import Release
from tritoncompat._dry_run import sandbox
from tritoncompat._dry_run.runner import Options
from tritoncompat._dry_run.shared_input import SharedInput
from tritoncompat._model import cases
from tritoncompat._process.child import describe_ending
from tritoncompat._programs import children
from tritoncompat._triton import knobs
from tritoncompat.errors import InputError, UnsupportedError

_OWNER = "TRITONCOMPAT_OWNER"  # a sandbox ends the processes that have its folder in their environment
_LAST_LINES = 3
# The recorded run must not add to these files, or stop for what they lack.
_UNSET = ("TRITONCOMPAT_WINNERS", "TRITONCOMPAT_FROZEN", "TRITONCOMPAT_LAUNCHES", "TRITONCOMPAT_BUNDLE")


@dataclass(frozen=True)
class Ended:
    """A process's exit status, which is None if its time ran out, its standard output, and the end of its errors."""

    status: int | None
    output: str
    last_words: str


class Runs:
    """Starts the processes of one command, which end with the sandbox whose `folder` this is."""

    def __init__(self, folder: str, options: Options, targets: Sequence[str]) -> None:
        self.folder, self._options, self._targets = folder, options, targets
        self._input = SharedInput()

    def new_folder(self, purpose: str) -> str:
        return tempfile.mkdtemp(prefix=f"{purpose}-", dir=self.folder)

    def environment(self, release: Release) -> dict[str, str]:
        return {**release.environment, _OWNER: self.folder + os.sep, "TRITON_INTERPRET": "0"}

    def check(self, release: Release, for_cases: str) -> Checked:
        options = self._options
        for script in [word for word in options.program[:1] if os.path.isfile(word)]:  # its folder comes first
            beside = os.path.join(os.path.dirname(os.path.realpath(script)), "triton")
            if os.path.isfile(os.path.join(beside, "__init__.py")):
                release.confirm(beside)
        flags = {"--shapes-only": options.shapes_only, "--allow-writes": options.allow_writes}
        words = [flag for flag, is_given in {**flags, "--no-compile": options.no_compile}.items() if is_given]
        values = [("--launches", options.launches), ("--timeout", options.timeout)]
        words += [
            f"{flag}={value}" for flag, value in [*values, *(("--target", each) for each in self._targets)] if value
        ]
        # Its own temporary folder then goes with ours, also if it is killed.
        variables = {"TMPDIR": self.folder, cases.FOLDER: for_cases}
        data = self._command(release, ["check", "--json", *words, "--", *options.program], variables)
        release.confirm(data["triton"]["path"])
        return Checked(release.label, data)

    def mark_fixable(self, release: Release, findings: Sequence[Finding]) -> None:
        """Ask `scan` on this release whether it would rewrite the line at which each failure arises."""
        places = [(each, *each.error_at.rpartition(":")[::2]) for each in findings]
        places = [(each, os.path.abspath(file), line) for each, file, line in places if os.path.isfile(file)]
        if not places:
            return
        paths = dict.fromkeys(file for _, file, _ in places)
        found = self._command(release, ["scan", "--json", *paths], {})["findings"]
        for finding, file, line in places:
            finding.scan_fixes = any(
                each["fix"] and each["file"] == file and each["line"] <= int(line) <= each["end_line"] for each in found
            )

    def record(self, release: Release, folder: str, limit: int) -> str:
        """Run the program on the GPU, leaving its cases in `folder`. Return why it stopped early, or ""."""
        own = self.environment(release)
        options = {"folder": folder, "limit": limit, "variables": [name for name in own if knobs.is_variable(name)]}
        variables = children.environment(children.RECORD, options, own) | dict.fromkeys(_UNSET, "")
        if self._options.no_compile:
            variables["TORCHDYNAMO_DISABLE"] = "1"
        try:
            ended = self.run(children.command_line(self._options.program), variables, self._options.timeout)
        finally:
            sandbox.kill(self.folder)  # what it has left running would disturb the timing
        if ended.status is None:
            return f"It was stopped after {self._options.timeout:g} s."
        return f"It ended with {describe_ending(ended.status)}: {ended.last_words}" if ended.status else ""

    def run(self, command: Sequence[str], environment: Mapping[str, str], seconds: float | None = None) -> Ended:
        with (
            tempfile.TemporaryFile("w+", errors="replace") as out,
            tempfile.TemporaryFile("w+", errors="replace") as err,
        ):
            stdin = subprocess.PIPE if self._input.is_piped else subprocess.DEVNULL
            process = subprocess.Popen(
                command, env=environment, stdin=stdin, stdout=out, stderr=err, start_new_session=True
            )
            if process.stdin is not None:
                self._input.feed(process.stdin)
            try:
                status = process.wait(seconds)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                process.kill()
                process.wait()
            out.seek(0)
            err.seek(0)
            # A traceback's frames are indented.
            lines = (line.strip() for line in err if line[0].isalnum() and not line.startswith("Traceback"))
            last = collections.deque(lines, _LAST_LINES)
            return Ended(status, out.read(), " ".join(last))

    def _command(self, release: Release, words: Sequence[str], variables: Mapping[str, str]) -> dict[str, Any]:
        ended = self.run([sys.executable, "-m", "tritoncompat", *words], {**self.environment(release), **variables})
        # The link to a release's folder will be gone when the user reads an error that names it.
        link, real = (json.dumps(path)[1:-1] for path in (release.package, os.path.realpath(release.package)))
        try:
            return dict(json.loads(ended.output[ended.output.find("{") :].replace(link, real)))
        except ValueError:
            if ended.status == 2:
                raise InputError(f"On {release.label}: {ended.last_words.rpartition(': error: ')[2]}") from None
            ending = f"ended with {describe_ending(ended.status)}: {ended.last_words}"
            raise UnsupportedError(f"`tritoncompat {words[0]}` on {release.label} {ending}") from None
