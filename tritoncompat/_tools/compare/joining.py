"""Join the JSON of two checks by target, kernel and launch, and say what differs."""

from __future__ import annotations

import dataclasses
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tritoncompat._tools.check.records import GAPS, Launched
from tritoncompat._tools.compare.findings import PROGRAM, Finding, Kind
from tritoncompat._triton.results import RESOURCES, SHARED_MEMORY

Json = dict[str, Any]

HARDWARE = {"tensor_cores": "tensor cores", "tma": "TMA"}

_FIELDS = {each.name for each in dataclasses.fields(Launched)}
# How a check says that it has ended a run itself.
_CUT_SHORT = re.compile("^it was (stopped|interrupted)|got no verdict")


@dataclass(frozen=True)
class Checked:
    """The JSON of a check, and the name of its release."""

    label: str
    data: Json

    def launches(self, target: str) -> list[Launched]:
        """A file from another version of this library may lack fields, or have more. A null takes the default."""
        listed = self.data["targets"].get(target, {}).get("launches", ())
        return [
            Launched(**{name: each[name] for name in _FIELDS & each.keys() if each[name] is not None})
            for each in listed
        ]


def fails(launch: Launched) -> bool:
    return launch.status in ("too big", "error") and not launch.caught


def join(old: Checked, new: Checked, *, were_named: bool) -> list[Finding]:
    """A target that neither release can compile for counts only if the user has named it."""
    findings: list[Finding] = []
    for target in old.data["targets"] | new.data["targets"]:
        findings += _Column(old, new, target, were_named).findings()
    return findings


class _Column:
    """One target of two checks."""

    def __init__(self, old: Checked, new: Checked, target: str, was_named: bool) -> None:
        self._old, self._new, self._target, self._was_named = old, new, target, was_named
        self._before, self._after = (each.data["targets"].get(target) for each in (old, new))

    def findings(self) -> Iterator[Finding]:
        before, after = self._before, self._after
        if before is None or after is None:
            yield self._about("changed", f"checked only on {(self._old if after is None else self._new).label}")
            return
        if before["problem"] and (after["problem"] or not (self._old.data.get("triton") or {}).get("usable", True)):
            is_failure = self._was_named or all(each["problem"] for each in self._old.data["targets"].values())
            yield self._shared(self._about("not compared", "no check", before["problem"], is_failure=is_failure))
            return
        if after["problem"]:
            yield self._about("fails", "no kernel compiles", after["problem"])
            return
        if before["problem"]:
            yield self._about("cured", "kernels compile now", before["problem"])
        yield from self._stops()
        yield from self._gaps()
        for old, new in _pairs(self._old.launches(self._target), self._new.launches(self._target)):
            yield from self._of_launch(old, new)

    def _gaps(self) -> Iterator[Finding]:
        """Report the parts of the program whose launches have no verdict."""

        def by_place(column: Json) -> dict[str, Json]:
            gaps = (each for each in column.get("not_seen") or () if each["kind"] in GAPS)
            return {f"{each['kind']} {os.path.basename(each['at'])}": each for each in gaps}

        before, after = by_place(self._before), by_place(self._after)
        for place, gap in (before | after).items():
            summary = f"{GAPS[gap['kind']]} was not checked"
            finding = self._about("not compared", summary, gap["what"], gap["at"], is_failure=place in after)
            finding.topic, finding.release = place, (self._old if place in before else self._new).label
            yield self._shared(finding) if place in before and place in after else finding

    def _stops(self) -> Iterator[Finding]:
        def by_place(column: Json) -> dict[str, Json]:
            return {os.path.basename(stop["at"]) or stop["error"]: stop for stop in column["stopped"]}

        before, after = by_place(self._before), by_place(self._after)
        for place, stop in (before | after).items():
            error, at = stop["error"], stop["at"]
            if _CUT_SHORT.search(error):
                finding = self._about("not compared", "the check was cut short", error, at)
            elif place not in after:
                # The new release may stop before it gets there.
                finding = self._about("changed" if after else "cured", "the program no longer stops there", error, at)
            elif place not in before:
                finding = self._about("fails", f"stops with {error.partition(':')[0]}", error, at)
            else:
                cure = " It seems to need a GPU: compare a launch list." * bool(stop.get("needs_gpu"))
                finding = self._about("not compared", "the program stops on both", error + cure, at)
            finding.topic = place
            if place in before and place not in after and finding.kind == "not compared":
                finding.release = self._old.label
            yield self._shared(finding) if place in before and place in after else finding

    def _of_launch(self, old: Launched | None, new: Launched | None) -> Iterator[Finding]:
        if new is not None and fails(new):
            finding = self._about("fails", *_failure(new), launch=new)
            finding.topic = _cause(new)
            if old is not None and fails(old) and _are_alike(old, new):
                finding.summary += ", on both"
                finding.is_failure = False  # the new release has made nothing worse
                self._shared(finding)
            elif old is not None and fails(old):
                finding.summary += f", where {self._old.label} has {_failure(old)[0]}"
                finding.blames = [self._old.label, self._new.label]
            yield finding
        elif unknown := next((each for each in (new, old) if each is not None and each.status == "unknown"), None):
            finding = self._about("not compared", "it could not be compiled", unknown.error or "", launch=unknown)
            yield self._shared(finding) if old is not None and old.status == "unknown" else finding
        elif old is None or new is None:
            other, label = (self._before, self._new.label) if old is None else (self._after, self._old.label)
            if not other["stopped"] and not other["problem"]:
                yield self._about("changed", f"launched only on {label}", launch=new or old)
        elif fails(old):
            summary, detail, at = _failure(old)
            yield self._about("cured", f"was: {summary}", detail, at, launch=new)
        elif old.status != new.status:
            summary, detail, at = _failure(old if new.status == "ok" else new)
            words = "no longer fails" if new.status == "ok" else "fails"
            yield self._about("changed", f"{words} where the program catches it", detail, at, launch=new)
        elif new.status == "ok":
            yield from self._of_working(old, new)

    def _of_working(self, old: Launched, new: Launched) -> Iterator[Finding]:
        configs = f"The config was {old.config}, and is {new.config}." if old.config != new.config else ""
        changes = []
        for name, words in HARDWARE.items():
            had, has = getattr(old, name), getattr(new, name)
            if had and has is False:
                finding = self._about("lost", f"no longer uses {words}", configs, launch=new)
                finding.topic = name
                yield finding
            elif has and had is False:
                changes.append(f"now uses {words}")
        weight = 0.0
        before, after = _figures(old), _figures(new)
        for name, was in before.items():
            if was is not None and (now := after[name]) is not None and was != now:
                changes.append(f"{name} {was:,} -> {now:,}")
                # A spill costs time at once, and the others only near a limit.
                growth = (now - was) / max(now, was)
                weight += {"spills": 10, "configs that fit": -1}.get(name, 1) * growth
        if changes:
            finding = self._about("changed", ", ".join(changes), configs, launch=new)
            finding.weight = weight
            yield finding

    def _about(
        self,
        kind: Kind,
        summary: str,
        detail: str = "",
        at: str = "",
        *,
        launch: Launched | None = None,
        is_failure: bool = True,
    ) -> Finding:
        is_failure &= kind in ("fails", "not compared")
        finding = Finding(kind, PROGRAM, summary, self._new.label, is_failure, self._target, detail=detail, error_at=at)
        finding.blames = {"fails": [self._new.label], "lost": [self._new.label], "cured": [self._old.label]}.get(
            kind, []
        )
        if launch is not None:
            finding.kernel, finding.file, finding.line = launch.name, launch.file, launch.line
            finding.arguments = launch.arguments
        return finding

    def _shared(self, finding: Finding) -> Finding:
        """Mark a finding that the baseline has too."""
        finding.release, finding.releases = self._old.label, [self._old.label, self._new.label]
        finding.blames = finding.blames and list(finding.releases)
        return finding


