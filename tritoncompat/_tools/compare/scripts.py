"""`--reproduce`: write a script for each finding, and then try it on the bad release and on the good one."""

from __future__ import annotations

import dataclasses
import math
import os
import re
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tritoncompat._base import secrets
from tritoncompat._prune import scheduler
from tritoncompat._shim.targets import limits
from tritoncompat._tools.cases import cases, storages
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.compare import script_text
from tritoncompat._tools.compare.findings import PROGRAM, Finding
from tritoncompat._tools.compare.numbers import NumbersVerdict
from tritoncompat._tools.compare.release_runner import ReleaseRunner
from tritoncompat._tools.compare.releases import Release
from tritoncompat._tools.compare.speed import Speed
from tritoncompat._triton.compile import inspection
from tritoncompat._triton.targets import Target
from tritoncompat.errors import InputError

_COMPILE_SECONDS = 60  # what a script that ends a hang allows for its compile
_SCRIPT_SECONDS = 900
_MOST_AT_ONCE = 4


def check_folder(folder: str) -> None:
    """Make the folder, or raise if it has files, which are never overwritten."""
    try:
        os.makedirs(folder, exist_ok=True)
        if os.listdir(folder) or not os.access(folder, os.W_OK):
            raise InputError(f"The folder {folder} is not empty, or not writable. Name a new one for --reproduce.")
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Name another for --reproduce.") from error


@dataclasses.dataclass(frozen=True)
class _Script:
    """A script that has been written. It should fail on the releases in `bad`, and pass on `good` if there is one."""

    path: str
    bad: Sequence[str]
    good: str | None
    measures_time: bool


