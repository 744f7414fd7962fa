"""Replay one recorded launch on the baseline and on another release: does it work, is it right, and how fast is it?"""

from __future__ import annotations

import functools
import os
import typing
from collections.abc import Sequence
from dataclasses import dataclass, field

from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.check.records import Launched
from tritoncompat._tools.compare import joining, speed
from tritoncompat._tools.compare.findings import Finding, Kind
from tritoncompat._tools.compare.numbers import Agreement, Numbers, Verdict
from tritoncompat._tools.compare.replayer import Replayer, ReplayError
from tritoncompat._tools.compare.scripts import Scripts

_AGREEMENTS = typing.get_args(Agreement)
_SAFETY = 4  # a round of timing may take this many times the limit of one launch


@dataclass
class ComparedRelease:
    """A release that is compared with the baseline, with its check's launches and the calls that fit on it."""

    replayer: Replayer
    checked: Sequence[Launched]
    usable: dict[str, list[int]] = field(default_factory=dict)
    winners: dict[str, str] = field(default_factory=dict)
    """The config that has won for each tuning key."""


@dataclass
class Replayed:
    """One launch on one release. docs/guides/compare.md describes the fields."""

    kernel: str
    file: str
    line: int
    arguments: str
    launches: int
    release: str
    numbers: str | None = None
    distance: float | None = None
    config: str = ""
    baseline_config: str = ""
    microseconds: float | None = None
    baseline_microseconds: float | None = None
    old_winner_microseconds: float | None = None
    noise_microseconds: float | None = None
    ratio: float | None = None


@dataclass(frozen=True)
class ReplayedCase:
    """A case, the count of its launches, and its results so far."""

    stem: str
    case: Case
    count: int
    numbers: Numbers
    target: str