def _failure(launch: Launched) -> tuple[str, str, str]:
    """Return a failure in few words and in full, and its place."""
    config = f"With {launch.config}: " * (launch.configs > 1 and bool(launch.config))
    if launch.status != "too big":
        error = launch.error or ""
        return error.partition(":")[0], f"{config}{error} {launch.cure}".strip(), launch.error_at or ""
    unit = next((each.unit for each in RESOURCES if each.name == launch.resource), launch.resource)
    detail = f"{config}It needs {launch.need:,} {unit}, and the limit is {launch.limit:,}. {launch.cure}"
    return f"{launch.resource} {launch.need:,} > {launch.limit:,}", detail.strip(), launch.called_from


def _cause(launch: Launched) -> str:
    return str(launch.resource if launch.status == "too big" else launch.error).partition(":")[0]


def _are_alike(old: Launched, new: Launched) -> bool:
    """Releases word an error differently, so its type and its line stand for it."""
    places = {os.path.basename(each.error_at or "") for each in (old, new)}
    return _cause(old) == _cause(new) and (new.status == "too big" or len(places) == 1)


def _figures(launch: Launched) -> dict[str, int | None]:
    return {
        "shared memory": launch.need if launch.resource == SHARED_MEMORY.name else None,
        "registers": launch.registers,
        "spills": launch.spills,
        "configs that fit": launch.fit,
    }


def _pairs(old: Sequence[Launched], new: Sequence[Launched]) -> Iterator[tuple[Launched | None, Launched | None]]:
    """Yield the same launch on each release. Where several have one description, the worst stands for them."""
    # Two environments keep a library in different folders, so a place counts only where a name is not enough.
    places: defaultdict[tuple[int, str], set[object]] = defaultdict(set)
    for side, launches in enumerate((old, new)):
        for launch in launches:
            places[side, launch.name].add((launch.file, launch.line))
    is_described = all(any(each.arguments for each in launches) for launches in (old, new) if launches)
    kernels: defaultdict[object, list[dict[str, Launched]]] = defaultdict(lambda: [{}, {}])
    for side, launches in enumerate((old, new)):
        for launch in sorted(launches, key=_severity):
            is_ambiguous = any(len(places[each, launch.name]) > 1 for each in (0, 1))
            place = (*launch.file.split(os.sep)[-2:], launch.line) if is_ambiguous else ()
            kernels[launch.name, place][side][launch.arguments if is_described else ""] = launch
    for before, after in kernels.values():
        gone, come = sorted(before.keys() - after.keys()), sorted(after.keys() - before.keys())
        yield from ((before[words], after[words]) for words in before if words in after)
        if len(gone) == len(come) == 1:  # the program passes other arguments on this release
            yield before[gone[0]], after[come[0]]
        else:
            yield from ((before[words], None) for words in gone)
            yield from ((None, after[words]) for words in come)


def _severity(launch: Launched) -> tuple[object, ...]:
    return fails(launch), launch.status != "ok", launch.spills or 0, launch.registers or 0, launch.need or 0
