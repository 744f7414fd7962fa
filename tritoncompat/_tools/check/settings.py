"""What `check` and `warm` tell the program that they run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from tritoncompat._base import typed_json
from tritoncompat._tools.program import children
from tritoncompat._triton.cards import Card
from tritoncompat._triton.targets import Target

VISIBLE_DEVICES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


@dataclass(frozen=True)
class DryRunSettings:
    """The GPU to simulate, the folder to report to, and how to judge the launches."""

    target: Target
    card: Card
    shared_memory: int
    folder: str
    cache: str | None = None
    """For a bundle: the folder into which kernels are compiled."""
    launches: str | None = None
    """The launch list to which new launches are added."""
    shapes_only: bool = False
    no_compile: bool = False
    as_run: bool = False
    raising: Sequence[str] = ()
    """In a rerun: the places of the kernels whose failures are raised in the program, to see if it catches them."""
    uncaught: Sequence[str] = ()
    """The places of the launches whose errors are known to end the program. Those are not raised again."""

    @staticmethod
    def current() -> DryRunSettings:
        """In the program: read the settings from its environment."""
        return typed_json.convert(DryRunSettings, children.options()["dry_run"])

    def raises(self, kernel_place: str, launch_place: str) -> bool:
        """Say whether this run is to find out if the program catches the errors of a launch."""
        return kernel_place in self.raising and launch_place not in self.uncaught

    @property
    def options(self) -> dict[str, object]:
        """The options of a program that `current` reads back."""
        return {"dry_run": asdict(self)}

    @property
    def records(self) -> str:
        """The file to which every process of the program adds its records."""
        return os.path.join(self.folder, "records")

    @property
    def pipe(self) -> str:
        """A named pipe that each fork holds open while it works on a verdict."""
        return os.path.join(self.folder, "pipe")
