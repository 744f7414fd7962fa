"""Run a user's builtin that was written for the other way of passing the compiler's state.

Up to 3.3 a builtin gets `_builder`, and from 3.4 `_semantic`, which has the builder. It hands that on to all that it
calls. So it runs here as a copy whose calls go through a relay, which exchanges the one for the other.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import textwrap
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import triton.language as tl
from triton.language import semantic

from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import STATE, plain

FOREIGN_STATE = "_builder" if STATE == "_semantic" else "_semantic"

_RELAY = "_tritoncompat_relay"


def is_foreign(function: Any) -> bool:
    """Say whether a function is a user's builtin that names the state which this Triton does not pass."""
    is_builtin = tl.core.is_builtin(function) and _users_function(function) is not None
    return is_builtin and FOREIGN_STATE in inspect.signature(function).parameters


def run(site: Site, call: Call) -> object:
    """Make the call of a builtin that `is_foreign`."""
    relay = _Relay(site)
    state = {FOREIGN_STATE: relay.foreign_state}
    if "_generator" in inspect.signature(call.function).parameters:
        state["_generator"] = site.generator
    return relay.call(call.function, *call.args, **call.kwargs, **state)


def _users_function(function: Any) -> FunctionType | None:
    """Return the user's function under Triton's decorators, or None if there is none with a source."""
    while isinstance(function, FunctionType) and function.__globals__.get("__name__", "").split(".")[0] == "triton":
        function = getattr(function, "__wrapped__", None)
    if not isinstance(function, FunctionType) or _relayed_code(function.__code__) is None:
        return None
    return function


class _Relay:
    """Makes the calls of a foreign builtin, and looks up its attributes."""

    def __init__(self, site: Site) -> None:
        self._state = site.state
        self._builder = site.generator.builder
        self.foreign_state = self._builder if FOREIGN_STATE == "_builder" else _SemanticOfBuilder(self._builder)

    def call(self, function: Any, /, *args: object, **kwargs: object) -> object:
        if not any(value is self.foreign_state for value in (*args, *kwargs.values())):
            return function(*args, **kwargs)
        users = _users_function(function)
        if users is not None:
            return self._copy_of(users)(*args, **kwargs)
        if FOREIGN_STATE in kwargs:
            del kwargs[FOREIGN_STATE]
            kwargs.update(self._state)
        if FOREIGN_STATE == "_semantic":
            args = tuple(self._builder if value is self.foreign_state else value for value in args)
        return function(*args, **kwargs)

    def attribute(self, owner: object, name: str) -> object:
        if hasattr(owner, name):
            return getattr(owner, name)
        if owner is tl.core and name == "_constexpr_to_value":
            return plain
        if FOREIGN_STATE == "_builder" and (owner is semantic or (owner is tl.core and name == "_to_tensor")):
            # The functions of that module have become methods, which have their builder already.
            return functools.partial(self._without_builder, getattr(self._state[STATE], name.lstrip("_")))
        return getattr(owner, name)

    def _without_builder(self, method: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        kwargs.pop("builder", None)
        operands = [value for value in args if value is not self._builder]
        if "sanitize_overflow" in inspect.signature(method).parameters and len(operands) < 3:
            kwargs.setdefault("sanitize_overflow", False)  # up to 3.1, `add`, `sub` and `mul` had no such check
        return method(*operands, **kwargs)

    def _copy_of(self, function: FunctionType) -> FunctionType:
        scope = {**function.__globals__, _RELAY: self}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it is not assigned yet
                scope[name] = cell.cell_contents
        code = _relayed_code(function.__code__)
        assert code is not None
        copy = FunctionType(code, scope, function.__name__, function.__defaults__)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy


class _SemanticOfBuilder:
    """Stands for `_semantic` on a Triton whose `semantic` is a module of functions that take the builder."""

    def __init__(self, builder: object) -> None:
        self.builder = builder

    def to_tensor(self, value: object) -> object:
        """Up to 3.1 this one lies in `core`."""
        return tl.core.to_tensor(value, _builder=self.builder)

    def __getattr__(self, name: str) -> object:
        return functools.partial(getattr(semantic, name), builder=self.builder)


@functools.lru_cache(256)
def _relayed_code(code: CodeType) -> CodeType | None:
    """Return a function's code with its calls and attributes sent to the relay, or None if it has no source."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError):
        return None
    definition = tree.body[0]
    if not isinstance(definition, ast.FunctionDef) or definition.name != code.co_name:
        return None
    definition.body = [_RelayWriter().visit(statement) for statement in definition.body]
    ast.increment_lineno(ast.fix_missing_locations(tree), code.co_firstlineno - 1)
    module = compile(tree, code.co_filename, "exec", dont_inherit=True)
    return next(each for each in module.co_consts if isinstance(each, CodeType) and each.co_name == code.co_name)


class _RelayWriter(ast.NodeTransformer):
    """Turns each call and each attribute that is read into a call of the relay."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return ast.copy_location(ast.Call(_relays("call"), [node.func, *node.args], node.keywords), node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        return ast.copy_location(ast.Call(_relays("attribute"), [node.value, ast.Constant(node.attr)], []), node)


def _relays(method: str) -> ast.Attribute:
    return ast.Attribute(ast.Name(_RELAY, ast.Load()), method, ast.Load())
