"""What `check` and `warm` tell the program that they run."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tritoncompat._model.cards import Card
from tritoncompat._model.targets import Target


@dataclass(frozen=True)
class DryRunSettings:
    """The GPU to simulate, and the folder to report to.

    For a bundle, kernels are compiled into the folder `cache`. New launches go to the list `launches`. A launch of a
    kernel in `raising` that would fail raises its error, unless that launch is known to be `uncaught`.
    """

    target: Target
    card: Card
    shared_memory: int
    folder: str
    cache: str | None = None
    launches: str | None = None
    raising: Sequence[str] = ()
    uncaught: Sequence[str] = ()

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> DryRunSettings:
        return DryRunSettings(**{**data, "target": Target(**data["target"]), "card": Card(**data["card"])})

    @property
    def records(self) -> str:
        return os.path.join(self.folder, "records")

    @property
    def pipe(self) -> str:
        return os.path.join(self.folder, "pipe")
