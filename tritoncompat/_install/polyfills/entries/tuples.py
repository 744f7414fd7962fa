"""Tuples as values, `*args` and comprehensions. Filling them in would take a newer front end, so they get a note."""

from __future__ import annotations

import ast

import triton.language as tl

from tritoncompat._install.polyfills.entry import Polyfill

_HAS_TUPLES = hasattr(tl, "tuple")


def _has_comprehensions() -> bool:
    from triton.compiler.code_generator import CodeGenerator  # which `install` does not wait for

    return hasattr(CodeGenerator, "visit_ListComp")


polyfill = Polyfill(
    name="tuples",
    summary=(
        "Tuples and lists in variables, `*args` and comprehensions cannot be filled in. Triton's error stays, with a "
        "note that names the statement and says what to do."
    ),
    needed=lambda: not (_HAS_TUPLES and _has_comprehensions()),
)


@polyfill.on_refusal
def name_the_form(error: Exception, definition: ast.FunctionDef) -> str | None:
    for node in ast.walk(definition):
        if isinstance(node, ast.ListComp) and not _has_comprehensions():
            return _note(definition, f"`{ast.unparse(node)}`", "comprehensions", "Write its items out")
        if _HAS_TUPLES:
            continue
        if isinstance(node, ast.Starred):
            return _note(definition, f"`{ast.unparse(node)}`", "`*` in a call", "Pass the arguments one by one")
        if isinstance(node, ast.arguments) and node.vararg is not None:
            return _note(definition, f"`*{node.vararg.arg}`", "`*args`", "Give it one parameter for each argument")
        if isinstance(node, ast.Assign) and _keeps_a_tuple(node):
            return _note(definition, f"`{ast.unparse(node)}`", "tuples in variables", "Use one variable for each item")
    return None


def _keeps_a_tuple(assignment: ast.Assign) -> bool:
    value = assignment.value
    return (
        isinstance(assignment.targets[0], ast.Name) and isinstance(value, ast.Tuple | ast.List) and len(value.elts) != 1
    )


def _note(definition: ast.FunctionDef, statement: str, form: str, cure: str) -> str:
    return (
        f"{definition.name} has {statement}. This Triton lacks {form}, and no polyfill can supply that. "
        f"{cure}, or use a newer Triton."
    )
