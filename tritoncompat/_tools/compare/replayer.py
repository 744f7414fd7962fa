"""The command's side of a worker that replays cases. It outlives the worker's faults, hangs and crashes."""

from __future__ import annotations

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from tritoncompat._base import typed_json
from tritoncompat._base.messages import MACHINE_TROUBLE
from tritoncompat._base.processes.child import Child, Outcome
from tritoncompat._tools.compare.releases import Release
from tritoncompat.errors import UnsupportedError

Reply = TypeVar("Reply")

ErrorKind = Literal["is refused", "faults", "hangs", "crashes", "machine"]
"""A launch that "is refused" was never made. "machine" stands for trouble that is not the kernel's, such as a kill."""


class Build(NamedTuple):
    """One way to compile a case: the index of a call, and the number of a reference build of it, or 0 for the call."""

    call: int
    reference: int = 0


class KernelSource(NamedTuple):
    """A module that defines a kernel under the name `symbol`."""

    symbol: str
    source: str


class ReplayError(Exception):
    """A replay has failed on the release with this label."""

    def __init__(self, label: str, kind: ErrorKind, text: str) -> None:
        super().__init__(text)
        self.label = label
        self.kind = kind


@dataclass(frozen=True)
class LaunchReply:
    """What a worker says of one launch."""

    refusal: str = ""
    """Why it did not compile or load, or "" if it was launched."""
    seconds: float = 0.0
    has_atomics: bool = False
    is_same: bool = False
    """Whether the outputs equal those that this worker wrote last, in which case it has not written them again."""


class Unoptimized(NamedTuple):
    """A worker that compiles with optimisation off, and the variable that makes it do so."""

    replayer: Replayer
    variable: str


class Replayer:
    """Replays cases on one release. With `as_run`, the worker has the polyfills and the rescues of `run`."""

    def __init__(self, release: Release, environment: Mapping[str, str], *, as_run: bool = False) -> None:
        self.label = release.label
        self._release = release
        self._environment = environment
        self._as_run = as_run
        self._sources: Mapping[str, KernelSource] = {}
        self._variables: Mapping[str, str] = {}
        self._child = self._new_child()
        self._unoptimized: Unoptimized | None = None

    def stop(self) -> None:
        self._child.stop()
        if self._unoptimized is not None:
            self._unoptimized.replayer.stop()

    def unoptimized(self, stem: str) -> Unoptimized:
        """Return a second worker for this release, which compiles with optimisation off. `stem` is any case.

        It has the variable set in its whole process, as a user would set it.
        """
        if self._unoptimized is None:
            variable = self._call(str, "unoptimizing_variable", stem)
            replayer = Replayer(self._release, {**self._environment, variable: "1"}, as_run=self._as_run)
            replayer._sources = self._sources
            self._unoptimized = Unoptimized(replayer, variable)
        self._unoptimized.replayer.use_variables(self._variables)
        return self._unoptimized

    def use_variables(self, variables: Mapping[str, str]) -> None:
        """Go on under a case's variables. Triton reads some only once, so other ones take another worker."""
        if variables != self._variables:
            self.stop()
            self._variables = variables
            self._child = self._new_child()

    def use_sources(self, sources: Mapping[str, KernelSource]) -> None:
        """Take the source of each case whose kernel is written otherwise on this release."""
        self._sources = sources
        self._call(object, "use_sources", sources)

    def compile_ahead(self, wanted: Mapping[str, Sequence[Build]]) -> dict[str, list[int]]:
        """Return the calls of each case that compile and fit."""
        return self._call(dict[str, list[int]], "compile_ahead", wanted)

    def launch(self, stem: str, build: Build, seconds: float, output: str | None = None) -> LaunchReply:
        """Launch a build once, within `seconds`, and have the storages that it changes written to `output`."""
        reply = self._call(LaunchReply, "launch", stem, build, seconds, output)
        if reply.refusal:
            kind: ErrorKind = "machine" if MACHINE_TROUBLE.search(reply.refusal) else "is refused"
            raise ReplayError(self.label, kind, reply.refusal)
        return reply

    def fastest(self, stem: str, calls: Sequence[int], seconds: float) -> int:
        return self._call(int, "fastest", stem, calls, seconds)

    def microseconds(self, stem: str, call: int, repeats: int, seconds: float) -> float:
        return self._call(float, "microseconds", stem, call, repeats, seconds)

    def _new_child(self) -> Child:
        environment = {**self._environment, **self._variables}
        return Child(environment, {"triton": self._release.package}, first_on_path=self._release.path)

    def _call(self, kind: type[Reply], function: str, *args: object) -> Reply:
        """Call a function of the module `worker`, in a new process if the last one has ended."""
        if not self._child.is_alive:
            started = self._child.call(f"{__package__}.worker:start", self._sources, self._as_run)
            if started.kind != "returned":
                self.stop()
                raise UnsupportedError(f"Triton {self.label} does not start on the GPU: {started.problem}")
        outcome = self._child.call(f"{__package__}.worker:{function}", *args)
        if outcome.kind == "returned":
            return typed_json.convert(kind, outcome.value)
        self._child.stop()  # after a fault, a process cannot use the GPU again
        raise self._error_of(outcome)

    def _error_of(self, outcome: Outcome) -> ReplayError:
        if outcome.status == -signal.SIGALRM:  # by which the worker ends itself
            return ReplayError(self.label, "hangs", "It did not end in time.")
        if outcome.kind == "interrupted" or MACHINE_TROUBLE.search(outcome.problem):
            return ReplayError(self.label, "machine", outcome.problem)
        return ReplayError(self.label, "faults" if outcome.kind == "raised" else "crashes", outcome.problem)
