"""What the installed Triton makes of the names and forms that scanned code uses. A child process is asked."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import TypedDict, cast

from tritoncompat._shim.probes.session import Session
from tritoncompat._tools.scan.polyfills import Polyfills
from tritoncompat._triton.targets import Target
from tritoncompat.errors import UnsupportedError

_ONE_OF_EACH_VENDOR = ("sm_90", "gfx942")


class NameFacts(TypedDict, total=False):
    """What is known of one dotted name. A field is absent where it does not apply, or cannot be told."""

    missing: int
    """For a name that does not exist: how many of its leading parts do."""
    hint: str
    """For a name that does not exist: a sentence that suggests a similar one, or ""."""
    keywords: list[str]
    """The parameters of a function that takes no `**kwargs`."""
    dropped: list[str]
    """The parameters that it accepts and ignores."""
    vendor: str
    """The only backend for which it compiles."""


class InstalledTriton:
    """The answers for one scan. `paths` are all the names that will be asked about, as "module:attribute"."""

    def __init__(self, paths: Collection[str], targets: Sequence[Target]) -> None:
        with Session() as session:
            answer = cast(tuple[dict[str, NameFacts], bool], _ask(session, "names", sorted(paths)))
            self.version: str = session.build()["version"]
        self.names, self.checks_dead_branches = answer
        self.targets = targets
        self.polyfills = Polyfills()
        self._failures: dict[str, str] = {}

    def has(self, path: str) -> bool:
        """Say whether a name exists."""
        return "missing" not in self.names[path]

    def refusal(self, form: str) -> str:
        """Return the error that one of the forms in `_shim/probes/forms.py` meets, or "" if it works."""
        return self._refusals[form]

    @functools.cached_property
    def _refusals(self) -> dict[str, str]:
        # The front end refuses these forms, so any target gives the same answer.
        with Session(Target.parse(_ONE_OF_EACH_VENDOR[0])) as session:
            return cast(dict[str, str], _ask(session, "forms"))

    def failure(self, feature: str) -> str:
        """Say why a feature fails on one of the targets or, with none, for both vendors. Return "" if it works."""
        if feature not in self._failures:
            self._failures[feature] = self._find_failure(feature)
        return self._failures[feature]

    def _find_failure(self, feature: str) -> str:
        for target in self.targets:
            if reason := _why_unsupported(feature, target):
                return f"{feature} is unsupported for {target}: {reason}."
        if self.targets:
            return ""
        nvidia, amd = map(Target.parse, _ONE_OF_EACH_VENDOR)
        reason = _why_unsupported(feature, nvidia)
        if reason and _why_unsupported(feature, amd):
            return f"{feature} is unsupported: {reason}."
        return ""


def _why_unsupported(feature: str, target: Target) -> str:
    with Session(target) as session:
        record = session.feature(feature)
    return str(record["reason"]) if record["status"] == "unsupported" else ""


def _ask(session: Session, job: str, *args: object) -> object:
    record = session.job(job, *args)
    if "value" not in record:
        raise UnsupportedError(f"Cannot scan: {record['reason']}. `tritoncompat doctor` gives the cure.")
    return record["value"]
