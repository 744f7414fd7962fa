"""Triton's disk cache, where workers leave kernels for the launch to find.

The C modules that Triton's driver builds: one of its own and, up to 3.6, a launcher for each signature.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import triton.backends
from triton.runtime.cache import FileCacheManager, get_cache_manager

from tritoncompat._base import files
from tritoncompat._triton import backends, knobs
from tritoncompat._triton.compile import bundled, keys, listener, pipeline
from tritoncompat._triton.compile.binding import CompileRequest, rebound_compile
from tritoncompat._triton.results import CompileResult
from tritoncompat._triton.targets import Target

_log = logging.getLogger("tritoncompat")


def key(request: CompileRequest) -> str:
    """Return Triton's key for a request, or "" on a Triton whose `compile` cannot be followed."""

    def stop(found: str) -> None:
        raise pipeline.Stop(found)

    keys.hash_in_order(request.function)
    compile = rebound_compile({"get_cache_manager": stop, **request.key_names()})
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
    stem = keys.file_stem(request.name)
    manager = get_cache_manager(cache_key)
    paths = manager.get_group(f"{stem}.json") or {}
    if f"{stem}.json" not in paths and _supply_from_bundle(request, manager):
        paths = manager.get_group(f"{stem}.json") or {}
    if f"{stem}.json" not in paths:
        return None
    metadata = json.loads(Path(paths[f"{stem}.json"]).read_text())
    ttgir = Path(paths[f"{stem}.ttgir"]).read_text() if f"{stem}.ttgir" in paths else ""
    code = ttgir and pipeline.digest(ttgir)
    return CompileResult("compiled", pipeline.usage(metadata, request), code=code, needs=pipeline.launch_needs(ttgir))


def key_in_bundle(request: CompileRequest) -> str:
    """Return the key that a request has under `install`, and so in a bundle."""
    source = copy.copy(request.source)
    source.hash = functools.partial(bundled.whole_hash, inspect.unwrap(type(source).hash), request.source)
    return key(replace(request, source=source))


def _supply_from_bundle(request: CompileRequest, manager: object) -> bool:
    return bundled.is_in_use() and bundled.supply(manager, named_by=get_cache_manager(key_in_bundle(request)))


def result_of(kernel: Any, request: CompileRequest) -> CompileResult:
    """Return the result that a `CompiledKernel` stands for."""
    return CompileResult("compiled", pipeline.usage(kernel.metadata._asdict(), request))


def load(request: CompileRequest) -> None:
    """Put a kernel on the current GPU without running it. Only that tells whether its registers fit."""
    files.retrying(request.compile)[1, 1, 1]


def tell_listener(request: CompileRequest, cache_key: str, times: object) -> None:
    """Give Triton's compile listener the event of a compile that a worker has done."""
    compile = rebound_compile({**request.key_names(), **listener.as_miss(cache_key, times)})
    if compile is not None and not is_bypassed():  # else the launch compiles it again, and tells
        compile(request.source, backends.gpu_target(request.target), request.options)


def earliest_ir(name: str, cache_key: str) -> str | None:
    """Return the first IR of a kernel in the cache. Return None if it is not there, or if only its binary is."""
    stem = keys.file_stem(name)
    try:
        paths = get_cache_manager(cache_key).get_group(f"{stem}.json") or {}
        stage = next((stage for stage in pipeline.FIRST_STAGES if f"{stem}.{stage}" in paths), None)
        return None if stage is None else Path(paths[f"{stem}.{stage}"]).read_text()
    except OSError as error:
        _log.debug("The IR of %s cannot be read: %s", name, error)
        return None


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


_log = logging.getLogger("tritoncompat")


class _OptionsAsMetadata:
    """Stands for the metadata of a kernel that is not compiled yet. A launcher's source depends on little of it."""

    def __init__(self, options: dict[str, Any]) -> None:
        vars(self).update(options)

    def __getattr__(self, name: str) -> None:
        return None


def needs_launchers(target: Target) -> bool:
    return target.backend in ("cuda", "hip") and "make_launcher" in _driver_module(target)


def build_launcher(request: CompileRequest) -> None:
    """Leave a kernel's launcher in Triton's cache. That takes half a second, and need not wait for the kernel."""
    try:
        _driver_class(request.target, "Launcher")(request.source, _OptionsAsMetadata(request.options))
    except Exception as error:  # the launch builds the real one, and meets any real fault
        _log.debug("No launcher was built ahead: %r", error)


def build_c_modules(request: CompileRequest) -> str:
    """With no GPU: leave in Triton's cache the modules that a compiled kernel needs. Return why not, if that fails."""
    try:
        # A module is cached before it is loaded. Only loading it, and what follows that, needs the real driver.
        with contextlib.suppress(ImportError, NameError):
            _driver_class(request.target, "Utils")()
        if needs_launchers(request.target):
            kernel = request.compile()
            with contextlib.suppress(ImportError, NameError):
                _driver_class(request.target, "Launcher")(kernel.src, kernel.metadata)
    except Exception as error:
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return ""


def _driver_module(target: Target) -> dict[str, Any]:
    # Up to 3.3 a backend's module is not in sys.modules.
    backend = triton.backends.backends["amd" if target.backend == "hip" else "nvidia"]
    return dict(backend.driver.get_current_target.__globals__)


def _driver_class(target: Target, suffix: str) -> type:
    members = _driver_module(target)
    return next(value for name, value in members.items() if name.endswith(suffix) and isinstance(value, type))
