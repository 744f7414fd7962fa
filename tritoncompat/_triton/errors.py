"""The one error of ours that derives from one of Triton's."""

from __future__ import annotations

from collections.abc import Sequence

from tritoncompat._triton.results import Verdict
from tritoncompat.errors import TritonCompatError

try:
    from triton.runtime.errors import OutOfResources
except ImportError:  # `except tc.NothingFitsError` must be writable where there is no Triton
    OutOfResources = type("OutOfResources", (Exception,), {})


class NothingFitsError(OutOfResources, TritonCompatError):  # type: ignore[misc]
    """No config fits, even with one stage. `required`, `limit` and `name` are those of the config that came closest."""

    def __init__(self, message: str, verdicts: Sequence[Verdict]) -> None:
        closest = min(verdicts, key=lambda verdict: (verdict.need or 0) / (verdict.limit or 1))
        super().__init__(closest.need, closest.limit, closest.resource)
        self.verdicts = list(verdicts)
        self._text = message

    def __str__(self) -> str:
        return self._text

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self._text, self.verdicts)
