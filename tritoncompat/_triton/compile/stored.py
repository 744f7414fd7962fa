"""Kernels in Triton's disk cache, where workers leave them for the launch to find."""

from __future__ import annotations

import json
import logging
import re
from pathlib import Path
from typing import Any

import triton
from triton.compiler import compiler

from tritoncompat._model.compiles import CompileResult
from tritoncompat._triton import knobs
from tritoncompat._triton.compile import bundled, pipeline
from tritoncompat._triton.compile.binding import CompileRequest

_log = logging.getLogger("tritoncompat")


def key(launch: CompileRequest) -> str:
    """Triton's key for the kernel."""

    def stop(found: str) -> None:
        raise pipeline.Stop(found)

    try:
        pipeline.rebound_compile({"get_cache_manager": stop})(launch.source, launch.target, launch.options)
    except pipeline.Stop as stopped:
        return str(stopped.args[0])
    raise AssertionError("triton.compile did not ask for its cache")


def find(launch: CompileRequest, cache_key: str) -> CompileResult | None:
    """The kernel that a launch would load, if it would not compile one."""
    if knobs.is_on("compilation.always_compile", "TRITON_ALWAYS_COMPILE"):
        return None
    stem = launch.source.name[:150]
    manager = compiler.get_cache_manager(cache_key)
    files = manager.get_group(f"{stem}.json") or {}
    if f"{stem}.json" not in files and bundled.supply(manager):
        files = manager.get_group(f"{stem}.json") or {}
    if f"{stem}.json" not in files:
        return None
    metadata = json.loads(Path(files[f"{stem}.json"]).read_text())
    code = pipeline.digest(Path(files[f"{stem}.ttgir"]).read_text()) if f"{stem}.ttgir" in files else ""
    return CompileResult("compiled", pipeline.usage(metadata, launch), code=code)


def load(launch: CompileRequest) -> None:
    """Put the kernel on the current GPU without running it. Only that tells whether its registers fit."""
    triton.compile(launch.source, target=launch.target, options=launch.options)._init_handles()


def has_atomics(launch: CompileRequest) -> bool:
    """Of a kernel in the cache. If its text was not kept, it may have."""
    asm = triton.compile(launch.source, target=launch.target, options=launch.options).asm
    return (
        "ttgir" not in asm
        or re.search(r"atomic_|descriptor_reduce|tma_reduce|\b(atom|red)\.", asm["ttgir"]) is not None
    )


def put_note(cache_key: str, name: str, text: str) -> None:
    """Keep a file beside the kernels, so that it is shared and cleared with them."""
    try:
        compiler.get_cache_manager(cache_key).put(text, name, binary=False)
    except OSError as error:
        _log.debug("Not cached on disk: %s", error)


def find_note(cache_key: str, name: str) -> str | None:
    try:
        path: str | None = compiler.get_cache_manager(cache_key).get_file(name)
    except OSError:  # a read-only cache, in which Triton makes a folder for each key
        return None
    return path


class _Blank:
    """Metadata that has nothing to say."""

    def __init__(self, options: dict[str, Any]) -> None:
        vars(self).update(options)

    def __getattr__(self, name: str) -> None:
        return None


def build_launcher(launch: CompileRequest) -> None:
    """Up to 3.6 each signature needs a C module, which takes half a second and need not wait for the kernel."""
    try:
        triton.runtime.driver.active.launcher_cls(launch.source, _Blank(launch.options))
    except Exception as error:  # the launch builds the real one, and meets any real fault
        _log.debug("No launcher was built ahead: %r", error)
