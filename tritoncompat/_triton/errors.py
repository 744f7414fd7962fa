"""Triton's exceptions: which of them mean that a kernel does not compile, and ours that derives from one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tritoncompat._model.results import Verdict
from tritoncompat.errors import TritonCompatError

try:
    from triton.runtime.errors import OutOfResources
except ImportError:  # `except tc.NothingFitsError` must be writable where there is no Triton
    OutOfResources = type("OutOfResources", (Exception,), {})


def is_compile_error(error: BaseException) -> bool:
    """Say whether this is one of the compiler's own errors. Forks add some that derive from no other of them."""
    kinds = [kind for kind in type(error).__mro__ if kind.__module__.partition(".")[0] == "triton"]
    return any(
        kind.__module__ == "triton.compiler.errors" or kind.__name__.endswith(("CompilationError", "PTXASError"))
        for kind in kinds
    )


class NothingFitsError(OutOfResources, TritonCompatError):  # type: ignore[misc]
    """No config fits, even with one stage. `required`, `limit` and `name` are those of the config that came closest."""

    def __init__(self, message: str, verdicts: Sequence[Verdict]) -> None:
        closest = min(verdicts, key=lambda verdict: (verdict.need or 0) / (verdict.limit or 1))
        super().__init__(closest.need, closest.limit, closest.resource)
        self.verdicts = list(verdicts)
        self._text = message

    def __str__(self) -> str:
        return self._text

    def __reduce__(self) -> Any:
        return type(self), (self._text, self.verdicts)
