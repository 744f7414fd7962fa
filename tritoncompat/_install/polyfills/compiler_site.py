"""Put the hooks into one of Triton's code generators. Only that object changes, and nothing of its class.

Each part of an expression must be evaluated once, since that emits code. So a part is evaluated here, and Triton's own
visitor then gets a node that stands for the value.
"""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import triton.language as tl
from triton.runtime.jit import JITFunction

from tritoncompat._install.polyfills.attempts import Attempt, StartOver
from tritoncompat._install.polyfills.dispatch import Dispatcher, is_users
from tritoncompat._install.polyfills.site import Call, Operation
from tritoncompat._shim.language.builtin import STATE, plain

_Node = TypeVar("_Node", bound=ast.AST)

_HAS_TUPLES = hasattr(tl, "tuple")


class CompilerSite(Dispatcher):
    """The `Site` of a function that is being compiled."""

    def __init__(self, attempt: Attempt, generator: Any) -> None:
        super().__init__(attempt, generator.jit_fn.fn)
        self.generator = generator
        self.state = {STATE: generator.builder if STATE == "_builder" else generator.semantic}
        self._values: dict[ast.AST, object] = {}
        """The nodes that have been evaluated already, with their values."""
        self._expressions: dict[type[ast.AST], Callable[[Any], object]] = {
            ast.Attribute: self._visit_attribute,
            ast.BinOp: self._visit_binary_operator,
            ast.Call: self._visit_call,
            ast.Compare: self._visit_comparison,
            ast.Subscript: self._visit_subscript,
        }

        self._tritons_visit = generator.visit
        self._tritons_lookup = generator.dereference_name
        generator.visit = self._visit_once
        generator.dereference_name = self._look_up
        for kind in {*self._expressions, *attempt.node}:
            setattr(generator, f"visit_{kind.__name__}", functools.partial(self._visit_with_hooks, kind))

    def visit(self, node: ast.AST) -> Any:
        self._values[node] = self.generator.visit(node)
        return self._values[node]

    def replace(self, node: ast.AST, value: object) -> None:
        self._values[node] = value

    def stock_visit(self, node: ast.AST) -> Any:
        visitor = self._expressions.get(type(node))
        return self._visit_as_triton(node) if visitor is None else visitor(node)

    def stock_attribute(self, owner: object, name: str) -> Any:
        with self._scope():
            return self._visit_as_triton(self._here(ast.Attribute(self._node_for(owner), name, ast.Load())))

    def stock_operate(self, operation: Operation) -> Any:
        operator = operation.operator
        with self._scope():
            left = self._node_for(_as_operand(operation.left))
            right = self._node_for(_as_operand(operation.right))
            if issubclass(operator, ast.Subscript):
                return self._visit_as_triton(self._here(ast.Subscript(left, right, ast.Load())))
            if issubclass(operator, ast.cmpop):
                return self._visit_as_triton(self._here(ast.Compare(left, [operator()], [right])))
            return self._visit_as_triton(self._here(ast.BinOp(left, operator(), right)))

    def stock_call(self, call: Call) -> Any:
        function = getattr(call.function, "__func__", call.function)  # a tensor's method may be a jitted function
        if not isinstance(function, JITFunction) or is_users(function.fn):
            return self._call_as_triton(call)

        # A jitted function that fails stays in the module, half built. If a hook is to recover from that, the attempt
        # has to start over, and raise the same error at this call without making it.
        attempt = self._attempt
        attempt.library_calls += 1
        number = attempt.library_calls
        if number in attempt.library_failures:
            raise attempt.library_failures[number]
        try:
            return self._call_as_triton(call)
        except Exception as error:
            attempt.library_failures = {
                earlier: failure for earlier, failure in attempt.library_failures.items() if earlier < number
            }
            attempt.library_failures[number] = error
            raise StartOver from None

    def _call_as_triton(self, call: Call) -> Any:
        current = self.generator.cur_node
        with self._scope():
            args: list[ast.expr] = [self._node_for(_as_operand(value)) for value in call.args]
            keywords = [ast.keyword(name, self._node_for(_as_operand(value))) for name, value in call.kwargs.items()]
            function = self._node_for(call.function)
            node = self._here(ast.Call(function, args, [self._here(keyword) for keyword in keywords]))
            if isinstance(current, ast.Call):
                function.id = ast.unparse(current.func)  # for Triton's messages
                vars(node)["_is_unused"] = getattr(current, "_is_unused", False)
            return self._visit_as_triton(node)

    def _visit_once(self, node: ast.AST) -> Any:
        return self._values[node] if node in self._values else self._tritons_visit(node)

    def _look_up(self, name: str) -> Any:
        try:
            return self._tritons_lookup(name)
        except NameError:
            value = self._ask(self._attempt.missing_name, name)
            if value is NotImplemented:
                raise
            return value

    def _visit_with_hooks(self, kind: type[ast.AST], node: ast.AST) -> Any:
        if type(node) is not kind:  # Triton hands an annotated assignment on to `visit_Assign`
            return getattr(type(self.generator), f"visit_{kind.__name__}")(self.generator, node)
        with self._scope():
            result = self._ask(self._attempt.node.get(kind, ()), node)
            return self.stock_visit(node) if result is NotImplemented else result

    def _visit_as_triton(self, node: ast.AST) -> Any:
        generator = self.generator
        kind = type(generator)
        visitor = getattr(kind, f"visit_{type(node).__name__}", kind.generic_visit)
        current = generator.cur_node
        try:
            return visitor(generator, node)
        except Exception:
            generator.cur_node = current  # a hook may carry on from here
            raise

    def _visit_attribute(self, node: ast.Attribute) -> Any:
        return self.attribute(self.generator.visit(node.value), node.attr)

    def _visit_binary_operator(self, node: ast.BinOp) -> Any:
        left = self.generator.visit(node.left)
        return self.operate(type(node.op), left, self.generator.visit(node.right))

    def _visit_comparison(self, node: ast.Compare) -> Any:
        if len(node.ops) > 1:
            return self._visit_as_triton(node)
        left = self.generator.visit(node.left)
        return self.operate(type(node.ops[0]), left, self.generator.visit(node.comparators[0]))

    def _visit_subscript(self, node: ast.Subscript) -> Any:
        if not isinstance(node.ctx, ast.Load):
            return self._visit_as_triton(node)
        value = self.generator.visit(node.value)
        return self.operate(ast.Subscript, value, self.generator.visit(node.slice))

    def _visit_call(self, node: ast.Call) -> Any:
        with self._scope():
            function = plain(self.visit(node.func))
            is_spread = any(isinstance(argument, ast.Starred) for argument in node.args)
            names = [keyword.arg for keyword in node.keywords if keyword.arg is not None]
            # `static_assert` evaluates its message only if it fails.
            if function is tl.static_assert or len(names) < len(node.keywords) or (is_spread and not _HAS_TUPLES):
                return self._visit_as_triton(node)

        visit = self.generator.visit
        kwargs = {name: visit(keyword.value) for name, keyword in zip(names, node.keywords, strict=True)}
        args = []
        for argument in node.args:
            args += list(plain(visit(argument.value))) if isinstance(argument, ast.Starred) else [visit(argument)]
        return self.call(function, *args, **kwargs)

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        """Forget the values that are given to nodes inside this block. The body of a loop is visited again."""
        outer = self._values
        self._values = dict(outer)
        try:
            yield
        finally:
            self._values = outer

    def _node_for(self, value: object) -> ast.Name:
        node = self._here(ast.Name("value", ast.Load()))
        self._values[node] = value
        return node

    def _here(self, node: _Node) -> _Node:
        return ast.copy_location(node, self.generator.cur_node)


def _as_operand(value: object) -> object:
    """Give a hook's plain Python value the form that it has when a kernel spells it out."""
    if isinstance(value, bool | int | float):
        return tl.constexpr(value)
    if type(value) is list and _HAS_TUPLES:
        return tl.tuple([_as_operand(item) for item in value])
    return value
