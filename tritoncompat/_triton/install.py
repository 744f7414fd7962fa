"""Find the Triton that `import triton` gives, without importing it."""

from __future__ import annotations

import functools
import glob
import importlib.util
import os
import shutil
import sys
from dataclasses import dataclass
from typing import Literal

from tritoncompat._base import files
from tritoncompat._base.messages import summary
from tritoncompat.errors import UnsupportedError


@dataclass(frozen=True)
class Install:
    """Where Triton is. `problem` is empty exactly when `state` is "found"."""

    state: Literal["found", "missing", "stand-in"]
    path: str | None
    problem: str = ""


def locate() -> Install:
    """Find the loaded Triton if there is one, and otherwise the one that an import would load."""
    if (module := sys.modules.get("triton")) is not None:
        # A stand-in may answer every getattr, so read only what it really holds.
        held = getattr(module, "__dict__", {})
        folders = held.get("__path__") or ()
        origin = held.get("__file__")
    elif "triton" in sys.modules or (spec := importlib.util.find_spec("triton")) is None:
        return Install("missing", None, "Triton is not installed")
    else:
        folders = spec.submodule_search_locations or ()
        origin = spec.origin
    if origin and folders:
        path = os.path.dirname(origin)
        if _has_compiler(os.path.abspath(path)):
            return Install("found", os.path.abspath(path))
    else:  # it is a single file, a folder that is no package, or a module with no file at all
        path = origin or next(iter(folders), None)
    where = f"at {path}" if path else "put in sys.modules"
    return Install("stand-in", path, f"the `triton` {where} is not Triton: it has no triton._C.libtriton")


def is_absent() -> bool:
    """Say whether there is no Triton at all, as opposed to one that may be broken or hidden.

    Another library's stand-in in `sys.modules` is none, and neither is a folder `triton` that is no package.
    """
    found = locate()
    if found.state != "stand-in":
        return found.state == "missing"
    return found.path is None or not (os.path.isfile(found.path) or os.path.isfile(f"{found.path}/__init__.py"))


def load() -> None:
    """Import Triton in this process, or say why it cannot serve."""
    if problem := locate().problem:
        raise UnsupportedError(f"This needs Triton, but {problem}. `tritoncompat doctor` gives the cure.")
    try:
        import triton  # noqa: F401
    except Exception as error:
        raise UnsupportedError(f"`import triton` fails ({summary(error)}). Run `tritoncompat doctor`.") from error
    if problem := interface_problem():
        raise UnsupportedError(f"This needs a newer Triton: {problem}.")


def interface_problem() -> str:
    """Return why the imported Triton cannot compile for a named GPU, or "" if it can."""
    if hasattr(sys.modules.get("triton.backends.compiler"), "GPUTarget"):
        return ""
    return "this Triton has no GPUTarget, so it cannot be asked about a named GPU; releases from 3.0 can"


def outside_tools(path: str) -> list[str]:
    """Return digests of the assemblers that a Triton without its own would find, as conda-forge's does."""
    if glob.glob(os.path.join(glob.escape(path), "backends", "nvidia", "bin", "ptxas*")):
        return []
    prefixes = [os.path.join(prefix, "bin") for prefix in (os.environ.get("CONDA_PREFIX"), sys.prefix) if prefix]
    found = (shutil.which(name, path=where) for name in ("ptxas", "ptxas-blackwell") for where in (None, *prefixes))
    return [files.file_digest(tool or "") for tool in found]


@functools.cache
def _has_compiler(path: str) -> bool:
    folder = os.path.join(path, "_C")
    return os.path.isdir(folder) and any(name.startswith("libtriton") for name in os.listdir(folder))
