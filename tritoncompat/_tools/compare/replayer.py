"""The parent's side of a worker, which outlives its faults, hangs and crashes."""

from __future__ import annotations

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tritoncompat._base.messages import MACHINE_TROUBLE
from tritoncompat._base.processes.child import Child
from tritoncompat._tools.compare.releases import Release
from tritoncompat.errors import UnsupportedError

Build = tuple[int, int]
"""The index of a case's call, and 0 for that call as it is or 1 to 3 for a plainer build of it."""


class ReplayError(Exception):
    """A replay on one release has failed. One that `is refused` was not launched, and `machine` is not the kernel's."""

    def __init__(
        self, label: str, kind: Literal["is refused", "faults", "hangs", "crashes", "machine"], text: str
    ) -> None:
        super().__init__(text)
        self.label, self.kind = label, kind


@dataclass(frozen=True)
class Launch:
    """With `is_same`, the outputs are those that this worker wrote last."""

    seconds: float
    atomics: bool
    is_same: bool


class Replayer:
    """Replays cases on one release."""

    def __init__(self, release: Release, environment: Mapping[str, str]) -> None:
        self.label = release.label
        self._release, self._environment = release, environment
        self._sources: Mapping[str, tuple[str, str]] = {}
        self._variables: Mapping[str, str] = {}
        self._child = self._new_child()

    def stop(self) -> None:
        self._child.stop()

    def use_variables(self, variables: Mapping[str, str]) -> None:
        """Go on under a case's variables. Triton reads some only once, so other ones take another worker."""
        if variables != self._variables:
            self.stop()
            self._variables = variables
            self._child = self._new_child()

    def use_sources(self, sources: Mapping[str, tuple[str, str]]) -> None:
        """Take the symbol and source of each case whose kernel is another on this release."""
        self._sources = sources
        self._call("start", sources)

    def compile_ahead(self, wanted: Mapping[str, Sequence[Build]]) -> dict[str, list[int]]:
        """Return the calls of each case that compile and fit."""
        return dict(self._call("compile_ahead", list(wanted.items())))

    def launch(self, stem: str, build: Build, seconds: float, output: str | None = None) -> Launch:
        reply = self._call("launch", stem, build, seconds, output)
        if "refused" in reply:
            kind: Literal["machine", "is refused"] = (
                "machine" if MACHINE_TROUBLE.search(reply["refused"]) else "is refused"
            )
            raise ReplayError(self.label, kind, reply["refused"])
        return Launch(**reply)

    def fastest(self, stem: str, calls: Sequence[int], seconds: float) -> int:
        return int(self._call("fastest", stem, calls, seconds))

    def microseconds(self, stem: str, call: int, repeats: int, seconds: float) -> float:
        return float(self._call("microseconds", stem, call, repeats, seconds))

    def _new_child(self) -> Child:
        environment = {**self._environment, **self._variables}
        return Child(environment, {"triton": self._release.package}, first_on_path=self._release.path)

    def _call(self, function: str, *args: object) -> Any:
        if not self._child.is_alive:
            started = self._child.call(f"{__package__}.worker:start", self._sources)
            if started.kind != "returned":
                self.stop()
                raise UnsupportedError(f"Triton {self.label} does not start on the GPU: {started.problem}")
        outcome = self._child.call(f"{__package__}.worker:{function}", *args)
        if outcome.kind == "returned":
            return outcome.value
        self.stop()  # after a fault, a process cannot use the GPU again
        if str(signal.strsignal(signal.SIGALRM)) in outcome.problem:
            raise ReplayError(self.label, "hangs", "It did not end in time.")
        if outcome.kind == "interrupted" or MACHINE_TROUBLE.search(outcome.problem):
            raise ReplayError(self.label, "machine", outcome.problem)
        raise ReplayError(self.label, "faults" if outcome.kind == "raised" else "crashes", outcome.problem)
