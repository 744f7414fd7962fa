"""Watch Triton's code generator, and note the type of each expression of the user's and where its value goes."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Protocol, cast

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator
from triton.runtime.jit import JITFunction

from tritoncompat._base import patching
from tritoncompat._base.inventory import triton_names
from tritoncompat._tools.cases.traces import HELPER, MEMORY, PARAMETER, UNFOLLOWED, Evaluation, Expression, Trace, Value
from tritoncompat._triton import arguments, cache, kernels
from tritoncompat._triton.protocols import JitFunction

_LIBRARIES = ("triton", "tritoncompat", "builtins", "math")
# The functions of those libraries that write memory, or may do so.
_WRITES = re.compile("store|atomic|scatter|async|tensormap|descriptor|block_ptr")
# The attributes of a tensor that depend on neither its type nor its values.
_SIZES = ("shape", "numel")
_TYPED_EXPRESSIONS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Subscript, ast.IfExp)
_TUPLES: tuple[type, ...] = (tuple, list, getattr(tl, "tuple", tuple))
_STATEMENTS_THAT_BRANCH = (ast.If, ast.While, ast.For)


class _Generator(Protocol):
    """Triton's `CodeGenerator`. There is one for each function that a compile reaches."""

    jit_fn: JitFunction


@dataclass(frozen=True)
class _Operand:
    """What a visited node hands to the one around it."""

    node: ast.AST
    value: object
    producers: frozenset[str]
    """The nodes of the trace that the value comes from."""


@dataclass
class _Visit:
    """A node that the generator is visiting."""

    node: ast.AST
    operands: list[_Operand] = field(default_factory=list)
    compared_in: tl.dtype | None = None


