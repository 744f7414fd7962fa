"""The JSON of `check` and `warm`, as types. docs/guides/check.md describes each field.

A field that files of earlier versions lack is optional here. A new result has all that its command writes.
"""

from __future__ import annotations

from typing import Literal, TypedDict

from tritoncompat._tools.report.result import TorchBuild, TritonBuild

SCHEMA_VERSION = 1

Status = Literal["ok", "too big", "error", "unknown"]
InductorKind = Literal["", "generated", "template", "user"]


class _FirstLaunchFields(TypedDict):
    name: str
    file: str
    line: int
    called_from: str
    status: Status
    configs: int
    fit: int
    config: str
    resource: str | None
    need: int | None
    limit: int | None
    stages: int | None
    error: str | None
    error_at: str | None
    registers: int | None
    spills: int | None


class Launch(_FirstLaunchFields, total=False):
    """One specialisation of a kernel. It has the fields of `records.Launched`."""

    caught: bool
    cure: str
    arguments: str
    tensor_cores: bool | None
    tma: bool | None
    inductor: InductorKind
    loaded: bool
    under_run: str
    runs_with: str


class _FirstStopFields(TypedDict):
    error: str
    at: str


class Stop(_FirstStopFields, total=False):
    """A place where the program, or one of its processes, threads or tests, ended early."""

    needs_gpu: bool
    cut_short: bool
    under_run: str


class NotSeen(TypedDict):
    """Something in which the run differs from one on a GPU."""

    kind: str
    what: str
    at: str


class Note(TypedDict):
    """Something that costs the program time, and is no failure."""

    what: str
    at: str


class _FirstTargetFields(TypedDict):
    problem: str
    launches: list[Launch]
    stopped: list[Stop]


class TargetResult(_FirstTargetFields, total=False):
    """All that was found for one GPU."""

    target: str
    gpu: str
    multiprocessors: int
    stands_in_for: str
    not_seen: list[NotSeen]
    notes: list[Note]
    output: str


class NeverLaunched(TypedDict):
    """A kernel that the program defines and launches on no target."""

    name: str
    file: str
    line: int
    installed: bool


class StaleLaunch(TypedDict):
    """An entry of the launch list that could not be launched."""

    kernel: str
    reason: str


class LaunchList(TypedDict):
    """The state of the file that `--launches` names."""

    path: str
    launches: int
    replayed: bool
    recorded_for: list[str]
    not_recorded_for: list[str]
    stale: list[StaleLaunch]
    unlisted: list[str]


class Bundle(TypedDict):
    """What `warm` has left in its output folder."""

    path: str
    kernels: int
    modules: int
    problems: list[str]


class _FirstResultFields(TypedDict):
    status: int
    failures: int
    targets: dict[str, TargetResult]


class CheckResult(_FirstResultFields, total=False):
    """The whole result. Only `check` writes the versions, and only `warm` the `bundle`."""

    schema_version: int
    tritoncompat: str
    python: str
    triton: TritonBuild
    torch: TorchBuild
    as_run: bool
    never_launched: list[NeverLaunched]
    protected: list[str]
    discarded: list[str]
    unconfined: str
    launch_list: LaunchList
    bundle: Bundle


def fails(launch: Launch) -> bool:
    """Say whether a launch counts against the program."""
    return launch["status"] != "ok" and not launch.get("caught")
