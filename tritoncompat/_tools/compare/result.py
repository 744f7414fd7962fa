"""The JSON of `compare`, as types. docs/guides/compare.md describes each field."""

from __future__ import annotations

from typing import Literal, TypedDict

from tritoncompat._tools.check.result import NotSeen, StaleLaunch
from tritoncompat._tools.compare.findings import FindingJson
from tritoncompat._tools.report.result import TorchBuild, TritonBuild

SCHEMA_VERSION = 1

Agreement = Literal["identical", "rounding", "varies", "unclear", "wrong"]
"""How the results of two releases compare, from the best to the worst."""


class ComparedBuild(TritonBuild):
    label: str


class ReplayedLaunch(TypedDict):
    """One distinct launch on one release. What was not measured is None."""

    kernel: str
    file: str
    line: int
    arguments: str
    launches: int
    release: str
    numbers: Agreement | None
    distance: float | None
    config: str
    baseline_config: str
    microseconds: float | None
    baseline_microseconds: float | None
    old_winner_microseconds: float | None
    noise_microseconds: float | None
    ratio: float | None


class KernelTime(TypedDict):
    """The time of all launches that were timed, on the baseline and on one other release."""

    launches: int
    baseline_microseconds: float
    microseconds: float
    ratio: float


class GpuResult(TypedDict):
    name: str
    target: str
    disk_limit: int
    disk_bytes: int
    distinct_launches: int
    launches: int
    similar_launches: int
    kernel_time: dict[str, KernelTime | None]
    replayed: list[ReplayedLaunch]


class _FirstFields(TypedDict):
    schema_version: int
    tritoncompat: str
    status: int
    releases: list[ComparedBuild]
    torch: TorchBuild
    targets: list[str]
    kernels: int
    slower_than: float
    findings: list[FindingJson]
    not_seen: list[NotSeen]
    stale: list[StaleLaunch]
    gpu: GpuResult | None


class Comparison(_FirstFields, total=False):
    """The whole result. Files of earlier versions lack the fields of this class."""

    unconfined: str
    as_run: bool
