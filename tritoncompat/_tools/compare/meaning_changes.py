"""Report the expressions that compile on two releases and mean something else on each, from the checks' traces."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tritoncompat._tools.cases import cases, meanings, number_types
from tritoncompat._tools.cases.meanings import Probe
from tritoncompat._tools.cases.traces import Expression, Trace
from tritoncompat._tools.check.records import Launched
from tritoncompat._tools.compare import joining, type_changes
from tritoncompat._tools.compare.findings import Finding
from tritoncompat._tools.compare.joining import Checked
from tritoncompat._tools.compare.type_changes import TypeChange

_LONGEST_IN_A_ROW = 48


@dataclass(frozen=True)
class TracedCheck:
    """A check, and the folder in which it has left its cases and their traces."""

    check: Checked
    folder: str

    def trace_of(self, launch: Launched, target: str) -> Trace | None:
        gpu = self.check.data["targets"][target]["target"]
        return Trace.read(cases.stem_of(self.folder, gpu, (launch.name, launch.file, launch.line), launch.arguments))


def find(old: TracedCheck, new: TracedCheck) -> Iterator[Finding]:
    for target in new.check.data["targets"]:
        for before, after in joining.pairs(old.check.launches(target), new.check.launches(target)):
            # Inductor writes its kernels for the release at hand, and the user cannot edit them.
            if before is None or after is None or joining.is_generated(after):
                continue
            old_trace = old.trace_of(before, target)
            new_trace = new.trace_of(after, target)
            if old_trace is None or new_trace is None:
                continue
            launch = TracedLaunch(after, target, old.check.label, new.check.label, old_trace, new_trace)
            if not (problem := old_trace.problem or new_trace.problem):
                yield from launch.findings()
            elif before.status == after.status == "ok":
                yield launch.not_compared(problem)


@dataclass(frozen=True)
class TracedLaunch:
    """One launch, with its traces on the baseline and on another release."""

    launch: Launched
    target: str
    old_label: str
    new_label: str
    old: Trace
    new: Trace

    def findings(self) -> Iterator[Finding]:
        redefined: dict[str, Probe] = {}  # by the expression's key
        for probe in meanings.PROBES:
            for key in self._redefined_uses(probe):
                redefined[key] = probe
                yield self._of_probe(probe, self.new.expressions[key])
        for change in type_changes.find(self.old, self.new):
            probe_of_change = redefined.get(change.key)
            is_curable = probe_of_change is None or probe_of_change.effect != "other values"
            yield self._of_type_change(change, is_curable=is_curable)

    def not_compared(self, problem: str) -> Finding:
        detail = f"The types of its expressions are unknown: {problem.removesuffix('.')}."
        return replace(self._blank(), kind="not compared", summary="its types were not compared", detail=detail)

    def _redefined_uses(self, probe: Probe) -> list[str]:
        """Return the keys of the expressions to report for a probe. There are none if the releases agree."""
        answers = {trace.meanings.get(probe.subject, "") for trace in (self.old, self.new)}
        if len(answers) == 1 or "" in answers:
            return []
        uses = [
            key
            for key, expression in self.new.expressions.items()
            if key in self.old.expressions and probe.applies_to(expression) and self.new.reaches_memory(key)
        ]
        # Something as common as a product is named once for a kernel.
        return uses if probe.effect == "other values" else uses[:1]

    def _of_probe(self, probe: Probe, expression: Expression) -> Finding:
        before = self.old.meanings[probe.subject]
        after = self.new.meanings[probe.subject]
        change = f"On {self.old_label}, {probe.subject} {before}. On {self.new_label}, it {after}."
        return replace(
            self._about(expression),
            kind="changed" if probe.effect == "negligible" else "redefined",
            is_failure=probe.effect == "other values",
            summary=f"{probe.subject} {after}",
            detail=f"{_quoted(expression, self.launch)}: {change} {probe.advice}".strip(),
            cause=f"{probe.subject} in {expression.function}: {expression.text}",
        )

    def _of_type_change(self, change: TypeChange, *, is_curable: bool) -> Finding:
        """Describe a change of type. It `is_curable` by a cast unless the operation has another meaning too."""
        expression = change.expression
        old_type = number_types.in_language(change.old_type)
        new_type = number_types.in_language(change.new_type)
        verb = "is compared in" if expression.operation == "Compare" else "is"
        short = textwrap.shorten(expression.text, _LONGEST_IN_A_ROW, placeholder=" ...")
        types = f"{old_type} on {self.old_label}, and {new_type} on {self.new_label}"
        detail = f"{_quoted(expression, self.launch)} {verb} {types}."
        replacement = change.replacement() if is_curable else ""
        if replacement:
            detail += f" To keep the old meaning on both, write {replacement}"
        return replace(
            self._about(expression),
            kind="retyped",
            is_failure=not change.is_wider,
            summary=f"{short}: {old_type} -> {new_type}",
            detail=detail,
            cause=f"{old_type} -> {new_type} in {expression.function}: {expression.text}",
            old_type=old_type,
            new_type=new_type,
            replacement=replacement,
        )

    def _about(self, expression: Expression) -> Finding:
        # Under torch.compile, the function that is compiled is a copy in a file of Inductor's.
        place = "" if self.launch.inductor else f"{expression.file}:{expression.line}"
        return replace(self._blank(), error_at=place, expression=expression.text, topic=str(expression.line))

    def _blank(self) -> Finding:
        launch = self.launch
        return Finding(
            "changed", launch.name, "", self.new_label, False, self.target, launch.file, launch.line, launch.arguments
        )


def _quoted(expression: Expression, launch: Launched) -> str:
    """Return an expression's text, with the name of the helper that it stands in."""
    return expression.text if expression.function == launch.name else f"{expression.text} in {expression.function}"
