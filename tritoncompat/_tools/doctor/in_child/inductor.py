"""Find out whether Inductor can use the installed Triton. The doctor asks this in a child."""

from __future__ import annotations

import importlib

from tritoncompat._base.messages import summary

_MODULES = ("runtime.hints", "runtime.triton_heuristics", "codegen.triton", "codegen.triton_utils")


def triton_problem() -> str:
    """Return the error that Inductor meets in taking a name from Triton, or ""."""
    importlib.import_module("torch")
    try:
        for name in _MODULES:
            importlib.import_module(f"torch._inductor.{name}")
        importlib.import_module("torch._inductor.codecache").CacheBase.get_system()  # it takes Triton's key
    except (ImportError, AttributeError) as error:
        # Inductor's own modules have "triton" in their names too. An error about those alone is not Triton's.
        message = str(error).replace("torch._inductor.runtime.triton", "").replace("codegen.triton", "")
        if "triton" not in message:
            raise
        return summary(error)
    return ""
