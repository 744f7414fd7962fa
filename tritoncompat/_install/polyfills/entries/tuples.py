"""Tuples as values, and `*args`. Filling them in would take a newer front end, so they get a note."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import triton.language as tl
from triton.runtime.jit import JITFunction

from tritoncompat._base.patching import wrap
from tritoncompat._install.polyfills.entry import Polyfill
from tritoncompat._triton.protocols import Arguments, JitFunction

polyfill = Polyfill(
    name="tuples",
    summary=(
        "Tuples and lists in variables or as arguments, and `*args`, cannot be filled in. Triton's error stays, with a "
        "note that names the place and says what to do."
    ),
    needed=lambda: not hasattr(tl, "tuple"),
)


@polyfill.on_refusal
def name_the_form(error: Exception, definition: ast.FunctionDef) -> str | None:
    if not polyfill.is_needed():
        return None
    for node in ast.walk(definition):
        if isinstance(node, ast.Starred):
            return _note(definition.name, f"`{ast.unparse(node)}`", "`*` in a call", "Pass the arguments one by one")
        if isinstance(node, ast.arguments) and node.vararg is not None:
            return _note(definition.name, f"`*{node.vararg.arg}`", "`*args`", "Give it one parameter for each argument")
        if isinstance(node, ast.Assign) and _keeps_a_tuple(node):
            return _note(
                definition.name, f"`{ast.unparse(node)}`", "tuples in variables", "Use one variable for each item"
            )
    return None


@polyfill.on_install
def explain_tuple_arguments(undo: ExitStack) -> None:
    """Watch a kernel's launches until one has been bound, so that the later ones cost nothing."""

    def create_binder(original: Callable[..., None], kernel: Any, /, *args: object) -> None:
        original(kernel, *args)
        binder = kernel.binder

        def bind(*args: object, **kwargs: object) -> object:
            try:
                bound = binder(*args, **kwargs)
            except (AttributeError, TypeError) as error:
                _note_tuple_argument(error, kernel, {**dict(zip(kernel.arg_names, args, strict=False)), **kwargs})
                raise
            if kernel.binder is bind:
                kernel.binder = binder
            return bound

        kernel.binder = bind

    wrap(undo, JITFunction, "create_binder", create_binder)


def _note_tuple_argument(error: Exception, kernel: JitFunction, arguments: Arguments) -> None:
    for parameter in kernel.params:
        if not parameter.is_constexpr and isinstance(arguments.get(parameter.name), tuple | list):
            note = _note(kernel.__name__, f"a tuple for `{parameter.name}`", "tuple arguments", "Pass each item alone")
            error.args = (f"{error}\ntritoncompat: {note}",)
            return


def _keeps_a_tuple(assignment: ast.Assign) -> bool:
    """A tuple of one is a stray comma, which these releases take as the value itself."""
    value = assignment.value
    is_several = isinstance(value, ast.ListComp) or (isinstance(value, ast.Tuple | ast.List) and len(value.elts) != 1)
    return is_several and isinstance(assignment.targets[0], ast.Name)


def _note(function: str, statement: str, form: str, cure: str) -> str:
    return (
        f"{function} has {statement}. This Triton lacks {form}, and no polyfill can supply that. "
        f"{cure}, or use a newer Triton."
    )
