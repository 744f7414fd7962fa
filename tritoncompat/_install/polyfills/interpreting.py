"""Give Triton's interpreter the polyfills. It runs a kernel as Python, so the hooks are written into a copy of that.

As in the compiler, stock goes first. A launch that fails has its writes undone, and is made again with the hooks.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import inspect
import operator
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from types import CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

import triton.language as tl

from tritoncompat._base import patching
from tritoncompat._base.inventory import triton_names
from tritoncompat._base.messages import warn
from tritoncompat._install.polyfills import attempts, compiling, usage
from tritoncompat._install.polyfills.dispatch import Dispatcher, is_users, root_cause
from tritoncompat._install.polyfills.lazy_patches import when_imported
from tritoncompat._install.polyfills.site import Call, Operation, Operator
from tritoncompat._triton.compile import keys

_INTERPRETER = "triton.runtime.interpreter"
_SITE = "_tritoncompat_site"
_SYNTAX = "_tritoncompat_ast"
_INDEX = "_tritoncompat_index"

_OPERATORS: dict[Operator, Callable[[Any, Any], object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Subscript: operator.getitem,
}


def retry_failed_launches(undo: ExitStack) -> None:
    """Have the interpreter fall back on the polyfills. It imports numpy, so it is patched once Triton has loaded it."""

    def patch(undo: ExitStack, interpreter: ModuleType) -> None:
        if notice := triton_names.INTERPRETER_POLYFILLS.notice():
            warn(notice)
        else:
            patching.wrap(undo, interpreter.GridExecutor, "__call__", _launch)

    when_imported(undo, _INTERPRETER, patch)


def _launch(original: Callable[..., object], executor: Any, /, *args: object, **kwargs: object) -> object:
    function = _as_written(executor.fn)
    if not is_users(function) or _source(function) is None:
        return original(executor, *args, **kwargs)
    backups = [(storage, storage.clone()) for storage in _host_storages([*args, *kwargs.values()])]
    stock_error = None
    if not _is_distrusted(function, set()) and not compiling.is_any_distrusted([*args, *kwargs.values()]):
        try:
            return original(executor, *args, **kwargs)
        except Exception as error:
            if type(root_cause(error)).__name__ == "BdbQuit":  # the user has left the debugger
                raise
            stock_error = error

    def launch_with_hooks() -> object:
        for storage, backup in backups:
            storage.copy_(backup)
        hooked = copy.copy(executor)
        hooked.fn = _with_hooks(function)
        return original(hooked, *args, **kwargs)

    result, uses = attempts.search(launch_with_hooks, stock_error)
    usage.note_all(uses)
    return result


def _host_storages(values: Iterable[object]) -> Iterator[Any]:
    """Yield the storages that a launch writes in place. Those on a GPU are copied back only if it succeeds."""
    for value in values:
        if isinstance(value, tuple | list):
            yield from _host_storages(value)
        elif hasattr(value, "untyped_storage"):
            if (storage := value.untyped_storage()).device.type == "cpu":
                yield storage
        elif hasattr(value, "base"):  # a descriptor, or a tensor with another type
            yield from _host_storages([value.base])


def _as_written(function: FunctionType) -> FunctionType:
    """From 3.2 the interpreter runs a rewritten copy of each function."""
    rewritten = getattr(sys.modules[_INTERPRETER].InterpretedFunction, "rewritten_fn", {})
    return next((written for written, each in rewritten.items() if each is function), function)


def _is_users_helper(value: Any) -> bool:
    return isinstance(value, sys.modules[_INTERPRETER].InterpretedFunction) and is_users(value.fn)


def _is_distrusted(function: FunctionType, seen: set[FunctionType]) -> bool:
    if function in seen:
        return False
    seen.add(function)
    if (text := _source(function)) is not None and compiling.is_function_distrusted(function, text):
        return True
    values = [value for _, value in keys.outside_values(function, function.__code__)]
    return any(_is_distrusted(value.fn, seen) for value in values if _is_users_helper(value))


@functools.lru_cache(1024)
def _source(function: FunctionType) -> str | None:
    """Return None for a function that was made by `exec`, which then runs as on stock."""
    try:
        text = textwrap.dedent(inspect.getsource(function))
        ast.parse(text)
    except (OSError, SyntaxError):
        return None
    return text


def _with_hooks(function: FunctionType) -> FunctionType:
    """Return a copy of a function whose attributes, calls and operators go through the current attempt's hooks."""
    attempt = attempts.current()
    assert attempt is not None
    scope = {**vars(sys.modules[_INTERPRETER]), **function.__globals__}  # Triton's rewriting uses its own globals
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is not assigned yet
            scope[name] = cell.cell_contents
    scope[_SITE] = _InterpreterSite(attempt, function)
    scope[_SYNTAX] = ast
    scope[_INDEX] = _Index()
    hooked = FunctionType(_hooked_code(function), scope, function.__name__, function.__defaults__)
    hooked.__kwdefaults__ = function.__kwdefaults__
    hooked.__annotations__ = function.__annotations__
    return hooked


