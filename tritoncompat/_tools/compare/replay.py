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
from tritoncompat._tools.compare.numbers import Numbers, NumbersVerdict
from tritoncompat._tools.compare.replayer import Build, Replayer, ReplayError
from tritoncompat._tools.compare.result import Agreement, ReplayedLaunch
from tritoncompat._tools.compare.scripts import Scripts

_AGREEMENTS = typing.get_args(Agreement)
_RECORDED_CALL = 0  # the call that the program has made: for a tuned kernel, the baseline's winner
_TIMING_ALLOWANCE = 4  # a round of timing may take this many times the limit of one launch


@dataclass
class ComparedRelease:
    """A release that is compared with the baseline."""

    replayer: Replayer
    checked: Sequence[Launched]
    """The launches that its check has seen."""
    meaning_changes: Sequence[Finding]
    """Its findings of expressions that are retyped or redefined."""
    fitting_calls: dict[str, list[int]]
    """For each case, the calls that compile and fit."""
    winners: dict[str, str] = field(default_factory=dict)
    """The config that has won for each tuning key."""


@dataclass(frozen=True)
class RecordedLaunch:
    """A case, how often the program has launched it, and its results so far."""

    stem: str
    case: Case
    count: int
    numbers: Numbers
    target: str


class Replay:
    """Compares one case on the baseline and one other release. `run` fills `findings` and `result`."""

    def __init__(
        self,
        recorded: RecordedLaunch,
        baseline: Replayer,
        other: ComparedRelease,
        slower_than: float,
        scripts: Scripts | None,
    ) -> None:
        self._recorded = recorded
        self._stem = recorded.stem
        self._case = recorded.case
        self._numbers = recorded.numbers
        self._old = baseline
        self._new = other.replayer
        self._other = other
        self._slower_than = slower_than
        self._scripts = scripts
        self._verdicts: list[NumbersVerdict] = []
        self._call = _RECORDED_CALL  # the one that is being launched, which a finding names
        self.findings: list[Finding] = []
        self.result = _unmeasured(recorded, self._new.label)

    def run(self) -> None:
        try:
            self._numbers.runs(self._old, Build(_RECORDED_CALL))
        except ReplayError as error:
            self._baseline_failed(error)
            return
        try:
            calls = self._calls_to_compare()
            are_right = [self._compare_numbers(call) for call in calls]
            if all(are_right):
                self._compare_speed(calls)
        except ReplayError as error:
            self._failed(error)

    def _calls_to_compare(self) -> list[int]:
        """Return the old winner, if it still launches, and then the new one if that is another."""
        is_tuned = len(self._case.calls) > 1
        try:
            self._numbers.runs(self._new, Build(_RECORDED_CALL))
        except ReplayError as error:
            if error.kind != "is refused" or not is_tuned:
                raise
            winner = self._tune(working=[])
            if winner is None:
                self._call = _RECORDED_CALL
                raise
            detail = f"{self._case.calls[_RECORDED_CALL].config}: {error}"
            self._add("changed", "the baseline's best config no longer launches", detail)
            return [winner]
        winner = self._tune(working=[_RECORDED_CALL]) if is_tuned else None
        return [_RECORDED_CALL] if winner is None or winner == _RECORDED_CALL else [_RECORDED_CALL, winner]

    def _tune(self, working: Sequence[int]) -> int | None:
        """Return the new release's winner, or None if no call launches. The `working` calls are known to launch.

        As in the program, only the first launch of a tuning key is tuned, and later ones take its winner.
        """
        configs = [call.config for call in self._case.calls]
        key = self._case.tuning_key
        winners = self._other.winners
        if winners.get(key) in configs:
            candidates = [configs.index(winners[key])]
        else:
            candidates = self._other.fitting_calls.get(self._stem) or list(range(len(configs)))
        working = [*working, *(call for call in candidates if call != _RECORDED_CALL and self._launches(call))]
        if len(working) < 2 or key in winners:
            return working[-1] if working else None
        winner = self._new.fastest(self._stem, working, self._timing_seconds * len(working))
        winners[key] = configs[winner]
        return winner

    @property
    def _timing_seconds(self) -> float:
        return _TIMING_ALLOWANCE * self._numbers.seconds

    def _launches(self, call: int) -> bool:
        """Try a config on the new release."""
        self._call = call
        try:
            self._new.launch(self._stem, Build(call), self._timing_seconds)
        except ReplayError as error:
            # A tuner goes on past a config that is refused, but one that faults or hangs would end the program.
            if error.kind != "is refused":
                self._failed(error)
            return False
        return True

    def _baseline_launches(self, call: int) -> bool:
        try:
            self._numbers.runs(self._old, Build(call))
        except ReplayError:
            return False
        return True

    def _compare_numbers(self, call: int) -> bool:
        """Say whether both releases give the same result, and add a finding if not."""
        self._call = call
        # A new winner may be too big for the baseline. Its first reference build then stands in there.
        on_baseline = Build(call) if self._baseline_launches(call) else Build(call, reference=1)
        changes = self._meaning_changes()
        verdict = self._numbers.verdict(self._old, self._new, on_baseline, means_the_same=not changes)
        self._verdicts.append(verdict)
        worst = max(self._verdicts, key=lambda each: (_AGREEMENTS.index(each.kind), each.distance))
        self.result["numbers"] = worst.kind
        self.result["distance"] = worst.distance
        if verdict.kind not in ("wrong", "unclear"):
            return True
        if verdict.kind == "wrong":
            finding = self._of_wrong_result(verdict)
        elif changes:
            finding = self._of_changed_meaning(verdict, changes)
        else:
            finding = self._of_unclear_result(verdict)
        finding.weight = verdict.distance
        finding.cause = f"the values of {verdict.tensor}"
        if self._scripts is not None:
            self._scripts.of_numbers(finding, self._stem, self._case, call, verdict)
        return False

    def _meaning_changes(self) -> list[Finding]:
        """Return what the checks have found to mean something else in this launch, with failures first."""
        places = {(each.name, each.file, each.line, each.arguments) for each in self._checked_launches()}
        changes = self._other.meaning_changes
        own = [each for each in changes if (each.kernel, each.file, each.line, each.arguments) in places]
        return sorted(own, key=lambda each: not each.is_failure)

    def _checked_launches(self) -> list[Launched]:
        """Return this launch as the new release's check has seen it. Failing that, return all of its kernel's."""
        named = [each for each in self._other.checked if each.name == self._case.name]
        # A check has Inductor's kernel at a line of the program, and a case in the file that Inductor wrote.
        of_kernel = [each for each in named if each.inductor or (each.name, each.file, each.line) == self._case.place]
        return [each for each in of_kernel if each.arguments == self._case.arguments] or of_kernel

    def _of_changed_meaning(self, verdict: NumbersVerdict, changes: Sequence[Finding]) -> Finding:
        first = changes[0]
        difference = f"{verdict.tensor} differs by {verdict.distance:.2g}"
        causes = "; ".join(dict.fromkeys(change.summary for change in changes))
        detail = (
            f"{difference} in relative norm. The reference builds blame neither release, and the kernel means "
            f"something else on {self._new.label} ({causes})."
        )
        finding = self._add("differs", f"{difference}, which follows from {first.expression}", detail)
        finding.kind = first.kind
        finding.error_at = first.error_at
        finding.expression = first.expression
        return finding

    def _of_unclear_result(self, verdict: NumbersVerdict) -> Finding:
        difference = f"{verdict.tensor} differs by {verdict.distance:.2g}"
        detail = f"{difference} in relative norm, and the reference builds do not show which release is right."
        return self._add("differs", difference, detail)

    def _of_wrong_result(self, verdict: NumbersVerdict) -> Finding:
        blamed = " and ".join(verdict.blames)
        size = f"{verdict.distance:.2g}"
        how = "between two runs on the same inputs" if verdict.is_unsteady else "from that of the reference builds"
        detail = f"On {blamed}, {verdict.tensor} differs by {size} in relative norm {how}."
        if verdict.variable:
            detail += f" With {verdict.variable} it is right, though it may be slower."
        kind: Kind = "wrong" if self._new.label in verdict.blames else "cured"
        finding = self._add(kind, f"{verdict.tensor} is off by {size} on {blamed}", detail)
        finding.blames = verdict.blames
        finding.variable = verdict.variable
        if len(verdict.blames) > 1:
            finding.release = self._old.label
            finding.releases = list(verdict.blames)
        return finding

    def _compare_speed(self, calls: Sequence[int]) -> None:
        """Time both winners on both releases. Each gets the faster, so the luck of a tune counts for neither."""
        on_baseline = [call for call in dict.fromkeys([_RECORDED_CALL, *calls]) if self._baseline_launches(call)]
        times = speed.measure(self._clocks(self._old, on_baseline), self._clocks(self._new, calls))
        old_best = min(times.old, key=times.old.__getitem__)
        new_best = min(times.new, key=times.new.__getitem__)
        before = times.old[old_best]
        after = times.new[new_best]
        self.result.update(
            {
                "baseline_config": self._case.calls[old_best].config,
                "baseline_microseconds": before,
                "config": self._case.calls[new_best].config,
                "microseconds": after,
                "old_winner_microseconds": times.new.get(old_best) if self._case.tuning_key else None,
                "noise_microseconds": times.noise,
                "ratio": times.ratio,
            }
        )
        if times.ratio == 1:
            return

        is_slower = times.ratio > 1
        detail = self._about_winners(times, old_best, new_best) if self._case.tuning_key else ""
        finding = self._add("slower" if is_slower else "faster", f"{before:.1f} -> {after:.1f} µs", detail)
        finding.ratio = times.ratio
        finding.is_failure = times.ratio > self._slower_than
        finding.weight = (after - before) * self._recorded.count
        finding.cause = "speed"
        if is_slower:
            finding.blames = [self._new.label]
            if self._scripts is not None:
                self._scripts.of_speed(finding, self._stem, self._case, times)

    def _clocks(self, replayer: Replayer, calls: Sequence[int]) -> dict[int, speed.Clock]:
        seconds = self._timing_seconds
        return {call: functools.partial(replayer.microseconds, self._stem, call, seconds=seconds) for call in calls}

    def _about_winners(self, times: speed.Speed, old_best: int, new_best: int) -> str:
        old_config = self._case.calls[old_best].config
        if old_best == new_best:
            return f"The best config is still {old_config}."
        now = f"takes {times.new[old_best]:.1f} µs" if old_best in times.new else "does not launch"
        return (
            f"The best config was {old_config}, which took {times.old[old_best]:.1f} µs and now {now}. "
            f"The new best, {self._case.calls[new_best].config}, takes {times.new[new_best]:.1f} µs."
        )

    def _baseline_failed(self, error: ReplayError) -> None:
        try:
            self._numbers.runs(self._new, Build(_RECORDED_CALL))
        except ReplayError:
            self._add("not compared", "its replay fails on both", str(error))
            return
        if error.kind == "machine":
            self._add("not compared", "its replay was ended", str(error))
        else:
            self._add_failure("cured", f"it {error.kind} on {error.label}", error)

    def _failed(self, error: ReplayError) -> None:
        if error.kind == "machine" or error.label == self._old.label:
            self._add("not compared", f"its replay was ended on {error.label}", str(error))
        elif error.kind == "is refused":
            self._refused(error)
        else:
            self._add_failure("fails", f"it {error.kind} on the GPU", error)

    def _refused(self, error: ReplayError) -> None:
        """Report a launch that the new release does not compile or load, unless its check has reported that."""
        checked = self._checked_launches()
        if any(map(joining.fails, checked)):
            return
        if checked and all(each.arguments == self._case.arguments and each.status == "ok" for each in checked):
            self._add_failure("fails", "it does not load", error)
        else:
            detail = f"The check has not seen this launch there, and its replay gives {error}"
            self._add("not compared", f"its replay is refused on {error.label}", detail)

    def _add_failure(self, kind: Kind, summary: str, error: ReplayError) -> None:
        finding = self._add(kind, summary, str(error))
        finding.blames = [error.label]
        if self._scripts is not None:
            self._scripts.of_failure(finding, self._stem, self._case, self._call, self._numbers.seconds)

    def _add(self, kind: Kind, summary: str, detail: str = "") -> Finding:
        case = self._case
        config = case.calls[self._call].config if kind in ("wrong", "fails", "differs", "cured") else ""
        finding = Finding(
            kind,
            case.name,
            summary,
            release=self._new.label,
            is_failure=kind in ("wrong", "fails", "differs", "not compared"),
            target=self._recorded.target,
            file=case.file,
            line=case.line,
            arguments=case.arguments,
            detail=f"With {config}: {detail}" if config else detail,
            launches=self._recorded.count,
            is_generated=case.is_generated,
            topic=f"{os.path.basename(self._stem)} {config}",
        )
        self.findings.append(finding)
        return finding


def _unmeasured(recorded: RecordedLaunch, release: str) -> ReplayedLaunch:
    case = recorded.case
    return {
        "kernel": case.name,
        "file": case.file,
        "line": case.line,
        "arguments": case.arguments,
        "launches": recorded.count,
        "release": release,
        "numbers": None,
        "distance": None,
        "config": "",
        "baseline_config": "",
        "microseconds": None,
        "baseline_microseconds": None,
        "old_winner_microseconds": None,
        "noise_microseconds": None,
        "ratio": None,
    }
