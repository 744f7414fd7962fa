"""Whether Inductor can use the installed Triton. The doctor asks this in a child."""

from __future__ import annotations

import importlib

from tritoncompat._base.messages import summary

_MODULES = ("runtime.hints", "runtime.triton_heuristics", "codegen.triton", "codegen.triton_utils")


def triton_problem() -> str:
    """The error that Inductor meets in taking a name from Triton, or ""."""
    importlib.import_module("torch")
    try:
        for name in _MODULES:
            importlib.import_module(f"torch._inductor.{name}")
        importlib.import_module("torch._inductor.codecache").CacheBase.get_system()  # it takes Triton's key
    except (ImportError, AttributeError) as error:
        if "triton" not in str(error).replace("torch._inductor.runtime.triton", "").replace("codegen.triton", ""):
            raise
        return summary(error)
    return ""
