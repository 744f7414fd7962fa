"""Find where two traces of one launch first give an expression different types, if that can change a stored value."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tritoncompat._tools.cases import number_types
from tritoncompat._tools.cases.traces import HELPER, MEMORY, PARAMETER, UNFOLLOWED, Evaluation, Expression, Trace, Value

# These give the same values in any type that holds their operands, since they only choose or move values.
_EXACT = {
    *("Compare", "IfExp", "Subscript", HELPER),
    *("load", "where", "maximum", "minimum", "clamp", "max", "min", "gather", "flip", "sort"),
    *("reshape", "view", "ravel", "trans", "permute", "expand_dims", "broadcast_to", "join", "interleave", "cat"),
}
_EXACT_ON_FLOATS = {"USub", "abs"}
_EXACT_ON_INTEGERS = {"BitAnd", "BitOr", "BitXor", "RShift", "FloorDiv", "Mod"}
# A block has too few elements for a sum of narrower integers to overflow in 32 bits.
_SUMS = {"sum", "cumsum"}


@dataclass(frozen=True)
class TypeChange:
    """An expression that has operands of the same types on two releases, and results of different types."""

    key: str
    expression: Expression
    old: Evaluation
    new: Evaluation

    @property
    def old_type(self) -> str:
        return self.old.result.type

    @property
    def new_type(self) -> str:
        return self.new.result.type

    @property
    def is_wider(self) -> bool:
        return number_types.holds(self.new_type, self.old_type)

    def replacement(self) -> str:
        """Return the expression with the cast that gives it the old meaning on both releases."""
        expression = self.expression
        old_type = f"tl.{number_types.in_language(self.old_type)}"
        if expression.operation == PARAMETER:
            return f"{expression.text.partition(':')[0]}: {old_type}"
        if expression.operation == "Compare" and self.is_wider:
            # The result is a bool, so it is the literal that must be narrowed.
            if literal := next((each for each in self.new.operands if each.kind == "number"), None):
                return _edited(expression.text, literal.source, f"tl.full((), {literal.source}, {old_type})")
        elif not self.is_wider and (operand := self._narrow_operand()):
            return _edited(expression.text, operand.source, f"({operand.source}).to({old_type})")
        return _edited(expression.text, expression.text, f"({expression.text}).to({old_type})")

    def _narrow_operand(self) -> Value | None:
        """Return the first operand that the old release has widened, and the new one does not."""
        if self.expression.operation == "load":
            return None
        tensors = [each for each in self.new.operands if each.kind == "tensor" and each.type != self.old_type]
        if self.expression.operation == "where":  # its condition comes first
            tensors = [each for each in tensors if each is not self.new.operands[0]]
        return next(iter(tensors), None)


def find(old: Trace, new: Trace) -> Iterator[TypeChange]:
    """Yield the changes in the order in which they are compiled. One that only follows from another is left out."""
    for key, expression in new.expressions.items():
        # A helper's result changes type only through something inside it, which is found there.
        if key not in old.expressions or expression.operation == HELPER:
            continue
        changes = {}
        for evaluation in expression.evaluations:
            if before := _with_another_result(evaluation, old.expressions[key].evaluations):
                changes[before.result.type, evaluation.result.type] = TypeChange(key, expression, before, evaluation)
        yield from (change for change in changes.values() if _changes_memory(change, old, new))


def _with_another_result(new: Evaluation, candidates: Sequence[Evaluation]) -> Evaluation | None:
    """Return the old evaluation that has the same operands as a new one, if its result has another type."""
    alike = [old for old in candidates if _have_same_operands(old, new)]
    # A literal's value may decide the type. If no values agree, the releases have compiled different configs.
    equal = [old for old in alike if _numbers([old]) == _numbers([new])]
    tensors = [old for old in equal or alike if old.result.kind == new.result.kind == "tensor"]
    if any(old.result.type == new.result.type for old in tensors):
        return None
    return next(iter(tensors), None)


def _have_same_operands(old: Evaluation, new: Evaluation) -> bool:
    return len(old.operands) == len(new.operands) and all(map(_is_same_operand, old.operands, new.operands))


def _is_same_operand(old: Value, new: Value) -> bool:
    if {old.kind, new.kind} == {"tensor", "number"}:  # one release makes a scalar of a constant, and one does not
        return old.rank == new.rank == 0
    return (old.kind, old.type) == (new.kind, new.type)


def _changes_memory(change: TypeChange, old: Trace, new: Trace) -> bool:
    """Say whether a change can alter a stored value.

    An exact operation, such as `x & 15`, gives the same values in both types. Then the change matters only if the new
    type goes on to an operation that is not exact, such as `- 8`.
    """
    if not _is_exact(change.expression.operation, [change.old, change.new]):
        return new.reaches_memory(change.key)
    if change.expression.operation == "Compare":  # its result is a bool on both
        return False

    seen = {change.key, MEMORY}  # a store converts its value to the pointer's type
    waiting = [change.key]
    while waiting:
        consumers = [node for node in new.consumers.get(waiting.pop(), ()) if node not in seen]
        if UNFOLLOWED in consumers:
            return True
        seen.update(consumers)
        for node in consumers:
            if node not in new.expressions or node not in old.expressions:  # a variable, which hands the value on
                waiting.append(node)
                continue
            before = old.expressions[node]
            after = new.expressions[node]
            if not _follows(change, before, after):
                continue
            if not _is_exact(after.operation, [*before.evaluations, *after.evaluations]):
                if new.reaches_memory(node):
                    return True
            elif after.operation != "Compare":
                waiting.append(node)
    return False


def _follows(change: TypeChange, before: Expression, after: Expression) -> bool:
    """Say whether an expression that takes a changed value has another type too, and may have it for that reason."""
    # A result that is a tuple has the types of all of its items.
    old_types = {name for each in before.evaluations for name in each.result.type.split()}
    new_types = {name for each in after.evaluations for name in each.result.type.split()}
    return old_types != new_types and (change.old_type in old_types or change.new_type in new_types)


def _is_exact(operation: str, evaluations: Sequence[Evaluation]) -> bool:
    """Say whether an operation gives the same values with the result type of each of these evaluations."""
    types = {each.result.type for each in evaluations}
    if operation == HELPER:
        return True
    if operation in _SUMS:
        return types <= {"int32", "uint32", "int64", "uint64"}
    is_exact = (
        operation in _EXACT
        or (operation in _EXACT_ON_FLOATS and all(map(number_types.is_float, types)))
        or (operation in _EXACT_ON_INTEGERS and all(map(number_types.is_integer, types)))
    )
    return is_exact and all(_is_same_in_each(number, types) for number in _numbers(evaluations))


def _numbers(evaluations: Sequence[Evaluation]) -> list[float]:
    return [operand.number for each in evaluations for operand in each.operands if operand.kind == "number"]


def _is_same_in_each(number: float, types: set[str]) -> bool:
    values = {number_types.converted(number, name) for name in types}
    return len(values) == 1 and None not in values


def _edited(text: str, part: str, replacement: str) -> str:
    """Return an expression in which the first occurrence of one part is replaced, with only the needed brackets."""

    class Editor(ast.NodeTransformer):
        is_done = False

        def visit(self, node: ast.AST) -> ast.AST:
            if not self.is_done and isinstance(node, ast.expr) and ast.unparse(node) == part:
                self.is_done = True
                return ast.parse(replacement, mode="eval").body
            return self.generic_visit(node)

    return ast.unparse(Editor().visit(ast.parse(text, mode="eval")))
