"""Ask the installed Triton a run of questions: from the cache where possible, else through one child."""

from __future__ import annotations

import contextlib
import re
import tempfile
from collections.abc import Callable
from types import TracebackType
from typing import Any, TypedDict

from tritoncompat._base import settings
from tritoncompat._base.messages import MACHINE_TROUBLE, diagnostics
from tritoncompat._base.processes import spare
from tritoncompat._base.processes.child import Child, Outcome
from tritoncompat._shim.probes.catalogue import FEATURES
from tritoncompat._triton import cache, install, knobs
from tritoncompat._triton.targets import Target
from tritoncompat.errors import UnsupportedError


class Record(TypedDict, total=False):
    """An answer of the child, as the cache keeps it."""

    status: str
    reason: str
    evidence: str
    transient: bool
    """Another try may give another answer, so this one is not cached at all."""
    memory_only: bool
    """The answer may change with no change to Triton's folder, so it is not kept on disk."""
    value: Any
    """The result of a `job`."""
    version: str
    knobs: dict[str, object]
    problem: str
    shortcut: bool
    """Of `control`: whether measuring may stop at the allocation pass."""


_SHELL_TROUBLE = re.compile(
    "`ptxas` failed with error code|Internal Triton PTX codegen error(?!.*(?:; error|gpu-name))", re.DOTALL
)


class Session:
    """Questions about one target, or with None about the build alone. Use it as a context manager."""

    def __init__(self, target: Target | None = None) -> None:
        self.install = install.locate()
        self._target = target
        self._fields = target and [target.backend, target.arch, target.warp_size]
        # The cache key of the build, its settings and the target.
        self.key = "" if self.install.problem else cache.key(cache.build_key(), self._fields)
        self._stack = contextlib.ExitStack()
        self._child: Child | None = None
        self._asked: dict[str, Record] = {}

    def __enter__(self) -> Session:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._stack.__exit__(kind, error, traceback)

    def build(self) -> Record:
        """Say whether Triton imports and can be asked. If it imports, the record has its `version` and `knobs`."""
        if self.install.problem:
            return _record("unsupported", self.install.problem)

        def interpret(outcome: Outcome) -> Record:
            if outcome.kind != "returned":
                # The cure may lie outside Triton's folder, so this is never kept on disk.
                return _unknown("`import triton` fails", outcome) | {"memory_only": True}
            found: Record = outcome.value
            problem = found["problem"]
            return _record("unknown" if problem else "native", problem or "Triton imports") | found

        return self._ask(interpret, "build", targeted=False)

    def control(self) -> Record:
        """Say whether Triton compiles for the target at all."""
        if (build := self.build())["status"] != "native":
            return build
        record = self._ask(
            lambda outcome: _verdict(outcome, f"this Triton cannot compile for {self._target}"), "control"
        )
        # Another vendor's backend may need its real driver to compile, so its failure here proves nothing.
        foreign = self._target is not None and self._target.backend not in ("cuda", "hip")
        return record | {"status": "unknown"} if foreign and record["status"] == "unsupported" else record

    def feature(self, name: str, *, switch_on: bool = True) -> Record:
        """Try a feature. Without `switch_on`, the user's own settings decide."""
        precondition = self.build() if FEATURES[name].host else self.control()
        if precondition["status"] != "native":
            return precondition
        return self._ask(lambda outcome: _verdict(outcome, "it does not compile"), "feature", name, switch_on)

    def options(self) -> dict[str, Any]:
        """Return the backend's options and their defaults, as JSON."""
        record = self.job("options")
        if "value" not in record:
            raise UnsupportedError(f"Cannot read the options for {self._target}: {record['reason']}.")
        return dict(record["value"])

    def job(self, name: str, *args: object) -> Record:
        """Run any other function of the worker. The record has its result as `value`, or else the reason."""
        if (build := self.build())["status"] != "native":
            return build

        def interpret(outcome: Outcome) -> Record:
            if outcome.kind == "returned":
                return {"value": outcome.value}
            return _unknown("asking Triton fails", outcome) | {"memory_only": True}

        return self._ask(interpret, name, *args)

    def _ask(self, interpret: Callable[[Outcome], Record], job: str, *args: object, targeted: bool = True) -> Record:
        key = cache.key(self.key, job, args)
        record: Record | None = self._asked.get(key) or cache.get(key)
        if record is None and self._child is None:
            self._stack.enter_context(cache.claimed(self.key, settings.probe_timeout()))
            # A child that has compiled for these two vendors has no torch, and a driver that is not real.
            purpose = (cache.build_key(), self._target is not None and self._target.backend in ("cuda", "hip"))
            packages = {"triton": str(self.install.path)}
            self._child = self._stack.enter_context(spare.borrowed(Child(knobs.child_environment(), packages), purpose))
            record = cache.get(key)  # whoever held the claim before may have answered it
        if record is None:
            assert self._child is not None
            target = self._fields if targeted else None
            record = interpret(
                self._child.call("tritoncompat._shim.probes.worker:run", job, knobs.assigned_knobs(), target, *args)
            )
            if not record.get("transient"):
                cache.put(key, record, disk=not record.get("memory_only"))
        self._asked[key] = record
        return record


def _verdict(outcome: Outcome, failure: str) -> Record:
    """Make a record of a probe's outcome. A failure that lies in the machine says nothing of Triton, and is unknown."""
    if outcome.kind == "returned":
        record: Record = outcome.value
    elif outcome.kind == "crashed":
        record = _record("unsupported", f"{failure}: {outcome.problem}")
    else:
        return _unknown("the probe did not finish", outcome) | {"transient": True}
    if record["status"] != "unsupported":
        return record
    if trouble := MACHINE_TROUBLE.search(record["evidence"] + outcome.output):
        return _record("unknown", f"the probe did not finish: {trouble[0]}", record["evidence"]) | {"transient": True}
    # Up to 3.1, ptxas is started through a shell, with its files' names unquoted.
    if re.search(r"[^\w/.+@:,=-]", folder := tempfile.gettempdir()) and _SHELL_TROUBLE.search(record["evidence"]):
        reason = f"the probe did not finish: this Triton cannot use the temporary folder {folder}. Set TMPDIR"
        return _record("unknown", reason, record["evidence"]) | {"transient": True}
    record["evidence"] = "\n".join([record["evidence"][-2000:], *diagnostics(outcome.output)]).strip()
    return record


def _unknown(what: str, outcome: Outcome) -> Record:
    record = _record("unknown", f"{what}: {outcome.problem}", outcome.output[-2000:].strip())
    return record | {"transient": outcome.kind == "interrupted"}


def _record(status: str, reason: str, evidence: str = "") -> Record:
    return {"status": status, "reason": reason, "evidence": evidence}
