"""Open a saved report or check. Every schema version that was ever written must open here."""

from __future__ import annotations

from typing import Any

from tritoncompat._base import files
from tritoncompat._tools.check import command as check
from tritoncompat._tools.report import command as report
from tritoncompat.errors import InputError

_SAVE_AGAIN = "Save it again with `tritoncompat report --json` or `tritoncompat check --json`."

_DEEPEST = 32
_VERSION = max(report.SCHEMA_VERSION, check.SCHEMA_VERSION)
_FORMAT = files.Format("report or check", "targets", _VERSION, 16 * 2**20, _SAVE_AGAIN, began_unversioned=True)
# The parts that `diff` reads. The key `str` stands for every key, and a list has the shape of each item.
_SHAPE = {
    "triton": dict,
    "torch": dict,
    "knobs": dict,
    "environment": dict,
    "targets": {str: {"limits": dict, "enabled": dict, "options": dict | None, "features": {str: {"status": str}}}},
}
_LAUNCH = {
    **dict.fromkeys(("name", "file", "called_from", "status", "config"), str),
    **dict.fromkeys(("line", "configs", "fit"), int),
    **dict.fromkeys(("need", "limit", "registers", "spills"), int | None),
    **dict.fromkeys(("error", "error_at", "resource", "arguments", "cure"), str | None),
    **dict.fromkeys(("caught", "loaded", "tensor_cores", "tma"), bool | None),
    "inductor": str | None,
}
# What a launch with each status must have beside that.
_BY_STATUS: dict[str, dict[str, type]] = {
    "ok": {},
    "too big": {"need": int, "limit": int, "resource": str},
    "error": {"error": str},
    "unknown": {},
}
_COLUMN = {"problem": str, "launches": [_LAUNCH], "stopped": [{"error": str, "at": str}]}
_UNSEEN = [dict.fromkeys(("kind", "what", "at"), str)]
_CHECK_SHAPE = {"triton": dict | None, "torch": dict | None, "targets": {str: _COLUMN}}


def is_check(data: dict[str, Any]) -> bool:
    return "failures" in data


def load(path: str) -> dict[str, Any]:
    data = files.read(path, _FORMAT)
    if _depth(data) > _DEEPEST:
        raise InputError(f"{path} is nested too deeply to be a tritoncompat report. {_SAVE_AGAIN}")
    if "releases" in data and "findings" in data:
        raise InputError(
            f"{path} is the result of `tritoncompat compare`, which has compared its releases already. `diff` takes "
            "two files from `tritoncompat report --json`, or two from `tritoncompat check --json`."
        )
    _check(path, data, _CHECK_SHAPE if is_check(data) else _SHAPE, "")
    for name, column in data["targets"].items():  # the first checks had no such list
        _check(path, column.get("not_seen", []), _UNSEEN, f".targets.{name}.not_seen")
        for index, launch in enumerate(column["launches"] if is_check(data) else ()):
            _check_launch(path, launch, f".targets.{name}.launches[{index}]")
    return data


def _check_launch(path: str, launch: dict[str, Any], where: str) -> None:
    if launch["status"] not in _BY_STATUS:
        raise InputError(f"{path} is damaged: {where[1:]} has the unknown status {launch['status']!r}. {_SAVE_AGAIN}")
    _check(path, launch, _BY_STATUS[launch["status"]], where)


def _depth(data: object) -> int:
    depth, level = 0, [data]
    while containers := [value for value in level if isinstance(value, dict | list)]:
        level = [item for value in containers for item in (value.values() if isinstance(value, dict) else value)]
        depth += 1
    return depth


def _check(path: str, value: Any, shape: Any, where: str) -> None:
    kind: Any = type(shape) if isinstance(shape, dict | list) else shape
    if not isinstance(value, kind):
        raise InputError(f"{path} is damaged: {where[1:]} is missing or of the wrong type. {_SAVE_AGAIN}")
    for index, item in enumerate(value) if isinstance(shape, list) else ():
        _check(path, item, shape[0], f"{where}[{index}]")
    for key, inner in shape.items() if isinstance(shape, dict) else ():
        for name in value if key is str else [key]:
            _check(path, value.get(name), inner, f"{where}.{name}")