class Replay:
    """Compares one case on the baseline and a rival. `run` fills `findings` and `result`."""

    def __init__(
        self,
        subject: ReplayedCase,
        baseline: Replayer,
        rival: ComparedRelease,
        slower_than: float,
        scripts: Scripts | None,
    ) -> None:
        self._subject, self._stem, self._case, self._numbers = subject, subject.stem, subject.case, subject.numbers
        self._old, self._new, self._rival = baseline, rival.replayer, rival
        self._slower_than, self._scripts = slower_than, scripts
        self.findings: list[Finding] = []
        self.result = Replayed(*self._case.place, self._case.arguments, subject.count, self._new.label)
        self._verdicts: list[Verdict] = []
        self._call = 0  # the one that is being launched

    def run(self) -> None:
        try:
            self._numbers.runs(self._old, (0, 0))
        except ReplayError as error:
            self._baseline_failed(error)
            return
        try:
            calls = self._calls()
            if all([self._is_right(call) for call in calls]):  # noqa: C419  # each gets its finding
                self._time(calls)
        except ReplayError as error:
            self._failed(error)

    def _calls(self) -> list[int]:
        """Return the old winner, if it still launches, and then the new one."""
        calls, refusal = [0], None
        try:
            self._numbers.runs(self._new, (0, 0))
        except ReplayError as error:
            if error.kind != "is refused" or len(self._case.calls) == 1:
                raise
            calls, refusal = [], error
        winner = self._winner(calls) if len(self._case.calls) > 1 else 0
        if winner is None:
            assert refusal is not None
            self._call = 0
            raise refusal
        if refusal is not None:
            self._add("changed", "the old winner no longer launches", f"{self._case.calls[0].config}: {refusal}")
        return list(dict.fromkeys([*calls, winner]))

    def _winner(self, working: Sequence[int]) -> int | None:
        """Tune on the first launch of a key, as the program would."""
        labels, key = [call.config for call in self._case.calls], self._case.tuning_key
        if self._rival.winners.get(key) in labels:
            entrants = [labels.index(self._rival.winners[key])]
        else:
            entrants = self._rival.usable.get(self._stem) or list(range(len(labels)))
        working = [*working, *(call for call in entrants if call and self._launches(call))]
        if len(working) < 2 or key in self._rival.winners:
            return working[-1] if working else None
        winner = self._new.fastest(self._stem, working, _SAFETY * self._numbers.seconds * len(working))
        self._rival.winners[key] = labels[winner]
        return winner

    def _launches(self, call: int) -> bool:
        """A tuner goes on past a config that is refused. One that faults or hangs would end the program."""
        self._call = call
        try:
            self._new.launch(self._stem, (call, 0), _SAFETY * self._numbers.seconds)
        except ReplayError as error:
            if error.kind != "is refused":
                self._failed(error)
            return False
        return True

    def _is_right(self, call: int) -> bool:
        self._call = call
        # A new winner may be too big for the baseline, whose plainest build of it then stands in.
        verdict = self._numbers.verdict(self._old, self._new, call, old_build=0 if self._baseline_has(call) else 1)
        self._verdicts.append(verdict)
        worst = max(self._verdicts, key=lambda each: (_AGREEMENTS.index(each.kind), each.distance))
        self.result.numbers, self.result.distance = worst.kind, worst.distance
        if verdict.kind not in ("wrong", "unclear"):
            return True
        finding = self._of_numbers(verdict)
        if self._scripts is not None:
            self._scripts.of_numbers(finding, self._stem, self._case, call, verdict)
        return False

    def _of_numbers(self, verdict: Verdict) -> Finding:
        tensor, size = verdict.tensor, f"{verdict.distance:.2g}"
        if verdict.kind == "unclear":
            detail = f"{tensor} differs by {size} in relative norm, and plainer builds do not show which is right."
            finding = self._add("differs", f"{tensor} differs by {size}", detail)
        else:
            how = "between two runs on the same inputs" if verdict.is_unsteady else "from that of plainer builds"
            detail = f"On {' and '.join(verdict.blames)}, {tensor} differs by {size} in relative norm {how}."
            kind: Kind = "wrong" if self._new.label in verdict.blames else "cured"
            finding = self._add(kind, f"{tensor} is off by {size} on {' and '.join(verdict.blames)}", detail)
            finding.blames = verdict.blames
            if len(verdict.blames) > 1:
                finding.release, finding.releases = self._old.label, list(verdict.blames)
        finding.weight = verdict.distance
        return finding

    def _baseline_has(self, call: int) -> bool:
        try:
            self._numbers.runs(self._old, (call, 0))
        except ReplayError:
            return False
        return True

    def _time(self, calls: Sequence[int]) -> None:
        """Each release gets the better of the two winners, so that the luck of a tune is put down to neither."""

        def clocks(replayer: Replayer, own: Sequence[int]) -> dict[int, speed.Clock]:
            seconds = _SAFETY * self._numbers.seconds
            return {call: functools.partial(replayer.microseconds, self._stem, call, seconds=seconds) for call in own}

        on_baseline = [call for call in dict.fromkeys([0, *calls]) if self._baseline_has(call)]
        found, result = speed.measure(clocks(self._old, on_baseline), clocks(self._new, calls)), self.result
        old, new = (min(times, key=times.__getitem__) for times in (found.old, found.new))
        result.baseline_config, result.baseline_microseconds = self._case.calls[old].config, found.old[old]
        result.config, result.microseconds = self._case.calls[new].config, found.new[new]
        result.old_winner_microseconds = found.new.get(old) if self._case.tuning_key else None
        result.noise_microseconds, result.ratio = found.noise, found.ratio
        if found.ratio == 1:
            return
        detail = ""
        if self._case.tuning_key and old == new:
            detail = f"The winner stays {result.config}."
        elif self._case.tuning_key:
            now = f"takes {found.new[old]:.1f} µs" if old in found.new else "does not launch"
            detail = (
                f"The old winner, {result.baseline_config}, took {found.old[old]:.1f} µs and now {now}. "
                f"The new one, {result.config}, takes {found.new[new]:.1f} µs."
            )
        self._call = new
        finding = self._add(
            "slower" if found.ratio > 1 else "faster", f"{found.old[old]:.1f} -> {found.new[new]:.1f} µs"
        )
        finding.detail, finding.ratio, finding.is_failure = detail, found.ratio, found.ratio > self._slower_than
        finding.weight, finding.topic = (found.new[new] - found.old[old]) * self._subject.count, self._stem
        finding.blames = [self._new.label] if found.ratio > 1 else []
        if self._scripts is not None and found.ratio > 1:
            self._scripts.of_speed(finding, self._stem, self._case, found)

    def _baseline_failed(self, error: ReplayError) -> None:
        try:
            self._numbers.runs(self._new, (0, 0))
        except ReplayError:
            self._add("not compared", "its replay fails on both", str(error))
            return
        if error.kind == "machine":
            self._add("not compared", "its replay was ended", str(error))
        else:
            self._with_script(self._add("cured", f"it {error.kind} on {error.label}", str(error)), error)

    def _failed(self, error: ReplayError) -> None:
        named = [each for each in self._rival.checked if each.name == self._case.name]
        # A check has Inductor's kernel at a line of the program, and a case in the file that Inductor wrote.
        own = [each for each in named if each.inductor or (each.name, each.file, each.line) == self._case.place]
        same = [each for each in own if each.arguments == self._case.arguments]
        if error.kind == "machine" or error.label == self._old.label:
            self._add("not compared", f"its replay was ended on {error.label}", str(error))
        elif error.kind != "is refused":
            self._with_script(self._add("fails", f"it {error.kind} on the GPU", str(error)), error)
        elif any(map(joining.fails, same or own)):
            pass  # the check's finding says so, with its place and its cure
        elif same and all(each.status == "ok" for each in same):
            self._with_script(self._add("fails", "it does not load", str(error)), error)
        else:
            detail = f"The check has not seen this launch there, and its replay gives {error}"
            self._add("not compared", f"its replay is refused on {error.label}", detail)

    def _with_script(self, finding: Finding, error: ReplayError) -> None:
        finding.blames = [error.label]
        if self._scripts is not None:
            self._scripts.of_failure(finding, self._stem, self._case, self._call, self._numbers.seconds)

    def _add(self, kind: Kind, summary: str, detail: str = "") -> Finding:
        case, is_failure = self._case, kind in ("wrong", "fails", "differs", "not compared")
        config = case.calls[self._call].config if kind in ("wrong", "fails", "differs", "cured") else ""
        place = case.file, case.line, case.arguments
        finding = Finding(kind, case.name, summary, self._new.label, is_failure, self._subject.target, *place)
        finding.detail, finding.launches = f"With {config}: " * bool(config) + detail, self._subject.count
        finding.topic = f"{os.path.basename(self._stem)} {config}"
        self.findings.append(finding)
        return finding
