"""Import Triton without other packages' plugins. This runs in a child that has not imported it yet."""

from __future__ import annotations

import importlib
from importlib import metadata
from unittest import mock


def import_without(hidden: list[str]) -> None:
    """Raise unless Triton imports while the distributions of these names seem to have no entry points."""
    read = vars(metadata.Distribution)["entry_points"].fget

    def entry_points(distribution: metadata.Distribution) -> object:
        return metadata.EntryPoints(()) if distribution.metadata["Name"] in hidden else read(distribution)

    with mock.patch.object(metadata.Distribution, "entry_points", property(entry_points)):
        importlib.import_module("triton")
