"""Rules about the names that an autotuner is given. Some releases refuse a stale one, and the others ignore it."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence

from tritoncompat._base.messages import did_you_mean
from tritoncompat._tools.scan.edits import Edit, Fix, NoFix
from tritoncompat._tools.scan.installed import InstalledTriton
from tritoncompat._tools.scan.problems import File, Problem
from tritoncompat._tools.scan.sources import Place
from tritoncompat._tools.scan.uses import Function, Tuner, items_of

_POSITIONS = {"key": 1, "reset_to_zero": 3, "restore_value": 4}


def problems(file: File, build: InstalledTriton) -> Iterator[Problem]:
    """Find the names in each tuner's `key`, `reset_to_zero` and `restore_value` that its kernel does not take."""
    for tuner in file.found.tuners:
        kernel = _kernel_of(tuner.tuned, file)
        if kernel is None or not tuner.guard.lets_through(build):
            continue
        call = tuner.call
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        positional = list(itertools.takewhile(lambda value: not isinstance(value, ast.Starred), call.args))
        for parameter, position in _POSITIONS.items():
            names = positional[position] if position < len(positional) else keywords.get(parameter)
            if names is not None:
                yield from _of_names(parameter, names, tuner, kernel, file)


def _kernel_of(tuned: Function | ast.Name, file: File) -> Function | None:
    if not isinstance(tuned, ast.Name):
        return tuned
    bindings = file.scopes.bindings(tuned.id, file.scopes.scope_of(tuned.id, tuned))
    functions = [each for each in bindings if isinstance(each, Function)]
    return functions[0] if len(functions) == 1 and functions[0] in file.jitted else None


def _of_names(parameter: str, names: ast.expr, tuner: Tuner, kernel: Function, file: File) -> Iterator[Problem]:
    shared = _shared_value(names, file)
    arguments = [argument.arg for argument in (*kernel.args.posonlyargs, *kernel.args.args, *kernel.args.kwonlyargs)]
    value = shared or names
    stale = [item for item in items_of(value) if (text := _text(item)) is not None and text not in arguments]
    word = _text(value) or ""  # `("N")` is no tuple, and Triton takes each of its letters for a name
    if not set(word) <= set(arguments):
        stale = [value]
    if not stale:
        return
    fix: Fix | NoFix | None
    if parameter != "key":
        fix = NoFix("tuning would corrupt the tensor that was meant")
    elif shared is not None:
        fix = NoFix("other code may use the same list")
    elif not tuner.is_plain:
        fix = NoFix("a decorator that is not Triton's may give the name a meaning")
    elif word:
        if word not in arguments and set(word).isdisjoint(arguments):
            fix = Fix([file.editor.replacing(names, "[]")])
        else:
            fix = NoFix("a list would change when it tunes")
    else:
        fix = _without(names, stale, file)
    for item in stale:
        cause = f"The autotune {parameter} names {_text(item)!r}, which is no argument of {kernel.name}."
        cause += did_you_mean(str(_text(item)), arguments, cutoff=0.8)
        if len(word) > 1:
            cause = f"The autotune {parameter} is the string {word!r}, so each letter counts as a name."
        advice = "a list" if len(word) > 1 else None
        # The tuner of `run` leaves stale names out of a key. It cannot guess which tensor the others meant.
        yield Problem(names if shared else item, "key", cause, advice, fix, run_cures=parameter == "key")


def _text(node: ast.expr) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _shared_value(names: ast.expr, file: File) -> ast.expr | None:
    """If `names` is a global, return the list that it holds, which other kernels may use too."""
    known = file.globals.get(names.id) if isinstance(names, ast.Name) else None
    if known is None or len(file.scopes.bindings(ast.unparse(names))) != 1:
        return None
    statement = known.statements[0]
    return statement.value if isinstance(statement, ast.Assign | ast.AnnAssign) else None


def _without(names: ast.expr, stale: Sequence[ast.expr], file: File) -> Fix | None:
    unwanted = [item for item in stale if not file.source.is_silenced(item)]
    if not unwanted:
        return None
    items = items_of(names)
    kept = [item for item in items if item not in unwanted]
    if not isinstance(names, ast.Tuple) or len(kept) > 1:
        return Fix(file.editor.without(items, unwanted))
    # Its commas are what makes it a tuple, so it becomes a list.
    start = file.source.start(names)
    end = file.source.end(names)
    opening = Edit(start, Place(start.line, start.column + 1), "[")
    closing = Edit(Place(end.line, end.column - 1), end, "]")
    return Fix([opening, *file.editor.without(items, unwanted), closing])