class _Function:
    """Makes the keys for one jitted function. They do not depend on where its file lies."""

    def __init__(self, function: JitFunction) -> None:
        self.name = function.__name__
        self.place = kernels.place_of(function)
        definition = next(node for node in ast.parse(function.src).body if isinstance(node, ast.FunctionDef))
        self.parameters = {each.arg: each for each in ast.walk(definition.args) if isinstance(each, ast.arg)}
        self._prefix = f"{self.name} {cache.key(function.src)[:8]}"
        self.result = self.variable("return")

    def variable(self, name: str) -> str:
        return f"{self._prefix} {name}"

    def expression(self, node: ast.AST) -> str:
        place = [getattr(node, name, 0) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")]
        return f"{self._prefix} {type(node).__name__} {place}"


class ExpressionRecorder:
    """Records the compiles of one kernel. `trace` is that of the last one whose front end has come to its end."""

    def __init__(self, kernel: JitFunction) -> None:
        self.trace: Trace | None = None
        self._kernel = kernel
        self._functions: dict[object, _Function] = {}
        self._visits: list[_Visit] = []
        self._flow = _Flow(self._function_of)

    def watch(self, undo: ExitStack) -> None:
        """Patch Triton until `undo` is closed. Raise `UnsupportedError` if it lacks a name that is needed."""
        feature = triton_names.EXPRESSION_TYPES
        feature.require()
        *_, promotion = feature.names
        patching.wrap(undo, CodeGenerator, "visit", self._visit)
        patching.wrap(undo, *promotion.locate(), self._promote)

    def _visit(self, original: Callable[..., object], generator: _Generator, node: ast.AST | None) -> object:
        if node is None or not _is_users(generator.jit_fn):
            return original(generator, node)
        if not self._visits:  # the polyfills may run the front end several times
            self._flow = _Flow(self._function_of)
        visit = _Visit(node)
        self._visits.append(visit)
        try:
            value = original(generator, node)
        finally:
            self._visits.pop()

        function = self._function_of(generator.jit_fn)
        if isinstance(node, ast.Name) and generator.jit_fn.fn is self._kernel.fn:
            self._flow.note_parameter(function, node.id, value)
        handed_on = self._flow.leave(function, visit, value, self._place_of(node))
        if self._visits:
            self._visits[-1].operands += handed_on
        else:
            self.trace = self._flow.trace()
        return value

    def _promote(self, original: Callable[..., Sequence[tl.tensor]], *args: object, **kwargs: object) -> object:
        """Note the type to which Triton converts two operands. A comparison's result does not show it."""
        operands = original(*args, **kwargs)
        if self._visits:
            self._visits[-1].compared_in = operands[0].dtype
        return operands

    def _place_of(self, node: ast.AST) -> ast.AST:
        """Return the node whose position counts. Triton turns `x += y` into `x = x + y`, which has no position."""
        outer = [visit.node for visit in self._visits[-2:]]
        is_made_up = isinstance(node, ast.BinOp) and len(outer) == 2 and isinstance(outer[0], ast.AugAssign)
        return outer[0] if is_made_up and isinstance(outer[1], ast.Assign) else node

    def _function_of(self, function: JitFunction) -> _Function:
        if function.fn not in self._functions:
            self._functions[function.fn] = _Function(function)
        return self._functions[function.fn]


class _Flow:
    """Builds the trace of one run of the front end, from each node as the generator leaves it."""

    def __init__(self, function_of: Callable[[JitFunction], _Function]) -> None:
        self._function_of = function_of
        self._expressions: dict[str, Expression] = {}
        self._consumers: defaultdict[str, set[str]] = defaultdict(set)
        # For each variable, the last operand that was assigned to it.
        self._assigned: dict[str, _Operand | None] = {}

    def trace(self) -> Trace:
        return Trace(self._expressions, {node: sorted(consumers) for node, consumers in self._consumers.items()})

    def note_parameter(self, kernel: _Function, name: str, value: object) -> None:
        """Note the type of a kernel's parameter if it is annotated, since releases read annotations differently."""
        parameter = kernel.parameters.get(name)
        variable = kernel.variable(name)
        if parameter and parameter.annotation and isinstance(value, tl.tensor) and variable not in self._assigned:
            key = self._add(kernel, parameter, parameter, PARAMETER, [], _describe(value))
            self._consumers[key].add(variable)

    def leave(self, function: _Function, visit: _Visit, value: object, place: ast.AST) -> list[_Operand]:
        """Note a node that has been compiled to `value`, and return what it hands to the node around it."""
        node = visit.node
        operands = visit.operands
        if isinstance(node, ast.stmt | ast.mod):
            self._statement(function, node, operands)
            return []
        if isinstance(node, ast.Name):
            return [self._name(function, node, value)] if isinstance(node.ctx, ast.Load) else []
        if isinstance(node, ast.Constant):
            return [_Operand(node, value, frozenset())]
        if isinstance(node, ast.Attribute):
            return self._attribute(node, value, operands)
        if isinstance(node, ast.Call):
            return [self._call(function, node, value, operands)]
        if isinstance(node, ast.NamedExpr):
            self._assign(function, node.target, operands)
        if not isinstance(node, _TYPED_EXPRESSIONS):  # a tuple, a keyword or the like
            return operands

        result = _describe(value)
        if isinstance(node, ast.Compare) and visit.compared_in is not None:
            result = replace(result, type=_type_name(visit.compared_in))
        operation = type(node.op if isinstance(node, ast.BinOp | ast.UnaryOp) else node).__name__
        key = self._add(function, node, place, operation, operands, result)
        self._connect(operands, key)
        return [_Operand(node, value, frozenset([key]))]

    def _statement(self, function: _Function, node: ast.AST, operands: Sequence[_Operand]) -> None:
        if isinstance(node, ast.Assign):
            self._assign(function, node.targets[0], operands)
        elif isinstance(node, ast.AnnAssign):
            self._assign(function, node.target, operands)
        elif isinstance(node, ast.Return):
            self._connect(operands, function.result)
        elif isinstance(node, _STATEMENTS_THAT_BRANCH):
            self._connect(operands, MEMORY)

    def _assign(self, function: _Function, target: ast.AST, operands: Sequence[_Operand]) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            is_one_each = len(target.elts) == len(operands)
            for index, each in enumerate(target.elts):
                self._assign(function, each, [operands[index]] if is_one_each else operands)
        elif isinstance(target, ast.Name):
            variable = function.variable(target.id)
            self._connect(operands, variable)
            self._assigned[variable] = operands[0] if len(operands) == 1 else None
        else:  # an item or a member, which is not followed
            self._connect(operands, UNFOLLOWED)

    def _name(self, function: _Function, node: ast.Name, value: object) -> _Operand:
        variable = function.variable(node.id)
        last = self._assigned.get(variable)
        if last is not None and last.value is value:
            return _Operand(node, value, last.producers)
        # In a loop or after a branch, Triton makes a new value, which may come from any assignment to the name.
        return _Operand(node, value, frozenset([variable]))

    def _attribute(self, node: ast.Attribute, value: object, operands: Sequence[_Operand]) -> list[_Operand]:
        if callable(value):  # the tensor of a method is an operand of the call
            tensors = [each for each in operands if isinstance(each.value, tl.tensor) or _is_aggregate(each.value)]
            return [*tensors, _Operand(node, value, frozenset())]
        producers = frozenset() if node.attr in _SIZES else _producers(operands)
        return [_Operand(node, value, producers)]

    def _call(self, function: _Function, node: ast.Call, value: object, visited: Sequence[_Operand]) -> _Operand:
        callee = next((_plain(each.value) for each in visited if each.node is node.func), None)
        operands = sorted((each for each in visited if each.node is not node.func), key=_position)
        own_helper = _helper_in(callee)
        name = getattr(callee, "__name__", "")
        if isinstance(node.func, ast.Attribute):  # a tensor's method may be a wrapper with another name
            name = node.func.attr
        key = self._add(function, node, node, HELPER if own_helper else name, operands, _describe(value))

        if own_helper is not None:
            self._pass_to(own_helper, key, operands, node if own_helper is callee else None)
        else:
            self._connect(operands, key)
            if _WRITES.search(name):
                self._connect(operands, MEMORY)
            elif "inline_asm" in name or _package_of(callee) not in _LIBRARIES or _is_aggregate(value):
                self._connect(operands, UNFOLLOWED)
        # A helper may also be an argument, as for `tl.reduce`.
        for helper in filter(None, (_helper_in(_plain(each.value)) for each in operands)):
            self._pass_to(helper, key, operands, None)
        return _Operand(node, value, frozenset([key]))

    def _pass_to(self, helper: JitFunction, key: str, operands: Sequence[_Operand], call: ast.Call | None) -> None:
        """Connect operands to a helper's parameters, and its result to the node `key`.

        An operand goes to every parameter, unless the `call` shows which one it is for.
        """
        callee = self._function_of(helper)
        self._consumers[callee.result].add(key)
        names: dict[ast.AST, str | None] = {}
        if call is not None and not any(isinstance(each, ast.Starred) for each in call.args):
            names.update(zip(call.args, helper.arg_names, strict=False))
            names.update((keyword.value, keyword.arg) for keyword in call.keywords)
        for operand in operands:
            own = names.get(operand.node)
            for name in [own] if own else callee.parameters:
                self._connect([operand], callee.variable(name))

    def _add(
        self,
        function: _Function,
        node: ast.AST,
        place: ast.AST,
        operation: str,
        operands: Sequence[_Operand],
        result: Value,
    ) -> str:
        """Add an evaluation of the expression at `place`, and return its key."""
        key = function.expression(place)
        if key not in self._expressions:
            line = function.place.line + getattr(place, "lineno", 1) - 1
            self._expressions[key] = Expression(function.name, function.place.file, line, ast.unparse(node), operation)
        described = tuple(replace(_describe(each.value), source=ast.unparse(each.node)) for each in operands)
        evaluations = self._expressions[key].evaluations
        if (evaluation := Evaluation(described, result)) not in evaluations:
            evaluations.append(evaluation)
        return key

    def _connect(self, operands: Iterable[_Operand], consumer: str) -> None:
        for producer in _producers(operands):
            self._consumers[producer].add(consumer)


def _producers(operands: Iterable[_Operand]) -> frozenset[str]:
    return frozenset(producer for operand in operands for producer in operand.producers)


def _position(operand: _Operand) -> tuple[int, int]:
    """Triton evaluates a call's keywords first, so its operands are sorted by their place in the source."""
    return getattr(operand.node, "lineno", 0), getattr(operand.node, "col_offset", 0)


def _plain(value: object) -> object:
    return value.value if arguments.is_constexpr(value) else value


def _package_of(function: object) -> str:
    # A tensor's method may be a `functools.partial` of one of Triton's functions.
    function = getattr(function, "func", function)
    return str(getattr(function, "__module__", "")).partition(".")[0]


def _is_users(function: JitFunction) -> bool:
    return _package_of(function.fn) not in _LIBRARIES


def _helper_in(value: object) -> JitFunction | None:
    """Return the user's jitted function that a value is, or that it binds as a method."""
    function = getattr(value, "__func__", value) if callable(value) else None
    return function if isinstance(function, JITFunction) and _is_users(function) else None


def _is_aggregate(value: object) -> bool:
    """Say whether a value of a kernel holds tensors, as a descriptor or an instance of a user's class does."""
    kind = getattr(tl.core, "base_value", ())  # early releases have no such values
    return isinstance(value, kind) and not isinstance(value, (tl.tensor, tl.constexpr, *_TUPLES))


def _type_name(dtype: tl.dtype) -> str:
    return "pointer" if dtype.is_ptr() else str(dtype)


def _describe(value: object) -> Value:
    value = _plain(value)
    if isinstance(value, tl.tensor):
        return Value("tensor", _type_name(value.dtype), rank=len(value.shape))
    if isinstance(value, tl.dtype):
        return Value("other", _type_name(value.scalar))
    if value is None or isinstance(value, bool | str):
        return Value("other", repr(value))
    if isinstance(value, int | float):
        return Value("number", number=value)
    if isinstance(value, _TUPLES):
        items = cast(Iterable[object], value)
        return Value("other", " ".join(_describe(item).type for item in items).strip())
    return Value("other")
