"""Tuples as values, and `*args`. Filling them in would take a newer front end, so they get a note."""

from __future__ import annotations

import ast

import triton.language as tl

from tritoncompat._install.polyfills.entry import Polyfill

polyfill = Polyfill(
    name="tuples",
    summary=(
        "Tuples and lists in variables, and `*args`, cannot be filled in. Triton's error stays, with a "
        "note that names the statement and says what to do."
    ),
    needed=lambda: not hasattr(tl, "tuple"),
)


@polyfill.on_refusal
def name_the_form(error: Exception, definition: ast.FunctionDef) -> str | None:
    if not polyfill.is_needed():
        return None
    for node in ast.walk(definition):
        if isinstance(node, ast.Starred):
            return _note(definition, f"`{ast.unparse(node)}`", "`*` in a call", "Pass the arguments one by one")
        if isinstance(node, ast.arguments) and node.vararg is not None:
            return _note(definition, f"`*{node.vararg.arg}`", "`*args`", "Give it one parameter for each argument")
        if isinstance(node, ast.Assign) and _keeps_a_tuple(node):
            return _note(definition, f"`{ast.unparse(node)}`", "tuples in variables", "Use one variable for each item")
    return None


def _keeps_a_tuple(assignment: ast.Assign) -> bool:
    """A tuple of one is a stray comma, which these releases take as the value itself."""
    value = assignment.value
    is_several = isinstance(value, ast.ListComp) or (isinstance(value, ast.Tuple | ast.List) and len(value.elts) != 1)
    return is_several and isinstance(assignment.targets[0], ast.Name)


def _note(definition: ast.FunctionDef, statement: str, form: str, cure: str) -> str:
    return (
        f"{definition.name} has {statement}. This Triton lacks {form}, and no polyfill can supply that. "
        f"{cure}, or use a newer Triton."
    )
