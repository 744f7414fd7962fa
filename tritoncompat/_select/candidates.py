"""A config with what the compiler made of it."""

from __future__ import annotations

from dataclasses import dataclass

from tritoncompat._compile.worker import one_line
from tritoncompat._model.compiles import RESOURCES, SHARED_MEMORY, CompileResult, exceeded
from tritoncompat._model.protocols import ConfigLike
from tritoncompat._model.results import Verdict
from tritoncompat._model.targets import Limits
from tritoncompat._triton.compile.request import CompileRequest
from tritoncompat.errors import UnsupportedError

NO_LIMITS = Limits(None, None, None, "unknown")


@dataclass(frozen=True, eq=False)
class Candidate:
    """One config, with all that is known of it. It has no `request` if its arguments could not be bound."""

    config: ConfigLike
    request: CompileRequest | None
    result: CompileResult
    limits: Limits = NO_LIMITS

    @property
    def is_too_big(self) -> bool:
        return exceeded(self.result.resources, self.limits) is not None

    @property
    def is_beyond_us(self) -> bool:
        """Whether it went unmeasured through no fault of its own, or of its arguments."""
        return self.result.status == "unknown" and isinstance(self.result.error, UnsupportedError | None)

    @property
    def may_launch(self) -> bool:
        """Whether it is left for its launch to tell."""
        return not self.is_too_big and self.result.status not in ("failed", "late")

    @property
    def excess(self) -> float:
        """Its need as a share of the limit."""
        return (self.verdict.need or 0) / (self.verdict.limit or 1)

    @property
    def verdict(self) -> Verdict:
        needs, error, limits = self.result.resources, self.result.error, self.limits
        if needs is None:
            reason = f"not measured: {'it was not waited for' if error is None else one_line(error)}"
            return Verdict(self.config, None, SHARED_MEMORY.name, None, limits.shared_memory, reason, error)
        if resource := exceeded(needs, limits):
            need, limit = getattr(needs, resource.field), getattr(limits, resource.field)
            reason = f"needs {need:,} {resource.unit}, and the limit is {limit:,}"
            return Verdict(self.config, False, resource.name, need, limit, reason)
        unknown = [each for each in RESOURCES if getattr(needs, each.field) and getattr(limits, each.field) is None]
        target = self.request and self.request.target
        reason = f"not judged: the limit of {unknown[0].name} on {target} is unknown" if unknown else "fits"
        fits = None if unknown else True
        return Verdict(self.config, fits, SHARED_MEMORY.name, needs.shared_memory, limits.shared_memory, reason)
