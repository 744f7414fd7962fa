"""Spell a winner, its key and its config as plain JSON, and compare such entries.

An entry's config is only ever matched against those that the tuner offers, and never built from the file.
"""

from __future__ import annotations

import enum
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import TypedDict, TypeGuard

from tritoncompat._triton.arguments import is_constexpr
from tritoncompat._triton.launches import Optimizer, skipped_optimizer
from tritoncompat._triton.protocols import ConfigLike

Plain = dict[str, object]
"""A key, a set of dtypes or a config, as a JSON object."""

OPTIMIZE = "tritoncompat.optimize"
"""A config has this field, as false, if it is compiled with optimisation off. No argument can have such a name."""

WITHOUT_LLVM = "not with LLVM"
"""The value of that field for a config that crashes LLVM's optimiser, and is compiled without it."""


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


Subject = tuple[str, str, str]
"""A kernel's name and digest, and a GPU model."""


class Unsaveable(ValueError):
    """A value has no spelling that another process would give it too."""


def subject(entry: Entry) -> Subject:
    return entry["kernel"], entry["source"], entry["gpu"]


def order(entry: Entry) -> tuple[object, ...]:
    """Sort by kernel, GPU and build, and then by key, with numbers in their order. A file has one entry for each."""
    return *subject(entry), entry["triton"], *_order_of_key(entry), entry["offer"]


def _order_of_key(entry: Entry) -> tuple[object, ...]:
    # The 0 and the 1 keep a number from being compared with a string.
    values = [(name, (0, value) if _is_number(value) else (1, repr(value))) for name, value in entry["key"].items()]
    return repr(sorted(entry["dtypes"].items())), tuple(sorted(values))


def merged(old: Entry | None, new: Entry) -> Entry:
    """Return the entry to keep of two for one key. That is the newer, but a new time alone changes no file."""
    if old is None:
        return new
    if old["config"] != new["config"]:
        # A config that was taken untimed does not replace one that won a tune, unless verifying chose it.
        is_a_guess = new["milliseconds"] is None and old["milliseconds"] is not None and not new["verified"]
        return old if is_a_guess else new
    kept = old.copy()
    kept["verified"] = old["verified"] or new["verified"]
    if old["milliseconds"] is None:
        kept["milliseconds"] = new["milliseconds"]
    return kept


def plain(value: object) -> object:
    """Spell a value of a key or a config as JSON, in the same way in every process, or raise `Unsaveable`."""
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
    if is_constexpr(value):
        return plain(value.value)
    if callable(value) and hasattr(value, "__name__"):
        return f"function {value.__name__}"
    is_tensor_or_symbol = hasattr(value, "data_ptr") or type(value).__name__.startswith("Sym")
    text = "" if is_tensor_or_symbol else str(value)
    if not text or re.search(r" at 0x[0-9a-f]+", text):  # Python's default spelling holds an address
        raise Unsaveable(f"a {type(value).__name__} cannot be saved")
    return text


def plain_config(config: ConfigLike) -> Plain:
    """Spell a config as JSON. Options that are switched off are left out, since releases differ in which they have."""
    spelt: Plain = {}
    for name, value in config.all_kwargs().items():
        switched_off = 1 if name == "num_ctas" else 0
        if name in config.kwargs or name in ("num_warps", "num_stages") or value != switched_off:
            spelt[name] = plain(value)
    if config.pre_hook is not None:
        spelt["pre_hook"] = getattr(config.pre_hook, "__name__", type(config.pre_hook).__name__)
    if (skipped := skipped_optimizer(config)) is not None:
        spelt[OPTIMIZE] = WITHOUT_LLVM if skipped == "llvm" else False
    return dict(sorted(spelt.items()))


def skipped_optimizer_of(spelt: Plain) -> Optimizer | None:
    """Read from a config's JSON which optimiser it is compiled without."""
    if OPTIMIZE not in spelt:
        return None
    return "llvm" if spelt[OPTIMIZE] == WITHOUT_LLVM else "last"


def nearest(entries: Iterable[Entry], key: Plain, dtypes: Plain) -> list[Entry]:
    """Return the entries of the saved key that is nearest to this one. A tie falls alike in every process."""
    ranked = [((*_distance(entry, key, dtypes), _order_of_key(entry)), entry) for entry in entries]
    least = min((rank for rank, _ in ranked), default=None)
    return [entry for rank, entry in ranked if rank == least]


def _distance(entry: Entry, key: Plain, dtypes: Plain) -> tuple[int, float]:
    """Return the count of differences that are not between sizes, and the product of the ratios between sizes."""
    differences = len(_differing(entry["dtypes"], dtypes))
    ratio = 1.0
    for name in _differing(entry["key"], key):
        first = entry["key"].get(name)
        second = key.get(name)
        if _is_number(first) and _is_number(second) and min(first, second) > 0:
            ratio *= max(first, second) / min(first, second)
        else:
            differences += 1
    return differences, ratio


def _differing(first: Mapping[str, object], second: Mapping[str, object]) -> list[str]:
    return sorted(name for name in {*first, *second} if first.get(name) != second.get(name))


def _is_number(value: object) -> TypeGuard[float]:
    return type(value) in (int, float)
