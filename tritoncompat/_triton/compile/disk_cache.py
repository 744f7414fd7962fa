"""Triton's disk cache, where workers leave kernels for the launch to find."""

from __future__ import annotations

import json
import logging
from pathlib import Path
from typing import Any

from triton.runtime.cache import FileCacheManager, get_cache_manager

from tritoncompat._model import files
from tritoncompat._model.compiles import CompileResult
from tritoncompat._triton import backends, knobs
from tritoncompat._triton.compile import bundled, needs, pipeline, source
from tritoncompat._triton.compile.request import CompileRequest

_log = logging.getLogger("tritoncompat")


def key(request: CompileRequest) -> str:
    """Return Triton's key for a request, or "" on a Triton whose `compile` cannot be followed."""

    def stop(found: str) -> None:
        raise pipeline.Stop(found)

    source.hash_in_order(request.function)
    compile = pipeline.rebound_compile({"get_cache_manager": stop})
    try:
        if compile is not None and request.source is not None:
            compile(request.source, backends.gpu_target(request.target), request.options)
    except pipeline.Stop as stopped:
        return str(stopped.args[0])
    return ""


def is_bypassed() -> bool:
    """Say whether a launch compiles anew, whatever the cache holds."""
    return knobs.is_on("compilation.always_compile", "TRITON_ALWAYS_COMPILE")


def is_remote(cache_key: str) -> bool:
    """Say whether kernels go to a server, or anywhere else than the folder of the cache."""
    return not isinstance(get_cache_manager(cache_key), FileCacheManager)


def find(request: CompileRequest, cache_key: str) -> CompileResult | None:
    """Return the kernel that a launch would load, if it would not compile one."""
    if not cache_key or is_bypassed():
        return None
    stem = request.name[:150]
    manager = get_cache_manager(cache_key)
    paths = manager.get_group(f"{stem}.json") or {}
    if f"{stem}.json" not in paths and bundled.supply(manager):
        paths = manager.get_group(f"{stem}.json") or {}
    if f"{stem}.json" not in paths:
        return None
    metadata = json.loads(Path(paths[f"{stem}.json"]).read_text())
    ttgir = Path(paths[f"{stem}.ttgir"]).read_text() if f"{stem}.ttgir" in paths else ""
    code = ttgir and pipeline.digest(ttgir)
    return CompileResult("compiled", pipeline.usage(metadata, request), code=code, needs=needs.of_code(ttgir))


def result_of(kernel: Any, request: CompileRequest) -> CompileResult:
    """Return the result that a `CompiledKernel` stands for."""
    return CompileResult("compiled", pipeline.usage(kernel.metadata._asdict(), request))


def load(request: CompileRequest) -> None:
    """Put a kernel on the current GPU without running it. Only that tells whether its registers fit."""
    files.retrying(request.compile)[1, 1, 1]


def intermediate_code(request: CompileRequest) -> str | None:
    """Return the earliest IR of a kernel in the cache, or None if Triton was told not to keep it."""
    asm = files.retrying(request.compile).asm
    return next((str(asm[stage]) for stage in ("ttir", "ttgir") if stage in asm), None)


def put_note(cache_key: str, name: str, text: str) -> None:
    """Keep a file beside the kernels, so that it is shared and cleared with them."""
    try:
        get_cache_manager(cache_key).put(text, name, binary=False)
    except OSError as error:
        _log.debug("Not cached on disk: %s", error)


def find_note(cache_key: str, name: str) -> str | None:
    try:
        path: str | None = get_cache_manager(cache_key).get_file(name)
    except OSError:  # a read-only cache, in which Triton makes a folder for each key
        return None
    return path
