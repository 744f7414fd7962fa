"""Look up dotted names, and environment variables, in the loaded Triton. This runs in a child."""

from __future__ import annotations

import importlib
import inspect
import mmap
import re
from pathlib import Path
from types import ModuleType
from typing import Any

import triton
import triton.language as tl

from tritoncompat._base.messages import did_you_mean


def look_up(path: str) -> dict[str, Any]:
    """Follow "module:attribute.attribute" as an import and then attribute access would.

    The result has `missing`, the count of leading parts that exist, or the `keywords` that a callable takes and
    those that it has `dropped`, and the `vendor` that it is for. It is empty where nothing can be said.
    """
    module, _, attributes = path.partition(":")
    imported = module.split(".")
    parts = [*imported, *filter(None, attributes.split("."))]
    value: object = triton
    for depth, name in enumerate(parts[1:], 1):
        if not isinstance(value, ModuleType | type) and not hasattr(type(value), "knob_descriptors"):
            return {}  # reading an object's attribute could start the driver
        try:
            value = _member(value, name, as_module=depth < len(imported))
        except AttributeError:
            hint = did_you_mean(name, [other for other in dir(value) if not other.startswith("__")], cutoff=0.8)
            return {"missing": depth, "hint": hint}
        except Exception:  # it exists, and needs something that is not installed here
            return {}
    return {**_keywords(value), **_vendor(parts)}


def _member(owner: object, name: str, as_module: bool) -> object:
    """Return an attribute or a submodule. Raise `AttributeError` if there is neither."""
    if not isinstance(owner, ModuleType):
        return getattr(owner, name) if isinstance(owner, type) else inspect.getattr_static(owner, name)
    if not as_module and hasattr(owner, name):
        return getattr(owner, name)
    full = f"{owner.__name__}.{name}"
    try:
        return None if name == "__main__" else importlib.import_module(full)
    except ModuleNotFoundError as error:
        if error.name != full:
            raise
        raise AttributeError(name) from error


def _vendor(parts: list[str]) -> dict[str, str]:
    """Return the vendor that a name is for, if any. A vendor's folder also has a few functions in plain Triton."""
    if parts[1:3] != ["language", "extra"] or parts[3:4] not in (["cuda"], ["hip"]):
        return {}
    return {} if parts[-1] in ("num_warps", "num_threads") else {"vendor": parts[3]}


def _keywords(value: object) -> dict[str, list[str]]:
    """Return the keywords that a callable takes and those that it drops, or nothing if it may take any."""
    function = getattr(value, "fn", value) if hasattr(type(value), "cache_key") else value
    if not (inspect.isroutine(function) or isinstance(function, type)):
        return {}
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # written in C++
        return {}
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return {}
    keywords = [parameter.name for parameter in parameters]
    # A decorator can use only those arguments that its inner function captures. 3.2's leaves out `do_bench`.
    captured = function.__code__.co_cellvars if function is triton.autotune else keywords
    return {"keywords": keywords, "dropped": [name for name in keywords if name not in captured]}


def _dead_branch() -> None:
    if False:
        tl.no_such_name()


def checks_dead_branches() -> bool:
    """Say whether a missing name breaks a kernel even in a branch that is never compiled, as older hashing does."""
    try:
        _ = triton.JITFunction(_dead_branch).cache_key
    except AttributeError:
        return True
    return False


def unread(variables: list[str]) -> list[str]:
    """Return those of the environment variables that no code of this build names."""
    root = Path(triton.__file__).parent
    # The variables for NVIDIA's tools are spelt at run time, from the tool's name.
    tools = {
        f"TRITON_{tool.name.removesuffix('.exe').upper().replace('-', '_')}_PATH"
        for tool in root.glob("backends/nvidia/bin/*")
    }
    left = set(variables) - tools
    for file in (file for suffix in ("py", "c", "so", "pyd", "dll") for file in root.rglob(f"*.{suffix}")):
        if left and file.stat().st_size:
            with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
                left = {name for name in left if not re.search(re.escape(name.encode()) + rb"(?![A-Z0-9_])", content)}
    return sorted(left)
