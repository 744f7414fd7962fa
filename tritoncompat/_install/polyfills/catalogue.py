"""All polyfills. Each public module of `entries` holds one, so a new one is listed nowhere else."""

from __future__ import annotations

import functools
import importlib
import pkgutil

from tritoncompat._install.polyfills.entry import Polyfill, unless_broken

_PACKAGE = "tritoncompat._install.polyfills.entries"


@functools.cache
def entries() -> tuple[Polyfill, ...]:
    """Return every entry, in the order of their names. It imports Triton."""
    found: list[Polyfill] = []
    for module in pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__):
        if not module.name.startswith("_"):
            with unless_broken(f"The polyfill {module.name}"):
                found.append(importlib.import_module(f"{_PACKAGE}.{module.name}").polyfill)
    return tuple(sorted(found, key=lambda polyfill: polyfill.name))
