"""What `tritoncompat.autotune` takes beyond Triton's arguments."""

from __future__ import annotations

from dataclasses import dataclass

from tritoncompat._model import settings


@dataclass(frozen=True)
class TuningOptions:
    """The options of one tuner. None leaves the choice to an environment variable."""

    workers: int | None = None
    budget: float | None = None
    fit_each: bool = False
    stages: str | None = None
    verify: bool | None = None
    bucket: tuple[str, ...] = ()

    def seconds(self) -> float | None:
        """Return the budget in force."""
        return settings.budget(self.budget)

    def verifies(self) -> bool:
        """Say whether each winner gets the full check, against reference builds."""
        return settings.verify(self.verify) is True

    def compares(self) -> bool:
        """Say whether a winner's outputs are compared with any others."""
        return settings.verify(self.verify) is not False


def options_of(tuner: object) -> TuningOptions:
    """Return the options of any `Autotuner`. One that `tritoncompat.autotune` did not make has the defaults."""
    options: TuningOptions = vars(tuner).get("_tritoncompat_options") or TuningOptions()
    return options
