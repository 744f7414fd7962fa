"""Run Triton's own code against other globals, without patching it.

A copy of a function shares its code with the original and has its own globals, so nothing else in the process can
tell. That is how this library follows each release's logic and keeps no copy of it.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from types import CodeType, FunctionType


def rebind(function: Callable[..., object], names: Mapping[str, object]) -> FunctionType:
    """Return a copy of `function` that sees `names` in place of its module's globals of those names.

    So do the functions of that module that it calls, so a function that Triton splits or renames is still followed.
    """
    scope = {**function.__globals__, **names}
    for name, helper in _helpers(function).items():
        if name not in names:
            scope[name] = _copy(helper, scope)
    return _copy(function, scope)


def globals_used(function: Callable[..., object]) -> set[str]:
    """Return the names that are mentioned in a function, or in the functions of its module that it calls."""
    codes = [function.__code__, *(helper.__code__ for helper in _helpers(function).values())]
    return {name for code in codes for name in _names(code)}


def rebind_methods(subclass: type, names: Mapping[str, object], members: Mapping[str, object]) -> None:
    """Give `subclass` a rebound copy of each of its parent's `members` that mentions one of `names`."""
    for name, member in members.items():
        function = member.__func__ if isinstance(member, staticmethod) else member
        if isinstance(function, FunctionType) and not names.keys().isdisjoint(globals_used(function)):
            copy = rebind(function, names)
            setattr(subclass, name, staticmethod(copy) if isinstance(member, staticmethod) else copy)


@functools.cache
def parameters(function: Callable[..., object]) -> frozenset[str]:
    """Return the names of a function's parameters."""
    return frozenset(inspect.signature(function).parameters)


def _copy(function: Callable[..., object], scope: dict[str, object]) -> FunctionType:
    copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    vars(copy).update(vars(function))
    return copy


def _helpers(function: Callable[..., object]) -> dict[str, FunctionType]:
    """Return the functions of its own module that a function calls, directly or not."""
    found: dict[str, FunctionType] = {}
    unread = [function]
    while unread:
        for name in _names(unread.pop().__code__) - found.keys():
            value = function.__globals__.get(name)
            if type(value) is FunctionType and value.__globals__ is function.__globals__:
                found[name] = value
                unread.append(value)
    return found


@functools.lru_cache(512)
def _names(code: CodeType) -> frozenset[str]:
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return frozenset(code.co_names).union(*inner)
