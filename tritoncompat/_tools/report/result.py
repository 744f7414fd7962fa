"""The JSON of `report`, as types. docs/reference/stability.md describes each field."""

from __future__ import annotations

from typing import TypedDict

SCHEMA_VERSION = 1

IMPLIED_OPTIONS = ("arch", "backend_name", "extern_libs")
"""Compiler options that are no choice: they repeat the target, or hold paths into Triton's folder."""


class TritonBuild(TypedDict, total=False):
    """An installed Triton. `version` is what it calls itself, and `distribution_version` what it was released as."""

    usable: bool
    problem: str
    version: str | None
    path: str | None
    distribution: str | None
    distribution_version: str | None


class TorchBuild(TypedDict):
    version: str | None


class Versions(TypedDict):
    """The fields that name the software that a result was made with."""

    tritoncompat: str
    python: str
    triton: TritonBuild
    torch: TorchBuild


class Device(TypedDict):
    index: int
    name: str
    target: str
    shared_memory: int | None
    multiprocessors: int | None


class Answer(TypedDict):
    """The result of one probe."""

    status: str
    reason: str
    evidence: str


class TargetReport(TypedDict):
    """All that is known about one GPU. `enabled` is None where that is unknown."""

    backend: str
    warp_size: int
    limits: dict[str, int | str | None]
    compiles: Answer
    features: dict[str, Answer]
    enabled: dict[str, bool | None]
    options: dict[str, object] | None


class Report(Versions):
    schema_version: int
    devices: list[Device]
    device_problem: str
    environment: dict[str, object]
    knobs: dict[str, object]
    targets: dict[str, TargetReport]
