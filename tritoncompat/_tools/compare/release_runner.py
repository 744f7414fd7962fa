"""Run a check, a scan, a script or the program itself under one release."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TypedDict, TypeVar

from tritoncompat._base import typed_json
from tritoncompat._base.processes.child import describe_ending
from tritoncompat._tools.cases import cases
from tritoncompat._tools.check.result import CheckResult
from tritoncompat._tools.check.runner import Options
from tritoncompat._tools.compare.findings import Finding
from tritoncompat._tools.compare.joining import Checked
from tritoncompat._tools.compare.releases import Release
from tritoncompat._tools.program import children, inductor_cache, sandbox, workspace
from tritoncompat._tools.program.children import Startup
from tritoncompat._tools.program.files import caches, landlock
from tritoncompat._tools.program.runner import Program, run_command
from tritoncompat._tools.program.sandbox import Sandbox
from tritoncompat._tools.program.shared_input import SharedInput
from tritoncompat._triton import knobs
from tritoncompat.errors import InputError, UnsupportedError

Result = TypeVar("Result")

_OWNER = "TRITONCOMPAT_OWNER"  # a sandbox ends the processes that have its folder in their environment
_LAST_LINES = 3
_BAD_INPUT = 2
# What runs on the GPU must not add to these files, or stop for what they lack.
_USERS_FILES = ("TRITONCOMPAT_WINNERS", "TRITONCOMPAT_FROZEN", "TRITONCOMPAT_LAUNCHES", "TRITONCOMPAT_BUNDLE")


class _ScanFinding(TypedDict):
    """The fields of a finding of `scan` that are read here."""

    file: str
    line: int
    end_line: int
    fix: object


@dataclass(frozen=True)
class _Scan:
    findings: list[_ScanFinding]


class ReleaseRunner:
    """Starts the processes of one command, which end with its sandbox."""

    def __init__(self, box: Sandbox, options: Options, targets: Sequence[str]) -> None:
        self.options = options
        self._box = box
        self._targets = targets
        self._input = SharedInput()
        # Made here if they are missing. Of several checks at once, none could tell that it is the last to need them.
        self._real_folders = workspace.real_folders(options.files, box)

    def new_folder(self, purpose: str) -> str:
        return tempfile.mkdtemp(prefix=f"{purpose}-", dir=self._box.folder)

    def replay_environment(self, release: Release) -> dict[str, str]:
        """Return the variables of a process that repeats a launch."""
        return self._environment(release) | dict.fromkeys(_USERS_FILES, "")

    def _environment(self, release: Release) -> dict[str, str]:
        inherited = {name: value for name, value in release.environment.items() if name != "TRITON_INTERPRET"}
        return {**inherited, _OWNER: self._box.folder + os.sep}

    def check(self, release: Release, cases_folder: str) -> Checked:
        """Run `tritoncompat check`, which leaves a case for each launch in `cases_folder`."""
        self._refuse_triton_beside_script(release)
        # With TMPDIR, the check's own temporary folder is removed with ours, also if the check is killed.
        variables = {"TMPDIR": self._box.folder, cases.FOLDER: cases_folder}
        words = ["check", "--json", *self._check_options(), "--", *self.options.program]
        result = self._subcommand(CheckResult, release, words, variables)
        release.confirm(result["triton"]["path"])
        return Checked(release.label, result)

    def _refuse_triton_beside_script(self, release: Release) -> None:
        """Python puts a script's folder first on the path, so a Triton there would replace every release."""
        program = self.options.program
        if program and os.path.isfile(program[0]):
            beside = os.path.join(os.path.dirname(os.path.realpath(program[0])), "triton")
            if os.path.isfile(os.path.join(beside, "__init__.py")):
                release.confirm(beside)

    def _check_options(self) -> list[str]:
        options = self.options
        flags = {
            "--as-run": options.as_run,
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
        return words + [f"{flag}={value}" for flag, value in values if value]

    def mark_fixable(self, release: Release, findings: Sequence[Finding]) -> None:
        """Ask `scan` on this release whether it would rewrite the line at which each failure arises."""
        places = []
        for finding in findings:
            file, _, line = finding.error_at.rpartition(":")
            if os.path.isfile(file):
                places.append((finding, os.path.abspath(file), int(line)))
        if not places:
            return
        paths = dict.fromkeys(file for _, file, _ in places)
        scan = self._subcommand(_Scan, release, ["scan", "--json", *paths], {})
        fixes = [each for each in scan.findings if each["fix"]]
        for finding, path, number in places:
            finding.scan_fixes = any(fix["file"] == path and fix["line"] <= number <= fix["end_line"] for fix in fixes)

    def record(self, release: Release, folder: str) -> str:
        """Run the program on the GPU, leaving its cases in `folder`. Return why it stopped early, or ""."""
        options = self.options
        environment = self._environment(release)
        given = [name for name in environment if knobs.is_variable(name)]
        recording = cases.Recording(folder, options.files.limit, given, options.as_run)
        startup = Startup("_tools.compare.recorder", {"recording": asdict(recording)}, after_import="triton")
        needed = {**dict.fromkeys(_USERS_FILES, ""), "TORCHINDUCTOR_CACHE_DIR": str(inductor_cache.folder())}
        if options.no_compile:
            needed["TORCHDYNAMO_DISABLE"] = "1"
        program = Program(
            children.command_line(options.program),
            self._box,
            real=self._real_folders_on_gpu(folder),
            limit=options.files.limit,
            timeout=options.timeout,
            stdin=self._input,
        )
        try:
            ended = program.run(os.path.join(self._box.folder, "gpu"), startup, needed=needed, base=environment)
        finally:
            sandbox.kill(self._box.folder)  # what it has left running would disturb the timing
        if ended.cut_short:
            return f"{ended.cut_short[0].upper()}{ended.cut_short[1:]}."
        if ended.status == 0:
            return ""
        reason = f"It ended with {describe_ending(ended.status)}: {_last_lines(ended.output)}"
        return f"{reason} {landlock.CURE}" if ended.refused_writes else reason

    def _real_folders_on_gpu(self, cases_folder: str) -> Mapping[str, str] | None:
        """Return the folders in which the recorded run really writes, or None if all of its writes are real."""
        if self._real_folders is None:
            return None
        # Nothing that goes into the compilers' caches is made up here, and Inductor loads binaries in native code.
        compilers = caches.of_compilers() | caches.of_inductor()
        for path in compilers:
            self._box.make_for_now(path)
        return {**self._real_folders, **compilers, cases_folder: caches.ANY_NAME}

    def script_passes(self, release: Release, script: str, seconds: float) -> bool:
        """Run one of our scripts, which writes no file, and say whether it ends with the status 0 in time."""
        command = [sys.executable, script]
        limit = self.options.files.limit
        program = Program(command, self._box, real=None, limit=limit, timeout=seconds, stdin=self._input)
        folder = os.path.join(self.new_folder("script"), "run")
        ended = program.run(folder, Startup("", {}), needed={}, base=self.replay_environment(release))
        return ended.status == 0

    def _subcommand(
        self, kind: type[Result], release: Release, words: Sequence[str], variables: Mapping[str, str]
    ) -> Result:
        """Run another command of ours, and return its JSON."""
        command = [sys.executable, "-m", "tritoncompat", *words]
        done = run_command(command, {**self._environment(release), **variables}, self._input)
        # A start-up file of the user's may print something first.
        text = done.stdout[done.stdout.find("{") :]
        # The link to a release's folder will be gone when the user reads an error that names it.
        text = text.replace(_in_json(release.package), _in_json(os.path.realpath(release.package)))
        try:
            data = json.loads(text)
        except ValueError:
            error = _last_lines(done.stderr)
            if done.returncode == _BAD_INPUT:
                raise InputError(f"On {release.label}: {error.rpartition(': error: ')[2]}") from None
            ending = describe_ending(done.returncode)
            raise UnsupportedError(
                f"`tritoncompat {words[0]}` on {release.label} ended with {ending}: {error}"
            ) from None
        return typed_json.convert(kind, data)


def _in_json(text: str) -> str:
    """Return a text as it stands inside a JSON string."""
    return json.dumps(text)[1:-1]


def _last_lines(output: str) -> str:
    """Return the end of a process's output on one line, without the frames of a traceback, which are indented."""
    lines = [line.strip() for line in output.splitlines() if line[:1].isalnum() and not line.startswith("Traceback")]
    return " ".join(lines[-_LAST_LINES:])
