"""One saved winner, as plain JSON. A config is only ever matched against those on offer, and never built from it."""

from __future__ import annotations

import enum
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from tritoncompat._triton.launches import is_optimized
from tritoncompat._triton.protocols import ConfigLike

Plain = dict[str, Any]

OPTIMIZE = "tritoncompat.optimize"
"""A config has this field, as false, if it is compiled with optimisation off. No argument can have such a name."""


class _Required(TypedDict):
    kernel: str
    source: str
    gpu: str
    key: Plain
    dtypes: Plain
    config: Plain
    milliseconds: float | None
    triton: str
    verified: bool
    offer: str


class Entry(_Required, total=False):
    """One winner. docs/reference/stability.md describes the fields."""

    derived_from: Plain


FIELDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("kernel", "source", "gpu", "triton", "offer"), (str,)),
    **dict.fromkeys(("key", "dtypes", "config"), (dict,)),
    "milliseconds": (float, int, type(None)),
    "verified": (bool,),
}

Subject = tuple[str, str, str]
"""A kernel's name and digest, and a GPU model."""


class Unsaveable(ValueError):
    """A value has no spelling that another process would give it too."""


def subject(entry: Entry) -> Subject:
    return entry["kernel"], entry["source"], entry["gpu"]


def order(entry: Entry) -> tuple[object, ...]:
    """Sort by kernel, GPU and build, and then by key, with numbers in their order. A file has one entry for each."""
    key = tuple(
        (name, (0, value) if _is_number(value) else (1, repr(value))) for name, value in sorted(entry["key"].items())
    )
    return *subject(entry), entry["triton"], repr(sorted(entry["dtypes"].items())), key, entry["offer"]


def merged(old: Entry | None, new: Entry) -> Entry:
    """The newer winner stands. If it is the same one, a new time alone is no reason to change the file."""
    if old is None:
        return new
    if old["config"] != new["config"]:
        knows_less = new["milliseconds"] is None and old["milliseconds"] is not None and not new["verified"]
        return old if knows_less else new
    kept = old.copy()
    kept["verified"] = old["verified"] or new["verified"]
    if old["milliseconds"] is None:
        kept["milliseconds"] = new["milliseconds"]
    return kept


def plain(value: object) -> Any:
    if type(value) is int:
        return value
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if type(value).__name__ == "constexpr":
        return plain(vars(value)["value"])
    if callable(value) and hasattr(value, "__name__"):
        return f"function {value.__name__}"
    text = "" if hasattr(value, "data_ptr") or type(value).__name__.startswith("Sym") else str(value)
    if not text or re.search(r" at 0x[0-9a-f]+", text):
        raise Unsaveable(f"a {type(value).__name__} cannot be saved")
    return text


def plain_config(config: ConfigLike) -> Plain:
    """Without the options that say nothing, since releases differ in which of those they have."""
    spelt = {
        name: plain(value)
        for name, value in config.all_kwargs().items()
        if name in config.kwargs or name in ("num_warps", "num_stages") or value != (1 if name == "num_ctas" else 0)
    }
    if config.pre_hook is not None:
        spelt["pre_hook"] = getattr(config.pre_hook, "__name__", type(config.pre_hook).__name__)
    if not is_optimized(config):
        spelt[OPTIMIZE] = False
    return dict(sorted(spelt.items()))


def nearest(entries: Iterable[Entry], key: Plain, dtypes: Plain) -> list[Entry]:
    """The entries of the nearest key: fewest differences that are no sizes, then the least ratio between sizes."""
    ranked = [((*_distance(entry, key, dtypes), order(entry)[-3:-1]), entry) for entry in entries]
    least = min((rank for rank, _ in ranked), default=None)
    return [entry for rank, entry in ranked if rank == least]


def _distance(entry: Entry, key: Plain, dtypes: Plain) -> tuple[int, float]:
    differences = len(_differing(entry["dtypes"], dtypes))
    ratio = 1.0
    for name in _differing(entry["key"], key):
        first, second = entry["key"].get(name, ""), key.get(name, "")
        if _is_number(first) and _is_number(second) and min(first, second) > 0:
            ratio *= max(first, second) / min(first, second)
        else:
            differences += 1
    return differences, ratio


def _differing(first: Mapping[str, object], second: Mapping[str, object]) -> list[str]:
    return sorted(name for name in {*first, *second} if first.get(name) != second.get(name))


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
