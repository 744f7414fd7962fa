"""What `check` and `warm` tell the program that they run."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from tritoncompat._base.settings import PROGRAM
from tritoncompat._triton.cards import Card
from tritoncompat._triton.targets import Target

VISIBLE_DEVICES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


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
    shapes_only: bool = False
    no_compile: bool = False
    raising: Sequence[str] = ()
    uncaught: Sequence[str] = ()

    @staticmethod
    def current() -> DryRunSettings:
        """In the program: read the settings from its environment."""
        data = json.loads(os.environ[PROGRAM])["options"]["dry_run"]
        return DryRunSettings(**{**data, "target": Target(**data["target"]), "card": Card(**data["card"])})

    @property
    def options(self) -> dict[str, object]:
        """The options of a program that `current` reads back."""
        return {"dry_run": asdict(self)}

    @property
    def records(self) -> str:
        return os.path.join(self.folder, "records")

    @property
    def pipe(self) -> str:
        return os.path.join(self.folder, "pipe")