class Scripts:
    """Writes scripts into `folder`. The first of `releases` is the baseline, and `gpu` names the live card."""

    def __init__(self, folder: str, releases: Sequence[Release], gpu: str, *, as_run: bool = False) -> None:
        self._folder = folder
        self._gpu = gpu
        self._as_run = as_run
        self._baseline = releases[0].label
        self._releases = {release.label: release for release in releases}
        self._written: dict[object, _Script] = {}
        self._is_read: dict[str, bool] = {}  # by the name of a variable

    def of_check(self, finding: Finding, on_bad: Sequence[Case], on_good: Sequence[Case]) -> None:
        """Write the script of a finding that was made with no GPU, from the cases that the checks have left."""
        if finding.kernel == PROGRAM:
            if (text := script_text.of_import(finding.detail)) is None:
                finding.script_problem = "It is no launch, and no name of Triton's."
            else:
                self._write(finding, text, has_data=False)
            return
        place = finding.kernel, finding.file, finding.line
        of_launch = [
            each for each in (*on_bad, *on_good) if each.place == place and each.arguments == finding.arguments
        ]
        of_target = [each for each in of_launch if each.target == finding.target]
        case = next(iter(of_target or of_launch), None)
        if case is None:
            finding.script_problem = "It cannot be written: no @triton.jit launch made it."
        elif case.problem:
            finding.script_problem = f"It cannot be written: {case.problem}."
        else:
            assertion = _uses(finding.cause) if finding.kind == "lost" else _fits(case.target)
            self._write(finding, script_text.of_compile(case, assertion), has_data=False)

    def of_numbers(self, finding: Finding, stem: str, case: Case, call: int, verdict: NumbersVerdict) -> None:
        assert verdict.expected is not None
        text = script_text.of_numbers(
            self._public(case), case.calls[call], verdict.tensor, verdict.tolerance, is_whole=verdict.is_whole
        )
        if path := self._write(finding, text):
            storages.save({**storages.read(cases.data_of(stem)), "expected": verdict.expected}, cases.data_of(path))

    def of_speed(self, finding: Finding, stem: str, case: Case, found: Speed) -> None:
        # The geometric mean is as far from the one release's time as from the other's.
        limit = math.sqrt(min(found.old.values()) * min(found.new.values()))
        calls = [case.calls[call] for call in found.old if call in found.new] or [case.calls[0]]
        if path := self._write(finding, script_text.of_speed(self._public(case), calls, limit)):
            shutil.copyfile(cases.data_of(stem), cases.data_of(path))

    def of_failure(self, finding: Finding, stem: str, case: Case, call: int, seconds: float) -> None:
        text = script_text.of_failure(self._public(case), case.calls[call], int(seconds) + _COMPILE_SECONDS)
        if path := self._write(finding, text):
            shutil.copyfile(cases.data_of(stem), cases.data_of(path))

    def confirm(self, runner: ReleaseRunner, findings: Sequence[Finding]) -> None:
        """Try each script, and note in its findings if it does not do what it should."""

        def problem_of(script: _Script) -> str:
            for label in filter(None, [*script.bad, script.good]):
                has_passed = runner.script_passes(self._releases[label], script.path, _SCRIPT_SECONDS)
                if has_passed != (label == script.good):
                    return f"When it was tried, it {'passed' if has_passed else 'failed'} on {label}."
            return ""

        untimed = [script for script in self._written.values() if not script.measures_time]
        with ThreadPoolExecutor(min(scheduler.available_cores(), _MOST_AT_ONCE)) as threads:
            problems = dict(zip((script.path for script in untimed), threads.map(problem_of, untimed), strict=True))
        # Those that measure time must have the GPU to themselves.
        problems |= {script.path: problem_of(script) for script in self._written.values() if script.measures_time}
        for finding in findings:
            if finding.script is not None:
                finding.script_problem = problems[finding.script]

    def _public(self, case: Case) -> Case:
        """Keep only the variables that can change the code. Any other is the program's own, and may be private."""
        for name in case.variables.keys() - self._is_read.keys():
            self._is_read[name] = any(release.reads(name) for release in self._releases.values())
        kept = {name: text for name, text in case.variables.items() if self._is_read[name]}
        return dataclasses.replace(case, variables=kept)

    def _write(self, finding: Finding, text: str, *, has_data: bool = True) -> str | None:
        """Write a finding's script, and return the stem of its path. Return None if its problem has one already."""
        if finding.problem in self._written:
            finding.script = self._written[finding.problem].path
            return None
        bad = finding.blames or [finding.release]
        good = next((label for label in (self._baseline, finding.release) if label not in bad), None)
        name = re.sub(r"[^A-Za-z0-9_]+", "_", f"{finding.kind}_{finding.kernel[:80]}").strip("_")
        stem = os.path.join(self._folder, f"{len(self._written) + 1:02}_{name}")
        path = f"{stem}.py"

        passes = f", and passes on {good}" if good else ""
        data = ", and the file beside it your tensors' data" if has_data else ""
        lines = [
            f"{finding.kernel} on {self._gpu if has_data else finding.target}: {finding.summary}. {finding.detail}",
            f"This fails on Triton {' and '.join(bad)}{passes}.",
            f"It holds the source of your kernel{data}.",
        ]
        head = script_text.comment([secrets.hide(line) for line in lines])
        if self._as_run:
            head += script_text.AS_RUN
        try:
            Path(path).write_text(head + text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Name another folder for --reproduce.") from error
        finding.script = path
        self._written[finding.problem] = _Script(path, bad, good, measures_time=finding.kind == "slower")
        return stem


def _uses(hardware: str) -> str:
    """Return the code that asserts that a compiled kernel uses tensor cores or TMA."""
    assembly = 'compiled.asm.get("ptx") or compiled.asm["amdgcn"]'
    return f"import re\n\nassert re.search({inspection.INSTRUCTIONS[hardware]!r}, {assembly})\n"


def _fits(target: str) -> str:
    """Return the code that asserts that a compiled kernel fits a GPU."""
    most = limits(Target.parse(target))
    assertions = f"assert compiled.metadata.shared <= {most.shared_memory}\n"
    if most.tensor_memory:
        assertions += f'assert (getattr(compiled.metadata, "tmem_size", 0) or 0) <= {most.tensor_memory}\n'
    return assertions
