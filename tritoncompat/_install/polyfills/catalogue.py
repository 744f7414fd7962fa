"""All polyfills. Each public module of `entries` holds one, so a new one is listed nowhere else."""

from __future__ import annotations

import functools
import importlib
import pkgutil

from tritoncompat._install.polyfills.entry import Polyfill

_PACKAGE = "tritoncompat._install.polyfills.entries"


@functools.cache
def entries() -> tuple[Polyfill, ...]:
    """Return every entry, in the order of their names. It imports Triton."""
    modules = pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__)
    names = [module.name for module in modules if not module.name.startswith("_")]
    found: list[Polyfill] = [importlib.import_module(f"{_PACKAGE}.{name}").polyfill for name in names]
    return tuple(sorted(found, key=lambda polyfill: polyfill.name))