@functools.lru_cache(1024)
def _hooked_code(function: FunctionType) -> CodeType:
    tree = ast.parse(_source(function) or "")
    definition = next(node for node in tree.body if isinstance(node, ast.FunctionDef))
    definition.decorator_list = []
    definition.body = [_HookWriter().visit(statement) for statement in definition.body]
    if (tritons_rewriter := getattr(sys.modules[_INTERPRETER], "ASTTransformer", None)) is not None:
        tree = tritons_rewriter().visit(tree)
    ast.increment_lineno(ast.fix_missing_locations(tree), function.__code__.co_firstlineno - 1)
    module = compile(tree, function.__code__.co_filename, "exec", dont_inherit=True)
    return next(code for code in module.co_consts if isinstance(code, CodeType) and code.co_name == definition.name)


class _HookWriter(ast.NodeTransformer):
    """Turns each attribute, call and operator into a call of the function's site."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        return _call_site(node, "attribute", [node.value, ast.Constant(node.attr)])

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        call = _call_site(node, "call", [node.func, *node.args])
        call.keywords = node.keywords
        return call

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return _operate(node, node.op, node.left, node.right) if type(node.op) in _OPERATORS else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) > 1 or type(node.ops[0]) not in _OPERATORS:
            return node
        return _operate(node, node.ops[0], node.left, node.comparators[0])

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        # A slice can be spelled only between brackets, so it goes through an object that gives its index back.
        index = ast.Subscript(ast.Name(_INDEX, ast.Load()), node.slice, ast.Load())
        return _operate(node, node, node.value, index)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name) or type(node.op) not in _OPERATORS:
            return node
        value = _operate(node, node.op, ast.Name(node.target.id, ast.Load()), node.value)
        # Not an assignment statement, whose value Triton's rewriting would make a tensor.
        return ast.copy_location(ast.Expr(ast.NamedExpr(node.target, value)), node)


def _call_site(place: ast.AST, method: str, args: list[ast.expr]) -> ast.Call:
    function = ast.Attribute(ast.Name(_SITE, ast.Load()), method, ast.Load())
    return ast.copy_location(ast.Call(function, args, []), place)


def _operate(place: ast.AST, operation: ast.AST, left: ast.expr, right: ast.expr) -> ast.Call:
    kind = ast.Attribute(ast.Name(_SYNTAX, ast.Load()), type(operation).__name__, ast.Load())
    return _call_site(place, "operate", [kind, left, right])


class _Index:
    def __getitem__(self, index: object) -> object:
        return index


class _InterpreterSite(Dispatcher):
    """The `Site` of a function that is being interpreted."""

    generator = None

    def __init__(self, attempt: attempts.Attempt, function: FunctionType) -> None:
        super().__init__(attempt, function)
        self.state: dict[str, object] = {}
        self._helpers: dict[FunctionType, FunctionType] = {}

    def stock_attribute(self, owner: object, name: str) -> Any:
        return getattr(owner, name)

    def call(self, function: object, /, *args: object, **kwargs: object) -> Any:
        # The interpreter replaces the builtins in `tl`, and misses those that a module has imported by name.
        module = getattr(function, "__module__", None)
        if module in ("triton.language.core", "triton.language.math") and tl.core.is_builtin(function):
            function = vars(tl).get(getattr(function, "__name__", ""), function)
        return super().call(function, *args, **kwargs)

    def stock_operate(self, operation: Operation) -> Any:
        return _OPERATORS[operation.operator](operation.left, operation.right)

    def stock_call(self, call: Call) -> Any:
        function = call.function
        if _is_users_helper(function) and _source(function.fn) is not None:
            if function.fn not in self._helpers:
                self._helpers[function.fn] = _with_hooks(function.fn)
            # A helper's module may reach Triton's language by another module than the kernel's does.
            sys.modules[_INTERPRETER]._patch_lang(function.fn)
            function = self._helpers[function.fn]
        return function(*call.args, **call.kwargs)

    def _has_no_nodes(self, *_: object) -> NoReturn:
        raise TypeError("The interpreter runs a kernel as Python, and visits no syntax nodes.")

    visit = replace = stock_visit = _has_no_nodes
