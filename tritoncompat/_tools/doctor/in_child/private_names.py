"""Look up the private names of Triton or torch that tritoncompat uses. This runs in a child."""

from __future__ import annotations

import importlib
from typing import Literal

from tritoncompat._base.inventory.features import features_of


def features_off(library: Literal["triton", "torch"]) -> list[str]:
    """Return a notice for each feature that lacks a name: which names, and what happens without them."""
    importlib.import_module(library)  # if this fails, every name would seem to be missing
    return [notice for feature in features_of(library) if (notice := feature.notice())]
