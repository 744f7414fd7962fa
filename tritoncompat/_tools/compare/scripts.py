"""`--reproduce`: write a script for each finding, and then try it on the bad release and on the good one."""

from __future__ import annotations

import dataclasses
import math
import os
import re
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from tritoncompat._base import secrets
from tritoncompat._prune import scheduler
from tritoncompat._shim.targets import limits
from tritoncompat._tools.cases import cases, storages
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.compare import joining, script_text
from tritoncompat._tools.compare.findings import PROGRAM, Finding
from tritoncompat._tools.compare.releases import Release
from tritoncompat._tools.compare.runs import Runs
from tritoncompat._tools.compare.speed import Speed
from tritoncompat._triton.compile import pipeline
from tritoncompat._triton.targets import Target
from tritoncompat.errors import InputError

if TYPE_CHECKING:
    from tritoncompat._tools.compare.numbers import Verdict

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


class Scripts:
    """Writes scripts into `folder`. The first of `releases` is the baseline, and `gpu` names the live card."""

    def __init__(self, folder: str, releases: Sequence[Release], gpu: str) -> None:
        self._folder, self._gpu, self._baseline = folder, gpu, releases[0].label
        self._releases = {release.label: release for release in releases}
        self._written: dict[object, tuple[Finding, list[str], str | None]] = {}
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
        own = [each for each in (*on_bad, *on_good) if each.place == place and each.arguments == finding.arguments]
        case = next((each for each in own if each.target == finding.target), next(iter(own), None))
        if case is None or case.problem:
            finding.script_problem = (
                f"It cannot be written: {case.problem if case else 'no @triton.jit launch made it'}."
            )
        elif finding.topic in joining.HARDWARE:
            assembly = 'compiled.asm.get("ptx") or compiled.asm["amdgcn"]'
            search = f"import re\n\nassert re.search({pipeline.INSTRUCTIONS[finding.topic]!r}, {assembly})\n"
            self._write(finding, script_text.of_compile(case, search), has_data=False)
        else:
            most = limits(Target.parse(case.target))
            assertion = f"assert compiled.metadata.shared <= {most.shared_memory}\n"
            if most.tensor_memory:
                assertion += f'assert (getattr(compiled.metadata, "tmem_size", 0) or 0) <= {most.tensor_memory}\n'
            self._write(finding, script_text.of_compile(case, assertion), has_data=False)

    def of_numbers(self, finding: Finding, stem: str, case: Case, call: int, verdict: Verdict) -> None:
        text = script_text.of_numbers(
            self._public(case), case.calls[call], verdict.tensor, verdict.tolerance, is_whole=verdict.is_whole
        )
        if path := self._write(finding, text):
            storages.save({**storages.read(cases.data_of(stem)), "expected": verdict.expected}, cases.data_of(path))

    def of_speed(self, finding: Finding, stem: str, case: Case, found: Speed) -> None:
        limit = math.sqrt(min(found.old.values()) * min(found.new.values()))
        calls = [case.calls[call] for call in found.old if call in found.new] or [case.calls[0]]
        if path := self._write(finding, script_text.of_speed(self._public(case), calls, limit)):
            shutil.copyfile(cases.data_of(stem), cases.data_of(path))

    def of_failure(self, finding: Finding, stem: str, case: Case, call: int, seconds: float) -> None:
        text = script_text.of_failure(self._public(case), case.calls[call], int(seconds) + _COMPILE_SECONDS)
        if path := self._write(finding, text):
            shutil.copyfile(cases.data_of(stem), cases.data_of(path))

    def confirm(self, runs: Runs) -> None:
        """Note in each finding if its script does not do what it should. Those that measure time run alone."""

        def passes(script: str, label: str) -> bool:
            environment = runs.environment(self._releases[label])
            return runs.run([sys.executable, script], environment, _SCRIPT_SECONDS).status == 0

        def attempt(trial: tuple[Finding, str, bool]) -> None:
            finding, label, should_pass = trial
            if passes(str(finding.script), label) != should_pass:
                finding.script_problem = f"When it was tried, it {'failed' if should_pass else 'passed'} on {label}."

        trials = [
            (finding, label, label == good)
            for finding, bad, good in self._written.values()
            for label in filter(None, [*bad, good])
        ]
        with ThreadPoolExecutor(min(scheduler.available_cores(), _MOST_AT_ONCE)) as threads:
            list(threads.map(attempt, [trial for trial in trials if trial[0].kind != "slower"]))
        for trial in (trial for trial in trials if trial[0].kind == "slower"):
            attempt(trial)

    def _public(self, case: Case) -> Case:
        """Keep only the variables that can change the code. Any other is the program's own, and may be private."""
        for name in case.variables.keys() - self._is_read.keys():
            self._is_read[name] = any(release.reads(name) for release in self._releases.values())
        kept = {name: text for name, text in case.variables.items() if self._is_read[name]}
        return dataclasses.replace(case, variables=kept)

    def _write(self, finding: Finding, text: str, *, has_data: bool = True) -> str | None:
        """Return the stem of the script's path, or None if an earlier release has had this finding."""
        if finding.identity in self._written:
            return None
        bad = finding.blames or [finding.release]
        good = next((label for label in (self._baseline, finding.release) if label not in bad), None)
        name = re.sub(r"[^A-Za-z0-9_]+", "_", f"{finding.kind}_{finding.kernel[:80]}").strip("_")
        stem = os.path.join(self._folder, f"{len(self._written) + 1:02}_{name}")
        passes = f", and passes on {good}" if good else ""
        lines = [
            f"{finding.kernel} on {self._gpu if has_data else finding.target}: {finding.summary}. {finding.detail}",
            f"This fails on Triton {' and '.join(bad)}{passes}.",
            "It holds the source of your kernel" + ", and the file beside it your tensors' data" * has_data + ".",
        ]
        try:
            Path(f"{stem}.py").write_text(
                script_text.comment([secrets.hide(line) for line in lines]) + text, encoding="utf-8"
            )
        except OSError as error:
            raise InputError(
                f"Cannot write {stem}.py: {error.strerror}. Name another folder for --reproduce."
            ) from error
        finding.script = f"{stem}.py"
        self._written[finding.identity] = finding, bad, good
        return stem
