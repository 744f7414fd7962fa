"""Figures kept from earlier compiles, and whether the shortcut that gave them can be trusted."""

from __future__ import annotations

import functools
from dataclasses import astuple, replace

from tritoncompat._model.compiles import CompileResult, LaunchNeeds
from tritoncompat._model.results import Resources
from tritoncompat._model.targets import Target
from tritoncompat._probes import cache
from tritoncompat._probes.session import Session
from tritoncompat._triton.compile import pipeline
from tritoncompat._triton.compile.contents import Contents
from tritoncompat._triton.compile.request import CompileRequest
from tritoncompat.errors import warn


class Figures:
    """The figures that are known for one target, under the settings of this moment."""

    def __init__(self, target: Target) -> None:
        self._target = target

    @functools.cached_property
    def _key(self) -> str:
        return Session(self._target).key

    @functools.cached_property
    def trusts_shortcut(self) -> bool:
        """The answer never changes, so an estimate that arrives late is not kept among the exact figures."""
        return not self.is_shortcut_refuted()

    def is_shortcut_refuted(self) -> bool:
        """Say whether any thread or process has seen it drift by now."""
        return cache.get(cache.key(self._key, "the shortcut drifts")) is not None

    def refute_shortcut(self) -> None:
        """Have every later batch with this Triton measure by longer compiles."""
        if not self.is_shortcut_refuted():
            cache.put(cache.key(self._key, "the shortcut drifts"), True)

    def check(self, name: str, result: CompileResult) -> None:
        """Hold the shortcut's figure against the real one."""
        if result.estimate is None or result.estimate == result.resources or self.is_shortcut_refuted():
            return
        self.refute_shortcut()
        warn(
            f"tritoncompat's shortcut gave {result.estimate} for {name} on {self._target}, and the full compile "
            f"{result.resources}. With this Triton it now measures by longer compiles, which are exact. "
            "Please report this, with the output of `tritoncompat report`."
        )

    def get(self, request: CompileRequest, contents: Contents, *, assembly: bool = False) -> CompileResult | None:
        key = self._key_of(request, contents, assembly)
        value = None if key is None else cache.get(key, memory=not assembly)
        if value is None:
            return None
        figures, code, asm, registers, spills, needs = value
        result = CompileResult("compiled" if assembly else "measured", Resources(*figures), code=code, asm=asm)
        return replace(result, registers=registers, spills=spills, needs=LaunchNeeds(*needs))

    def put(self, request: CompileRequest, contents: Contents, result: CompileResult) -> None:
        assembly = bool(result.asm)
        key = self._key_of(request, contents, assembly)
        if key is not None and result.resources is not None:
            value = [astuple(result.resources), result.code, result.asm, result.registers, result.spills, result.needs]
            cache.put(key, value, memory=not assembly)

    def _key_of(self, request: CompileRequest, contents: Contents, assembly: bool) -> str | None:
        if not contents.complete or pipeline.is_steered(request):
            return None
        if not assembly:
            return cache.key(self._key, "resources", LaunchNeeds._fields, self.trusts_shortcut, contents.text)
        code = request.function.fn.__code__  # the text has line numbers
        return cache.key(
            self._key, "assembly", LaunchNeeds._fields, code.co_filename, code.co_firstlineno, contents.text
        )
