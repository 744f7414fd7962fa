"""A jitted function or a `tl.constexpr` as a launch's argument. Up to 3.2 a launch refuses both, as callable."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from contextlib import ExitStack

import triton.language as tl
from triton.compiler import ASTSource
from triton.runtime import jit

from tritoncompat._base.patching import replace, unpatched, wrap
from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._shim.language.builtin import plain
from tritoncompat._triton.protocols import SourceLike

_ACCEPTED = (tl.constexpr, jit.JITFunction)

_passed: dict[str, list[object]] = {}
"""The jitted functions that launches have been given, and their namesakes, by their text."""


def _is_needed() -> bool:
    launch = getattr(unpatched(jit.JITFunction)["run"], "__code__", None)
    return launch is not None and any("Callable constexpr" in str(constant) for constant in launch.co_consts)


polyfill = Polyfill(
    name="callable-constexprs",
    summary="A constexpr argument may be a jitted function, a builtin such as `tl.exp`, or a `tl.constexpr(...)`.",
    needed=_is_needed,
    symptoms=[r"Callable constexpr at index \w+ is not supported"],
    samples=[
        Sample(
            """
            SIZE = tl.constexpr(4)

            @triton.jit
            def twice(x):
                return x * 2

            @triton.jit
            def kernel(x_ptr, out_ptr, BLOCK: tl.constexpr, ACTIVATION: tl.constexpr):
                offsets = tl.arange(0, BLOCK)
                tl.store(out_ptr + offsets, ACTIVATION(tl.load(x_ptr + offsets)))

            def launch(x, out):
                kernel[(1,)](x, out, SIZE, ACTIVATION=twice)
            """,
            given=[1, 2, 3, 4],
            expected=[2, 4, 6, 8],
            interpreted=False,  # which refuses neither
        )
    ],
)


@polyfill.on_install
def accept_callables(undo: ExitStack) -> None:
    # The refusal is a line in the middle of the launch, whose only handle is the builtin that it calls.
    replace(undo, jit, "callable", _is_other_callable)
    wrap(undo, ASTSource, "hash", _hash)
    wrap(undo, jit.JITFunction, "__repr__", _distinct_text)


def _is_other_callable(value: object) -> bool:
    if type(value) is tuple:  # each launch asks this of its grid
        return False
    is_accepted = isinstance(value, _ACCEPTED) or hasattr(value, tl.core.TRITON_BUILTIN)
    if is_accepted and _is_argument_of_launch() and not callers.has_fallback(TypeError):
        polyfill.note_use()
        if isinstance(function := plain(value), jit.JITFunction):
            _passed.setdefault(repr(function), [function])
        return False
    return callable(value)


def _is_argument_of_launch() -> bool:
    """`triton.jit` and `add_pre_run_hook` also ask whether something is callable."""
    return sys._getframe(2).f_code.co_name == "run"


def _distinct_text(original: Callable[[object], str], function: object) -> str:
    """A launch finds its binary by its constants' text, so a namesake of a function that was passed gets a number."""
    text = original(function)
    namesakes = _passed.get(text)
    if namesakes is None or namesakes[0] is function:
        return text
    if not any(each is function for each in namesakes):
        namesakes.append(function)
    return f"{text}#{[id(each) for each in namesakes].index(id(function))}"


def _hash(original: Callable[[SourceLike], str], source: SourceLike) -> str:
    """Such a release keys a constant by its text, which for a function is only its name."""
    functions = [value for value in map(plain, source.constants.values()) if isinstance(value, jit.JITFunction)]
    if not functions:
        return original(source)
    return hashlib.sha256("-".join([original(source), *(each.cache_key for each in functions)]).encode()).hexdigest()
