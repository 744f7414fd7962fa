"""Up to 3.3, have the compile at hand carry a descriptor of several parts into helpers, loops and branches.

Those releases move one handle for each variable. So a descriptor is stored as one variable for each part, and put
together again when it is read. Only the code generators of this one compile are changed, and nothing of Triton's.
"""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator
from triton.runtime.jit import JITFunction

from tritoncompat._shim.language import generators
from tritoncompat._shim.language.builtin import STATE, Compiler, builtin
from tritoncompat._triton.rebinding import rebind

WAS_PASSED_ON = "was_passed_on"
"""Marks the type of a descriptor that is the result of a helper which was given one."""

_TUPLE = getattr(tl, "tuple", tuple)
_CHANGED_TYPE = re.compile(r"(?:carried variable|initial value for|Mismatched type for) `?(\w+)")


@builtin
def teach(**state: Compiler) -> None:
    """Have the function that is being compiled, and those that have called it, carry descriptors in parts."""
    for generator, _ in generators.open_nodes():
        if "set_value" not in vars(generator):
            _Carrier(generator)


class _Carrier:
    """Replaces the methods with which one code generator stores and reads variables, and calls helpers."""

    def __init__(self, generator: CodeGenerator) -> None:
        self._generator = generator
        self._descriptors: set[str] = set()
        self._set = generator.set_value
        self._get = generator.dereference_name
        self._call = generator.call_JitFunction
        generator.set_value = self._set_parts
        generator.dereference_name = self._get_whole
        generator.call_JitFunction = self._call_with_parts
        for method in ("visit_If", "visit_For", "visit_While"):
            setattr(generator, method, functools.partial(self._with_clear_error, getattr(generator, method)))

    def _with_clear_error(self, visit: Callable[[ast.AST], object], node: ast.AST) -> object:
        """Visit a loop or a branch. Triton's error for a changed type names the parts, which the user never sees."""
        try:
            return visit(node)
        except AssertionError as error:
            named = _CHANGED_TYPE.search(str(error))
            if named and named[1] in self._descriptors:
                raise _cannot_choose(named[1]) from None
            raise

    def _set_parts(self, name: str, value: object) -> None:
        if _is_descriptor(value):
            self._descriptors.add(name)
        for variable, part in _spread(name, value).items():
            if getattr(getattr(part, "type", None), "cannot_be_chosen", False) and self._is_choosing():
                raise _cannot_choose(name)
            self._set(variable, part)

    def _is_choosing(self) -> bool:
        """Say whether the value at hand comes out of a branch or a loop. Triton aborts on such a block pointer."""
        node = self._generator.cur_node
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.IfExp):
            return isinstance(self._generator.visit(node.value.test), tl.tensor)
        return isinstance(node, ast.If | ast.For | ast.While)

    def _get_whole(self, name: str) -> object:
        value = self._get(name)
        if not _is_descriptor(value):
            return value
        further = [self._get(_part_name(name, number)) for number in range(value.type.further_parts)]
        return value.type.assemble(value, further, {STATE: self._generator.builder})

    def _call_with_parts(self, helper: JITFunction, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        if not any(map(_is_descriptor, (*args, *kwargs.values()))):
            return self._call(helper, args, kwargs)
        given = inspect.signature(helper.fn).bind(*args, **kwargs).arguments
        spread = {variable: part for name, value in given.items() for variable, part in _spread(name, value).items()}
        result = self._call(_widened(helper, [name for name in spread if name not in given]), [], spread)
        for value in filter(_is_descriptor, result if isinstance(result, tuple | _TUPLE) else [result]):
            value.type = copy.copy(value.type)
            setattr(value.type, WAS_PASSED_ON, True)
        return result


def _cannot_choose(name: str) -> TypeError:
    return TypeError(
        f"This Triton cannot choose the descriptor {name} at run time in this way. Before and inside a loop or an `if` "
        "statement, assign it straight from make_tensor_descriptor, with the same block, type and padding, and not "
        "from a helper's result or from `a if test else b`."
    )


def _is_descriptor(value: object) -> bool:
    return isinstance(value, tl.tensor) and hasattr(value.type, "further_parts")


def _parts(value: object) -> Sequence[tl.tensor]:
    return getattr(value, "parts", ()) if isinstance(value, tl.tensor) else ()


def _part_name(name: str, number: int) -> str:
    return f"{name}__part{number}"


def _spread(name: str, value: object) -> dict[str, object]:
    """Return the variables that hold a value: one for each part of a descriptor, and else just `name`."""
    head, *further = _parts(value) or [value]
    return {name: head, **{_part_name(name, number): part for number, part in enumerate(further)}}


def _widened(helper: JITFunction, names: Sequence[str]) -> JITFunction:
    """Return a copy of a jitted function that takes these parameters first, and begins by calling `teach`."""
    signature = inspect.signature(helper.fn)
    added = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    parse = helper.parse

    def parse_widened() -> object:
        tree = parse()
        definition = tree.body[0]
        definition.args.args[:0] = [ast.copy_location(ast.arg(name), definition) for name in names]
        definition.body.insert(0, ast.Expr(ast.Call(ast.Constant(teach), [], [])))  # type: ignore[arg-type]
        return ast.fix_missing_locations(tree)

    wide = copy.copy(helper)
    wide.fn = rebind(helper.fn, {})
    wide.arg_names = [*names, *helper.arg_names]
    wide.parse = parse_widened
    wide.fn.__signature__ = signature.replace(parameters=[*added, *signature.parameters.values()])
    return wide
