"""Open a saved report or check. Every schema version that was ever written must open here."""

from __future__ import annotations

from typing import TypedDict, TypeGuard

from tritoncompat._base import json_files, typed_json
from tritoncompat._tools.check import result as check
from tritoncompat._tools.check.result import CheckResult
from tritoncompat._tools.report import result as report
from tritoncompat._tools.report.result import Report
from tritoncompat.errors import InputError

_SAVE_AGAIN = "Save it again with `tritoncompat report --json` or `tritoncompat check --json`."

_DEEPEST = 32
_VERSION = max(report.SCHEMA_VERSION, check.SCHEMA_VERSION)
_FORMAT = json_files.Format("report or check", "targets", _VERSION, 16 * 2**20, _SAVE_AGAIN, began_unversioned=True)


class _TooBig(TypedDict):
    need: int
    limit: int
    resource: str


class _Failed(TypedDict):
    error: str


# The fields that may be null in other launches, but not in one with this status.
_NEEDED_BY_STATUS: dict[str, type] = {"too big": _TooBig, "error": _Failed}


def is_check(data: Report | CheckResult) -> TypeGuard[CheckResult]:
    return "failures" in data


def is_report(data: Report | CheckResult) -> TypeGuard[Report]:
    return not is_check(data)


def load(path: str) -> Report | CheckResult:
    data = json_files.read(path, _FORMAT)
    if _depth(data) > _DEEPEST:
        raise InputError(f"{path} is nested too deeply to be a tritoncompat report. {_SAVE_AGAIN}")
    if "releases" in data and "findings" in data:
        raise InputError(
            f"{path} is the result of `tritoncompat compare`, which has compared its releases already. `diff` takes "
            "two files from `tritoncompat report --json`, or two from `tritoncompat check --json`."
        )
    if "failures" not in data:
        return typed_json.convert_file(Report, data, path, _SAVE_AGAIN)
    result = typed_json.convert_file(CheckResult, data, path, _SAVE_AGAIN)
    _check_failed_launches(path, result)
    return result


def _check_failed_launches(path: str, result: CheckResult) -> None:
    for name, target in result["targets"].items():
        for index, launch in enumerate(target["launches"]):
            try:
                typed_json.convert(_NEEDED_BY_STATUS.get(launch["status"], dict), launch)
            except typed_json.Mismatch as mismatch:
                where = f"targets.{name}.launches[{index}]"
                raise InputError(f"{path} is damaged: {where}.{mismatch}. {_SAVE_AGAIN}") from None


def _depth(data: object) -> int:
    """Count the levels of nesting without recursion, which a deep file would overflow."""
    depth = 0
    level = [data]
    while containers := [value for value in level if isinstance(value, dict | list)]:
        level = [item for value in containers for item in (value.values() if isinstance(value, dict) else value)]
        depth += 1
    return depth
