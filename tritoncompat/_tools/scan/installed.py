"""What the installed Triton makes of the names and forms that scanned code uses. A child is asked, once for each."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any

from tritoncompat._shim.probes.session import Session
from tritoncompat._triton.targets import Target
from tritoncompat.errors import UnsupportedError

_ONE_OF_EACH_VENDOR = ("sm_90", "gfx942")


class Installed:
    def __init__(self, paths: Collection[str], targets: Sequence[Target]) -> None:
        with Session() as session:
            self.names: dict[str, dict[str, Any]]
            self.names, self.checks_dead_branches = _answer(session, "names", sorted(paths))
            self.version: str = session.build()["version"]
        self.targets = targets
        self._failures: dict[str, str] = {}

    def has(self, path: str) -> bool:
        return "missing" not in self.names[path]

    def refusal(self, form: str) -> str:
        """The error that one of the forms in `_probes/forms.py` meets, or "" if it works."""
        return self._refusals[form]

    @functools.cached_property
    def _refusals(self) -> dict[str, str]:
        with Session(Target.parse(_ONE_OF_EACH_VENDOR[0])) as session:
            return dict(_answer(session, "forms"))

    def failure(self, feature: str) -> str:
        """Why a feature fails on one of the targets or, with none, for both vendors. Else ""."""
        if feature not in self._failures:
            failures = []
            for target in self.targets or map(Target.parse, _ONE_OF_EACH_VENDOR):
                with Session(target) as session:
                    record = session.feature(feature)
                if record["status"] == "unsupported":
                    where = f" for {target}" if self.targets else ""
                    failures.append(f"{feature} is unsupported{where}: {record['reason']}.")
                elif not self.targets:
                    failures.clear()
                    break
            self._failures[feature] = failures[0] if failures else ""
        return self._failures[feature]


def _answer(session: Session, job: str, *args: object) -> Any:
    record = session.job(job, *args)
    if "value" not in record:
        raise UnsupportedError(f"Cannot scan: {record['reason']}. `tritoncompat doctor` gives the cure.")
    return record["value"]
