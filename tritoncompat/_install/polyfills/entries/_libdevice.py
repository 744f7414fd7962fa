"""Find libdevice's functions for the kernel at hand: the GPU vendor's, or in the interpreter Python's own."""

from __future__ import annotations

import importlib
from types import ModuleType

from tritoncompat._install.polyfills.site import Site

PORTABLE = "triton.language.extra.libdevice"
"""The module whose functions stand for those of whichever vendor a kernel is compiled for."""


def portable() -> ModuleType:
    """Import it only when it is needed, since the import changes `hasattr(tl.extra, "libdevice")`."""
    return importlib.import_module(PORTABLE)


def module_for(site: Site) -> ModuleType:
    """Return the libdevice that a function can call."""
    if site.generator is None:
        return importlib.import_module("tritoncompat._install.polyfills.entries._interpreted_libdevice")
    builder = site.generator.builder
    mapped: ModuleType | None = getattr(builder, "module_map", {}).get(PORTABLE)
    return mapped or importlib.import_module(f"triton.language.extra.{builder.options.backend_name}.libdevice")


def module_name(value: object) -> str:
    """Return the name of a module, and "" for anything else."""
    return value.__name__ if isinstance(value, ModuleType) else ""


def is_libdevice(module: str) -> bool:
    """Say whether the module with this name is the portable libdevice, or a vendor's."""
    return module.startswith("triton.language.extra.") and module.endswith(".libdevice")
