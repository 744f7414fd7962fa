"""Read the tests in scanned code as conditions on Triton, and as guards of the code behind them."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from packaging.version import Version

from tritoncompat._tools.scan.conditions import (
    FREE,
    INSTALLED,
    OPAQUE,
    All,
    Condition,
    Exists,
    Guard,
    Level,
    Not,
    Release,
)

_CATCHES = {"ImportError", "ModuleNotFoundError", "AttributeError", "TypeError", "Exception", "BaseException"}
_LEAVES = (ast.Return, ast.Raise, ast.Continue, ast.Break)

# Flags and functions from a module that is not read can be told only by their names.
_PRESENCE = re.compile(r"(?i)_*((is|has|have|use|with)_)?triton(_(is_)?(available|installed|enabled|found|package))?")
_RELEASE = re.compile(r"(?i)triton.*(\d|ver|newer|older|above|below|support)|ver(sion)?.*triton")
_CAPABILITY = re.compile(r"(?i)(^|_)(has|have|supports?|supported|available)(_|$)")
_FEATURE = re.compile(r"(?i)(^|_)(gather|block_?p\w+|pdl|gdc|warp_spec\w*|dot_scaled|triton_\w+)(_|$)")
_ONLY_TRITONS = re.compile(r"(?i)(^|_)(tma|gluon|tlx|descriptors?)(_|$)")
_HAS = re.compile(r"(^|_)(HAS|HAVE)_")
_VENDOR = re.compile(r"(?i)(^|_)(hip|rocm|amd|cuda|nvidia|nv|ptx|hopper|blackwell|backend|arch|sm\d+|gfx\w*)(_|$)")
_COMPARISONS: dict[type, Callable[..., bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


class ConditionReader:
    """Reads the tests of one file. `resolve` gives the dotted name in Triton that an expression stands for.

    The names that its conditions will ask the build about are added to `asked`. Tests of the vendor are
    read only if it `tells_vendors`.
    """

    def __init__(self, resolve: Callable[[ast.AST], str | None], asked: set[str], *, tells_vendors: bool) -> None:
        self._resolve = resolve
        self._asked = asked
        self._tells_vendors = tells_vendors
        self.flags: dict[str, Condition] = {}
        self.imported: set[str] = set()
        self._versions: dict[str, ast.expr] = {}
        self.in_kernel = False

    def exists(self, path: str) -> Condition:
        """Return the condition that a name in Triton exists."""
        if path.rstrip(":").replace(":", ".") in ("triton", "triton.language"):
            return INSTALLED
        self._asked.add(path)
        return Exists(path)

    def branches(self, test: ast.expr, guard: Guard) -> tuple[Guard, Guard]:
        """Return the guards for where the test holds, and for where it does not."""
        condition = self.read(test)
        if self._tells_vendors and _asks_vendor(test):
            guard = replace(guard, asks_vendor=True)
        if condition is FREE:
            return guard, guard
        if self.in_kernel:
            inside = replace(guard, level=max(guard.level, Level.IN_KERNEL)) if condition.asks_triton else guard
            return inside, inside
        if condition.asks_triton:
            guard = replace(guard, level=Level.HOST)
        return guard.under(condition), guard.under(Not(condition))

    def after(self, statement: ast.Assert | ast.If, guard: Guard) -> Guard:
        """Return the guard for the rest of a block, as after `assert hasattr(...)` or `if not hasattr(...): return`."""
        if isinstance(statement, ast.Assert):
            return guard.under(self.read(statement.test), is_asserted=True)
        for branch, goes_on_if in ((statement.body, False), (statement.orelse, True)):
            if branch and _leaves(branch[-1]):
                condition = self.read(statement.test)
                if condition is not FREE and not goes_on_if:
                    condition = Not(condition)
                guard = guard.under(condition, is_asserted=isinstance(branch[-1], ast.Raise))
        return guard

    def note_assignment(self, name: str, value: ast.expr, guard: Guard) -> None:
        """Remember a variable that holds the outcome of a test, or Triton's version."""
        if isinstance(value, ast.Constant):
            if guard.level is Level.HOST and guard.conditions and value.value is True:
                self.flags[name] = guard.conditions[-1]
            elif guard.level is Level.HOST and guard.conditions and value.value is False:
                self.flags.setdefault(name, Not(guard.conditions[-1]))
        elif (condition := self.read(value)) is not FREE:
            self.flags[name] = condition
            if not isinstance(value, ast.Compare | ast.BoolOp) and self._is_version(value):
                self._versions[name] = value

    def read(self, node: ast.AST) -> Condition:
        """Return what the truth of an expression says about Triton."""
        if isinstance(node, ast.Constant):
            return FREE
        if isinstance(node, ast.Name):
            return self.flags.get(node.id) or self._by_name(node.id, node.id in self.imported)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            inner = self.read(node.operand)
            return FREE if inner is FREE else Not(inner)
        if isinstance(node, ast.BoolOp):
            parts = [self.read(value) for value in node.values]
            if all(part is FREE for part in parts):
                return FREE
            return All(*parts) if isinstance(node.op, ast.And) else Not(All(*map(Not, parts)))
        known = self._attribute(node) or self._call(node) or self._comparison(node)
        return known or (OPAQUE if any(self.read(part).asks_triton for part in _operands(node)) else FREE)

    def _by_name(self, name: str, is_imported: bool) -> Condition:
        """Guess from its name alone what a flag or a function tests."""
        if _PRESENCE.fullmatch(name):
            return INSTALLED
        if _RELEASE.search(name) or (
            _CAPABILITY.search(name) and (_FEATURE.search(name) or _ONLY_TRITONS.search(name))
        ):
            return OPAQUE
        # In a kernel, HAS_BIAS and USE_TMA are only arguments.
        on_host = not self.in_kernel and (_ONLY_TRITONS.search(name) or (is_imported and _HAS.search(name)))
        return OPAQUE if on_host else FREE

    def _attribute(self, node: ast.AST) -> Condition | None:
        if not isinstance(node, ast.Attribute):
            return None
        if self._is_version(node):
            return OPAQUE
        own = self._by_name(node.attr, isinstance(node.value, ast.Name) and node.value.id in self.imported)
        return None if own is FREE or self._resolve(node) else own

    def _call(self, node: ast.AST) -> Condition | None:
        if not isinstance(node, ast.Call):
            return None
        name = last_name(node.func)
        texts = [_text(argument) for argument in node.args]
        owner = self._resolve(node.args[0]) if node.args else None
        if name == "hasattr" and len(texts) == 2 and owner and texts[1]:
            return self.exists(f"{owner}.{texts[1]}".replace(":.", ":"))
        if name in ("hasattr", "getattr", "dir", "signature", "getfullargspec") and (
            owner or "_unsafe_update_src" in texts
        ):
            return OPAQUE
        if name == "find_spec" and texts and texts[0].partition(".")[0] == "triton":
            return self.exists(f"{texts[0]}:")
        if self._is_version(node) or (name in ("supports", "probe") and texts and texts[0]):
            return OPAQUE
        if "version" in name.lower() and "triton" in texts:  # such as compare_version("triton", operator.ge, "3.0")
            return OPAQUE
        own = self.read(node.func)
        return None if own is FREE else own

    def _comparison(self, node: ast.AST) -> Condition | None:
        if not isinstance(node, ast.Compare) or len(node.ops) != 1:
            return None
        sign = node.ops[0]
        left = node.left
        right = node.comparators[0]
        if isinstance(sign, ast.Is | ast.IsNot) and isinstance(right, ast.Constant) and right.value is None:
            path = self._resolve(left)
            present = self.exists(path) if path else self.read(left)
            return present if present is FREE or isinstance(sign, ast.IsNot) else Not(present)
        compare = _COMPARISONS.get(type(sign))
        if compare is None or not self._is_version(left):
            return None
        left = self._versions.get(left.id, left) if isinstance(left, ast.Name) else left
        if (text := _text(right)) and isinstance(left, ast.Attribute) and left.attr == "__version__":
            return Release(lambda version: compare(version, text))
        if isinstance(right, ast.Call) and right.args and (text := _text(right.args[0])):
            return Release(lambda version: compare(Version(version.partition("+")[0]), Version(text)))
        return None

    def _is_version(self, node: ast.AST) -> bool:
        """Say whether an expression is made from Triton's version."""
        if isinstance(node, ast.Name):
            return node.id in self._versions
        if isinstance(node, ast.Attribute) and node.attr == "__version__":
            return self._resolve(node) is not None
        if isinstance(node, ast.Call) and last_name(node.func) in ("version", "get_distribution"):
            return any("triton" in _text(argument) for argument in node.args)
        return any(map(self._is_version, _operands(node)))


def _asks_vendor(test: ast.AST) -> bool:
    words = (last_name(node) or _text(node) for node in ast.walk(test))
    return any(_VENDOR.search(word) for word in words) and not ast.unparse(test).endswith("cuda.is_available()")


def catches(node: ast.AST) -> bool:
    """Say whether an expression names an error that a missing name or keyword would raise."""
    return any(last_name(part) in _CATCHES for part in ast.walk(node))


def _leaves(last: ast.stmt) -> bool:
    """Say whether a branch that ends in this statement never reaches the code below it."""
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call):
        return last_name(last.value.func) in ("skip", "exit")
    return isinstance(last, _LEAVES)


def last_name(node: ast.AST) -> str:
    """Return `b` of both `a.b` and `b`, and "" for any other node."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _text(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _operands(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the parts of an expression that may be tests. Lists and the like are data, and may be long."""
    if isinstance(node, ast.List | ast.Dict | ast.ListComp | ast.Lambda):
        return iter(())
    return (child for child in ast.iter_child_nodes(node) if child._fields)
