"""Run a check, a scan or the program itself under one release."""

from __future__ import annotations

import collections
import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tritoncompat._base.processes.child import describe_ending
from tritoncompat._tools.cases import cases
from tritoncompat._tools.check.runner import Options
from tritoncompat._tools.compare.findings import Finding
from tritoncompat._tools.compare.joining import Checked
from tritoncompat._tools.compare.releases import Release
from tritoncompat._tools.program import children, inductor_cache, sandbox, workspace
from tritoncompat._tools.program.files import caches, landlock
from tritoncompat._tools.program.sandbox import Sandbox
from tritoncompat._tools.program.shared_input import SharedInput
from tritoncompat._tools.program.workspace import Workspace
from tritoncompat._triton import knobs
from tritoncompat.errors import InputError, UnsupportedError

_OWNER = "TRITONCOMPAT_OWNER"  # a sandbox ends the processes that have its folder in their environment
_LAST_LINES = 3
_POLL_SECONDS = 0.25
# The recorded run must not add to these files, or stop for what they lack.
_UNSET = ("TRITONCOMPAT_WINNERS", "TRITONCOMPAT_FROZEN", "TRITONCOMPAT_LAUNCHES", "TRITONCOMPAT_BUNDLE")


@dataclass(frozen=True)
class Ended:
    """A process's exit status, which is None if its time ran out, its standard output, and the end of its errors."""

    status: int | None
    output: str
    last_words: str


class Runs:
    """Starts the processes of one command, which end with its sandbox."""

    def __init__(self, box: Sandbox, options: Options, targets: Sequence[str]) -> None:
        self.folder = box.folder
        self._box = box
        self._options = options
        self._targets = targets
        self._input = SharedInput()
        # Made here if they are missing. Of several checks at once, none could tell that it is the last to need them.
        self._real = workspace.real_folders(options.files, box)

    def new_folder(self, purpose: str) -> str:
        return tempfile.mkdtemp(prefix=f"{purpose}-", dir=self.folder)

    def environment(self, release: Release) -> dict[str, str]:
        inherited = {name: value for name, value in release.environment.items() if name != "TRITON_INTERPRET"}
        return {**inherited, _OWNER: self.folder + os.sep}

    def check(self, release: Release, for_cases: str) -> Checked:
        options = self._options
        for script in [word for word in options.program[:1] if os.path.isfile(word)]:  # its folder comes first
            beside = os.path.join(os.path.dirname(os.path.realpath(script)), "triton")
            if os.path.isfile(os.path.join(beside, "__init__.py")):
                release.confirm(beside)
        flags = {
            "--shapes-only": options.shapes_only,
            "--allow-writes": options.files.allow_writes,
            "--no-compile": options.no_compile,
        }
        values = [
            ("--launches", options.launches),
            ("--timeout", options.timeout),
            ("--max-disk", options.files.limit / 2**30),
            *(("--writable", each) for each in options.files.writable),
            *(("--target", each) for each in self._targets),
        ]
        words = [flag for flag, is_given in flags.items() if is_given]
        words += [f"{flag}={value}" for flag, value in values if value]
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

    def record(self, release: Release, folder: str) -> str:
        """Run the program on the GPU, leaving its cases in `folder`. Return why it stopped early, or ""."""
        limit = self._options.files.limit
        real = self._real
        if real is not None:  # nothing in them is made up here, and Inductor loads its binaries in native code
            compilers = caches.of_compilers() | caches.of_inductor()
            for path in compilers:
                self._box.make_for_now(path)
            real = real | compilers | {folder: caches.ANY_NAME}
        space = Workspace(os.path.join(self.folder, "gpu"), real, limit)
        own = self.environment(release)
        recorder = {"folder": folder, "limit": limit, "variables": [name for name in own if knobs.is_variable(name)]}
        needed = {
            **space.variables,
            **dict.fromkeys(_UNSET, ""),
            "TORCHINDUCTOR_CACHE_DIR": str(inductor_cache.folder()),
        }
        if self._options.no_compile:
            needed["TORCHDYNAMO_DISABLE"] = "1"
        variables = children.environment(children.RECORD, {"recorder": recorder} | space.options, own, needed)
        try:
            ended = self.run(children.command_line(self._options.program), variables, self._options.timeout, space)
        finally:
            sandbox.kill(self.folder)  # what it has left running would disturb the timing
        space.check_room(is_last=True)
        space.close()
        if ended.status is None:
            return f"It was stopped after {self._options.timeout:g} s."
        if not ended.status:
            return ""
        cure = f" {landlock.CURE}" if space.is_confined and landlock.REFUSAL.search(ended.last_words) else ""
        return f"It ended with {describe_ending(ended.status)}: {ended.last_words}{cure}"

    def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        seconds: float | None = None,
        space: Workspace | None = None,
    ) -> Ended:
        """Run a command to its end, in `space` if there is one."""
        deadline = time.monotonic() + (seconds or math.inf)
        with (
            tempfile.TemporaryFile("w+", errors="replace") as out,
            tempfile.TemporaryFile("w+", errors="replace") as err,
        ):
            stdin = subprocess.PIPE if self._input.is_piped else subprocess.DEVNULL

            def start() -> subprocess.Popen[bytes]:
                return subprocess.Popen(
                    command, env=environment, stdin=stdin, stdout=out, stderr=err, start_new_session=True
                )

            process = start() if space is None else space.start(start)
            if process.stdin is not None:
                self._input.feed(process.stdin)
            status = None
            try:
                while status is None and time.monotonic() < deadline:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        status = process.wait(_POLL_SECONDS)
                    if space is not None:
                        space.check_room()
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
