"""Join the JSON of two checks by target, kernel and launch, and say what differs."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tritoncompat._base import typed_json
from tritoncompat._tools.check.records import GAPS, Launched
from tritoncompat._tools.check.result import CheckResult, NotSeen, Stop, TargetResult
from tritoncompat._tools.compare.findings import CAUGHT_FAILURE, NEW_SPILLS, PROGRAM, Finding, Kind
from tritoncompat._triton.targets import RESOURCES, SHARED_MEMORY

HARDWARE = {"tensor_cores": "tensor cores", "tma": "TMA"}
"""The fields of a launch that say which hardware it uses. They are also the causes of "lost" findings."""

# How much the growth of a figure counts. A spill costs time at once, and the others only near a limit.
_WEIGHTS = {"shared memory": 1, "registers": 1, "spills": 10, "configs that fit": -1}

# Checks that were saved before stops had the field `cut_short` say it only in these words.
_CUT_SHORT_IN_OLD_FILES = re.compile("^it was (stopped|interrupted)|got no verdict")


@dataclass(frozen=True)
class Checked:
    """The JSON of a check, and the name of its release."""

    label: str
    data: CheckResult

    def launches(self, target: str) -> list[Launched]:
        if target not in self.data["targets"]:
            return []
        return typed_json.convert(list[Launched], self.data["targets"][target]["launches"])


class _Failure(NamedTuple):
    """Why a launch fails, in few words and in full, and where."""

    summary: str
    detail: str
    at: str


def fails(launch: Launched) -> bool:
    return launch.status in ("too big", "error") and not launch.caught


def join(old: Checked, new: Checked, *, were_named: bool) -> list[Finding]:
    """Return what differs. A target that neither release compiles for counts only if the targets `were_named`."""
    findings: list[Finding] = []
    for target in old.data["targets"] | new.data["targets"]:
        findings += _TargetJoin(old, new, target, were_named).findings()
    return findings


class _TargetJoin:
    """Compares one target of two checks."""

    def __init__(self, old: Checked, new: Checked, target: str, was_named: bool) -> None:
        self._old = old
        self._new = new
        self._target = target
        self._was_named = was_named

    @property
    def _before(self) -> TargetResult:
        return self._old.data["targets"][self._target]

    @property
    def _after(self) -> TargetResult:
        return self._new.data["targets"][self._target]

    def findings(self) -> Iterator[Finding]:
        checked_on = [check.label for check in (self._old, self._new) if self._target in check.data["targets"]]
        if len(checked_on) == 1:
            yield self._finding("changed", f"checked only on {checked_on[0]}")
            return
        old_problem = self._before["problem"]
        new_problem = self._after["problem"]
        is_baseline_usable = self._old.data.get("triton", {}).get("usable", True)
        if old_problem and (new_problem or not is_baseline_usable):
            finding = self._finding("not compared", "no check", old_problem)
            has_no_target = all(target["problem"] for target in self._old.data["targets"].values())
            finding.is_failure = self._was_named or has_no_target
            yield self._on_both(finding)
            return
        if new_problem:
            yield self._finding("fails", "no kernel compiles", new_problem)
            return
        if old_problem:
            yield self._finding("cured", "kernels compile now", old_problem)
        yield from self._stops()
        yield from self._gaps()
        for old, new in pairs(self._old.launches(self._target), self._new.launches(self._target)):
            yield from self._of_launch(old, new)

    def _gaps(self) -> Iterator[Finding]:
        """Report the parts of the program whose launches have no verdict."""
        before = _gaps_by_place(self._before)
        after = _gaps_by_place(self._after)
        for place, gap in (before | after).items():
            finding = self._finding("not compared", f"{GAPS[gap['kind']]} was not checked", gap["what"], gap["at"])
            finding.topic = place
            finding.is_failure = place in after
            if place in before:
                finding.release = self._old.label
            yield self._on_both(finding) if place in before and place in after else finding

    def _stops(self) -> Iterator[Finding]:
        """Report the places where the program ends early."""
        before = _stops_by_place(self._before)
        after = _stops_by_place(self._after)
        for place, stop in (before | after).items():
            error = stop["error"]
            if _was_cut_short(stop):
                finding = self._finding("not compared", "the check was cut short", error)
                if place not in after:
                    finding.release = self._old.label
            elif place not in after:
                # If the new release stops elsewhere, it may just not get this far.
                finding = self._finding("changed" if after else "cured", "the program no longer stops there", error)
            elif place not in before:
                finding = self._finding("fails", f"stops with {error.partition(':')[0]}", error)
                finding.under_run = stop.get("under_run", "")
            else:
                if stop.get("needs_gpu"):
                    error += " It seems to need a GPU: compare a launch list."
                finding = self._finding("not compared", "the program stops on both", error)
                finding.under_run = stop.get("under_run", "")
            finding.error_at = stop["at"]
            finding.cause = place
            yield self._on_both(finding) if place in before and place in after else finding

    def _of_launch(self, old: Launched | None, new: Launched | None) -> Iterator[Finding]:
        unknown = next((each for each in (new, old) if each is not None and each.status == "unknown"), None)
        if new is not None and fails(new):
            yield self._of_failure(old, new)
        elif unknown is not None:
            finding = self._finding("not compared", "it could not be compiled", unknown.error or "", launch=unknown)
            yield self._on_both(finding) if old is not None and old.status == "unknown" else finding
        elif old is None:
            if _ran_to_its_end(self._before):
                yield self._finding("changed", f"launched only on {self._new.label}", launch=new)
        elif new is None:
            if _ran_to_its_end(self._after):
                yield self._finding("changed", f"launched only on {self._old.label}", launch=old)
        elif fails(old):
            failure = _failure(old)
            finding = self._finding("cured", f"was: {failure.summary}", failure.detail, failure.at, launch=new)
            finding.cause = _cause(old)
            yield finding
        elif old.status != new.status:
            failure = _failure(old if new.status == "ok" else new)
            verb = "no longer fails" if new.status == "ok" else "fails"
            summary = f"{verb} where the program catches it"
            finding = self._finding("changed", summary, failure.detail, failure.at, launch=new)
            if new.status != "ok":
                finding.cause = CAUGHT_FAILURE
            yield finding
        elif new.status == "ok":
            yield from self._of_working(old, new)

    def _of_failure(self, old: Launched | None, new: Launched) -> Finding:
        finding = self._finding("fails", *_failure(new), launch=new)
        finding.cause = _cause(new)
        finding.under_run = new.under_run
        if new.status == "too big" and new.need and new.limit:
            finding.weight = new.need / new.limit
        if old is None or not fails(old):
            return finding
        if _cause(old) == _cause(new):
            finding.summary += ", on both"
            finding.is_failure = False  # the new release has made nothing worse
            return self._on_both(finding)
        finding.summary += f", where {self._old.label} has {_failure(old).summary}"
        finding.blames = [self._old.label, self._new.label]
        return finding

    def _of_working(self, old: Launched, new: Launched) -> Iterator[Finding]:
        """Report the hardware that a launch no longer uses, and the figures that have changed."""
        configs = f"The config was {old.config}, and is {new.config}." if old.config != new.config else ""
        changes = []
        for name, words in HARDWARE.items():
            had = getattr(old, name)
            has = getattr(new, name)
            if had and has is False:
                finding = self._finding("lost", f"no longer uses {words}", configs, launch=new)
                finding.cause = name
                yield finding
            elif has and had is False:
                changes.append(f"now uses {words}")

        weight = 0.0
        new_figures = _figures(new)
        for name, was in _figures(old).items():
            now = new_figures[name]
            if was is not None and now is not None and was != now:
                changes.append(f"{name} {was:,} -> {now:,}")
                weight += _WEIGHTS[name] * (now - was) / max(now, was)
        if changes:
            finding = self._finding("changed", ", ".join(changes), configs, launch=new)
            finding.weight = weight
            finding.cause = NEW_SPILLS if new.spills and old.spills == 0 else f"figures on {self._target}"
            yield finding

    def _finding(
        self, kind: Kind, summary: str, detail: str = "", at: str = "", *, launch: Launched | None = None
    ) -> Finding:
        """Return a finding of the new release about a launch, or else about the whole program."""
        is_failure = kind in ("fails", "not compared")
        finding = Finding(kind, PROGRAM, summary, self._new.label, is_failure, self._target, detail=detail, error_at=at)
        if kind in ("fails", "lost"):
            finding.blames = [self._new.label]
        elif kind == "cured":
            finding.blames = [self._old.label]
        if launch is not None:
            finding.kernel = launch.name
            finding.file = launch.file
            finding.line = launch.line
            finding.arguments = launch.arguments
            finding.is_generated = is_generated(launch)
        return finding

    def _on_both(self, finding: Finding) -> Finding:
        """Mark a finding that the baseline has too."""
        finding.release = self._old.label
        finding.releases = [self._old.label, self._new.label]
        if finding.blames:
            finding.blames = list(finding.releases)
        return finding


def is_generated(launch: Launched) -> bool:
    """Say whether Inductor has written a kernel."""
    return launch.inductor in ("generated", "template")


def _gaps_by_place(target: TargetResult) -> dict[str, NotSeen]:
    gaps = (each for each in target.get("not_seen", ()) if each["kind"] in GAPS)
    return {f"{gap['kind']} {os.path.basename(gap['at'])}": gap for gap in gaps}


def _stops_by_place(target: TargetResult) -> dict[str, Stop]:
    return {os.path.basename(stop["at"]) or stop["error"]: stop for stop in target["stopped"]}


def _was_cut_short(stop: Stop) -> bool:
    """Say whether the check has ended the run itself, so that the stop tells nothing about the release."""
    if "cut_short" in stop:
        return stop["cut_short"]
    return _CUT_SHORT_IN_OLD_FILES.search(stop["error"]) is not None


def _ran_to_its_end(target: TargetResult) -> bool:
    return not target["stopped"] and not target["problem"]


def _failure(launch: Launched) -> _Failure:
    config = f"With {launch.config}: " if launch.configs > 1 and launch.config else ""
    if launch.status != "too big":
        error = launch.error or ""
        return _Failure(error.partition(":")[0], f"{config}{error} {launch.cure}".strip(), launch.error_at or "")
    unit = next((each.unit for each in RESOURCES if each.name == launch.resource), launch.resource)
    detail = f"{config}It needs {launch.need:,} {unit}, and the limit is {launch.limit:,}. {launch.cure}"
    return _Failure(f"{launch.resource} {launch.need:,} > {launch.limit:,}", detail.strip(), launch.called_from)


def _cause(launch: Launched) -> str:
    """Name why a launch fails. Releases word an error differently, so its type and its line stand for it."""
    if launch.status == "too big":
        return str(launch.resource)
    error_type = str(launch.error).partition(":")[0]
    return f"{error_type} at {os.path.basename(launch.error_at or '')}"


def _figures(launch: Launched) -> dict[str, int | None]:
    return {
        "shared memory": launch.need if launch.resource == SHARED_MEMORY.name else None,
        "registers": launch.registers,
        "spills": launch.spills,
        "configs that fit": launch.fit,
    }


def pairs(old: Sequence[Launched], new: Sequence[Launched]) -> Iterator[tuple[Launched | None, Launched | None]]:
    """Yield the same launch on each release, with None for a release that does not make it."""
    ambiguous = _ambiguous_names(old) | _ambiguous_names(new)
    # The first checks that were saved do not describe arguments.
    has_arguments = all(any(each.arguments for each in launches) for launches in (old, new) if launches)
    old_kernels = _by_kernel(old, ambiguous, has_arguments)
    new_kernels = _by_kernel(new, ambiguous, has_arguments)
    for kernel in old_kernels | new_kernels:
        before = old_kernels.get(kernel, {})
        after = new_kernels.get(kernel, {})
        yield from ((before[arguments], after[arguments]) for arguments in before if arguments in after)
        only_old = [before[arguments] for arguments in sorted(before.keys() - after.keys())]
        only_new = [after[arguments] for arguments in sorted(after.keys() - before.keys())]
        if len(only_old) == len(only_new) == 1:  # the program passes other arguments on this release
            yield only_old[0], only_new[0]
        else:
            yield from ((launch, None) for launch in only_old)
            yield from ((None, launch) for launch in only_new)


def _ambiguous_names(launches: Sequence[Launched]) -> set[str]:
    """Return the names that several kernels have."""
    places = defaultdict(set)
    for launch in launches:
        places[launch.name].add((launch.file, launch.line))
    return {name for name in places if len(places[name]) > 1}


def _by_kernel(
    launches: Sequence[Launched], ambiguous: set[str], has_arguments: bool
) -> dict[object, dict[str, Launched]]:
    """Group launches by kernel and arguments. Where several agree in both, the worst stands for them."""
    kernels: dict[object, dict[str, Launched]] = {}
    for launch in sorted(launches, key=_severity):
        # Two environments keep a library in different folders, so a place counts only where a name is not enough.
        place = (*launch.file.split(os.sep)[-2:], launch.line) if launch.name in ambiguous else ()
        kernels.setdefault((launch.name, place), {})[launch.arguments if has_arguments else ""] = launch
    return kernels


def _severity(launch: Launched) -> tuple[object, ...]:
    return fails(launch), launch.status != "ok", launch.spills or 0, launch.registers or 0, launch.need or 0
