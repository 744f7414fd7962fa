"""Figures kept from earlier compiles, and whether the shortcut that gave them can be trusted."""

from __future__ import annotations

import functools
from dataclasses import astuple, replace

from tritoncompat._model.compiles import CompileResult
from tritoncompat._model.results import Resources
from tritoncompat._model.targets import Target
from tritoncompat._probes import cache
from tritoncompat._probes.session import Session
from tritoncompat._triton.compile import pipeline
from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat._triton.compile.contents import Contents
from tritoncompat.errors import warn


class Figures:
    """What is known for one target, under the settings of this moment."""

    def __init__(self, target: Target) -> None:
        self._target = target

    @functools.cached_property
    def _key(self) -> str:
        return Session(self._target).key

    @functools.cached_property
    def trusts_shortcut(self) -> bool:
        return cache.get(cache.key(self._key, "the shortcut drifts")) is None

    def distrust_shortcut(self) -> None:
        self.trusts_shortcut = False

    def check(self, name: str, build: CompileResult) -> None:
        """Hold the shortcut's figure against the real one."""
        if build.estimate is None or build.estimate == build.resources or not self.trusts_shortcut:
            return
        self.distrust_shortcut()
        cache.put(cache.key(self._key, "the shortcut drifts"), True)
        warn(
            f"tritoncompat's shortcut gave {build.estimate} for {name} on {self._target}, and the full compile "
            f"{build.resources}. With this Triton it now measures by longer compiles, which are exact. "
            "Please report this, with the output of `tritoncompat report`."
        )

    def get(self, launch: CompileRequest, contents: Contents, *, assembly: bool = False) -> CompileResult | None:
        key = self._key_of(launch, contents, assembly)
        value = None if key is None else cache.get(key, memory=not assembly)
        if value is None:
            return None
        figures, code, asm, registers, spills = value
        build = CompileResult("compiled" if assembly else "measured", Resources(*figures), code=code, asm=asm)
        return replace(build, registers=registers, spills=spills)

    def put(self, launch: CompileRequest, contents: Contents, build: CompileResult) -> None:
        assembly = bool(build.asm)
        key = self._key_of(launch, contents, assembly)
        if key is not None and build.resources is not None:
            value = [astuple(build.resources), build.code, build.asm, build.registers, build.spills]
            cache.put(key, value, memory=not assembly)

    def _key_of(self, launch: CompileRequest, contents: Contents, assembly: bool) -> str | None:
        if not contents.complete or pipeline.is_steered(launch):
            return None
        if not assembly:
            return cache.key(self._key, "resources", self.trusts_shortcut, contents.text)
        code = launch.source.fn.fn.__code__  # the text has line numbers
        return cache.key(self._key, "assembly", code.co_filename, code.co_firstlineno, contents.text)
