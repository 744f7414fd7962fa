"""Find what Triton's cache key leaves out of all that a kernel reads.

No release hashes `module.SCALE`, and older ones hash no global's value. A kernel that reads such a value would be
served from a cache or a bundle after the value has changed. So `install` adds a digest of it to Triton's key.
"""

from __future__ import annotations

import dis
import functools
import hashlib
import inspect
import types
from collections.abc import Iterator
from dataclasses import dataclass

import triton.language as tl
from triton.runtime.jit import JITFunction

from tritoncompat._triton.compile.keys import MISSING, Description, compiled, is_fixed, is_jitted, outside_values
from tritoncompat._triton.protocols import JitFunction, SourceLike
from tritoncompat._triton.rebinding import rebind

_PLAIN = (type(None), bool, int, float, str, tl.dtype)
_PROBED = tl.constexpr(0)


@dataclass(frozen=True)
class Omission:
    """A digest of what a key leaves out. It is not `complete` if that includes an object with no description."""

    digest: str
    complete: bool


def omission(source: SourceLike) -> Omission | None:
    """Return what Triton's key of an `ASTSource` leaves out, or None if it has all."""
    if not is_jitted(source.fn):
        return None
    helpers = [value for value in map(_without_constexpr, source.constants.values()) if is_jitted(value)]
    seen: set[int] = set()
    omitted = [value for function in (source.fn, *helpers) for value in _omitted_by(function, seen)]
    if not omitted:
        return None
    description = Description(omitted)
    return Omission(hashlib.sha256(description.text.encode()).hexdigest()[:32], description.complete)


@functools.cache
def hashes_globals() -> bool:
    """Say whether this Triton's key has the value of a constexpr global."""
    keys = {JITFunction(rebind(_reads_a_global, {"_PROBED": tl.constexpr(value)})).cache_key for value in (1, 2)}
    return len(keys) > 1


def _reads_a_global(out):  # type: ignore[no-untyped-def]  # Triton reads a parameter's annotation as its type
    tl.store(out, _PROBED)


def _omitted_by(function: JitFunction, seen: set[int]) -> Iterator[object]:
    """Yield each value that a jitted function or its helpers read, and that Triton does not hash."""
    if id(function) in seen or _is_library(function):
        return
    seen.add(id(function))
    code = compiled(function.src)
    in_signature = {step.argval for step in _name_loads(code)}
    for names, value in outside_values(function.fn, code):
        if value is MISSING or _is_library(value) or _is_library(function.fn.__globals__.get(names[0])):
            continue
        is_global = len(names) == 1 and names[0] not in in_signature
        if is_jitted(value) and not value.__module__.startswith("triton"):  # 3.0 and 3.1 skip such modules
            yield from _omitted_by(value, seen)
            continue
        is_hashed = is_global and isinstance(value, tl.constexpr) and _is_plain(value.value) and hashes_globals()
        if not is_hashed:
            yield names, value


@functools.lru_cache(1024)
def _name_loads(code: types.CodeType) -> list[dis.Instruction]:
    """Return the reads that a `def` makes itself, for its defaults and annotations. Triton hashes none of those."""
    return [step for step in dis.get_instructions(code) if step.opname == "LOAD_NAME"]


def _is_library(value: object) -> bool:
    """Say whether a value is code or a type that stays as it is while Triton, this library and torch do."""
    if isinstance(value, types.ModuleType):
        return is_fixed(value.__name__)
    is_code = is_jitted(value) or inspect.isroutine(value) or isinstance(value, type)
    module = str(getattr(value, "__module__", "")).removeprefix("_")
    return is_code and (is_fixed(module) or module.startswith("torch._inductor.runtime.triton_helpers"))


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, _PLAIN)


def _without_constexpr(value: object) -> object:
    return value.value if isinstance(value, tl.constexpr) else value
