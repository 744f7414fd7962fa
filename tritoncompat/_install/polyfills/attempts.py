"""Try a kernel that stock Triton has refused again, with the hooks of the catalogue switched on.

An attempt is one run of the compiler's front end, or one interpreted launch.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import TypeVar

from tritoncompat._install.polyfills import catalogue
from tritoncompat._install.polyfills.entry import Hooks, Polyfill
from tritoncompat._install.polyfills.usage import Use

_Result = TypeVar("_Result")

HookList = Sequence[tuple[Polyfill, Callable[..., object]]]
"""The hooks for one event, each with its entry, in the order in which they are asked."""

_current: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


class StartOver(BaseException):
    """Ends an attempt that must be made again. Triton's compiler wraps every `Exception`, and lets this through."""


class Attempt:
    """The hooks that are on during one attempt, and what they have been used for."""

    def __init__(self, polyfills: Sequence[Polyfill]) -> None:
        def collect(pick: Callable[[Hooks], Sequence[Callable[..., object]]], *, if_needed: bool = False) -> HookList:
            pairs = [(polyfill, hook) for polyfill in polyfills for hook in pick(polyfill.hooks)]
            return [(polyfill, hook) for polyfill, hook in pairs if not if_needed or polyfill.is_needed()]

        # Triton's own failure shows that these are needed.
        self.missing_name = collect(lambda hooks: hooks.missing_name)
        self.missing_attribute = collect(lambda hooks: hooks.missing_attribute)
        self.failed_call = collect(lambda hooks: hooks.failed_call)
        self.failed_operator = collect(lambda hooks: hooks.failed_operator)
        # These come before Triton, so they go by the probes.
        self.call = collect(lambda hooks: hooks.call, if_needed=True)
        self.operator = collect(lambda hooks: hooks.operator, if_needed=True)
        self.node: dict[type[ast.AST], list[tuple[Polyfill, Callable[..., object]]]] = {}
        for polyfill in polyfills:
            if polyfill.hooks.node and polyfill.is_needed():
                for kind, hooks in polyfill.hooks.node.items():
                    self.node.setdefault(kind, []).extend((polyfill, hook) for hook in hooks)

        self.uses: set[Use] = set()
        self.library_calls = 0
        """How many calls of Triton's own jitted functions have been reached."""
        self.library_failures: dict[int, Exception] = {}
        """The errors of those calls that failed before the attempt started over, by their number."""

    def run(self, action: Callable[[], _Result]) -> _Result:
        """Return what the action gives while this attempt is the current one."""
        with switched_to(self):
            while True:
                self.uses.clear()
                self.library_calls = 0
                with contextlib.suppress(StartOver):
                    return action()


def current() -> Attempt | None:
    """Return the attempt that this thread is making, or None while Triton runs as stock."""
    return _current.get()


@contextlib.contextmanager
def switched_to(attempt: Attempt | None) -> Iterator[None]:
    """Make an attempt the current one. With None, Triton runs as stock."""
    token = _current.set(attempt)
    try:
        yield
    finally:
        _current.reset(token)


def search(action: Callable[[], _Result], stock_error: Exception | None) -> tuple[_Result, set[Use]]:
    """Run the action with polyfills, and return its result with the uses that it made.

    If nothing works, raise the error that the ordinary entries ended with, or `stock_error` if none was used.
    """
    failure = None
    for dialect in _dialects():
        attempt = _attempt_in(dialect)
        try:
            result = attempt.run(action)
        except Exception as error:
            if failure is None:
                failure = error if attempt.uses or stock_error is None else stock_error
            continue
        implied = _implied_dialects(attempt.uses, dialect)
        if not implied:
            return result, attempt.uses
        # If the kernel mixes old forms with new ones, the first success stands. An interpreted launch must then be
        # made again, for its writes.
        for other in implied:
            second = _attempt_in(other)
            with contextlib.suppress(Exception):
                return second.run(action), second.uses
        return attempt.run(action), attempt.uses
    assert failure is not None
    raise failure


def _attempt_in(dialect: Polyfill | None) -> Attempt:
    """The dialect comes first, since it decides the operands that the other entries see."""
    ordinary = [polyfill for polyfill in catalogue.entries() if not polyfill.last_resort]
    return Attempt(ordinary if dialect is None else [dialect, *ordinary])


def _dialects() -> Iterator[Polyfill | None]:
    """Yield None for this Triton's own rules, and then each dialect that differs from them."""
    yield None
    for dialect in _in_order(catalogue.entries()):
        if dialect.is_needed():
            yield dialect


def _in_order(polyfills: Iterable[Polyfill]) -> list[Polyfill]:
    return sorted((each for each in polyfills if each.last_resort), key=lambda each: each.last_resort)


def _implied_dialects(uses: set[Use], current: Polyfill | None) -> list[Polyfill]:
    """Return the dialects that a kernel must have been written in, unless it has just been compiled in one of them.

    A form that only some releases take shows that the whole kernel was written for their rules.
    """
    used = {use.polyfill for use in uses}
    clues = [set(polyfill.implies) for polyfill in catalogue.entries() if polyfill.name in used and polyfill.implies]
    names = set.intersection(*clues) if clues else set()
    implied = _in_order(polyfill for polyfill in catalogue.entries() if polyfill.name in names)
    if current in implied or (current is None and not all(dialect.is_needed() for dialect in implied)):
        return []
    return [dialect for dialect in implied if dialect.is_needed()]
