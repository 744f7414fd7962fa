"""The ways in which one file can change a module's attributes. Each is kept with the first line that does so."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tritoncompat._tools.scan.guards import last_name
from tritoncompat._tools.scan.uses import module_of, owner_of

_SETTERS = ("setattr", "delattr", "__setattr__", "patch", "object", "exec")
_FIND_A_MODULE = ("import_module", "__import__", "importorskip", "resolve_name", "multiple", "dict", "get")
_LOAD_A_FILE = ("spec_from_file_location", "SourceFileLoader")
_ONLY_READ = ("getattr", "hasattr", "isinstance", "dir", "print", "repr")
_READING_METHODS = ("get", "keys", "values", "items", "copy")


@dataclass
class Effects:
    """What one file may do to the attributes of modules, each with a line number.

    `assigned` are the attributes that it sets on anything but `self`, and `patched` those that it sets on Triton.
    A module is `passed_on` if it is used as a value, as in `setattr(module, name, 1)` or `vars(module)`.
    The file `opens_own` globals as a dictionary, or `opens_any` module's by way of a function or a frame.
    Modules go by the last part of their names.
    """

    assigned: dict[str, int] = field(default_factory=dict)
    patched: dict[str, int] = field(default_factory=dict)
    passed_on: dict[str, int] = field(default_factory=dict)
    imported: set[str] = field(default_factory=set)
    opens_own: int = 0
    opens_any: int = 0


def effects_of(tree: ast.Module) -> Effects:
    """Read the effects of a file from its syntax tree."""
    edges = [(node, parent) for parent in ast.walk(tree) for node in ast.iter_child_nodes(parent) if node._fields]
    reader = _Reader()
    for node, parent in edges:
        if isinstance(node, ast.alias):
            reader.note_import(node, parent)
    for node, parent in edges:
        if isinstance(node, ast.Name | ast.Attribute):
            reader.note_name(node, parent)
        elif isinstance(node, ast.Call):
            reader.note_call(node, parent)
        elif isinstance(node, ast.Subscript) and last_name(node.value) == "modules":
            reader.note_lookup(node.slice)
    return reader.effects


class _Reader:
    def __init__(self) -> None:
        self.effects = Effects()
        self._imports: dict[str, list[str]] = {}

    def note_import(self, alias: ast.alias, statement: ast.AST) -> None:
        path = [*filter(None, module_of(statement).split(".")), *alias.name.split(".")]
        self.effects.imported.update(path)
        if isinstance(statement, ast.Import) and not alias.asname:
            path = path[:1]
        self._imports[alias.asname or path[-1]] = path

    def note_name(self, node: ast.Name | ast.Attribute, parent: ast.AST) -> None:
        effects = self.effects
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            self._note_assignment(node.value, node.attr)
        elif _only_reads(parent, node):
            return
        elif last_name(node) in ("__globals__", "f_globals"):
            effects.opens_any = effects.opens_any or node.lineno
        elif not isinstance(parent, ast.Attribute) or parent.attr in ("__dict__", "__setattr__"):
            path = self._path(node)
            if path and path[-2:-1] != path[-1:]:  # `from .softmax import softmax` gives no module
                effects.passed_on.setdefault(path[-1], node.lineno)

    def note_call(self, call: ast.Call, parent: ast.AST) -> None:
        effects = self.effects
        name = last_name(call.func)
        is_builtin = isinstance(call.func, ast.Name)
        gives_own = is_builtin and name in ("globals", "locals", "vars") and not call.args
        if (gives_own and not _only_reads(parent, call)) or (is_builtin and name == "exec" and len(call.args) == 1):
            effects.opens_own = effects.opens_own or call.lineno
        if not call.args:
            return
        if name == "getmodule":
            effects.opens_any = effects.opens_any or call.lineno
        elif name in _SETTERS:
            for text in _texts(*call.args[:2]):
                for word in re.findall(r"\w+", text) if name == "exec" else text.split(".")[-1:]:
                    self._note_assignment(call.args[0], word)
        elif name in _LOAD_A_FILE:
            self.note_lookup(call)
        elif name in _FIND_A_MODULE and (name != "get" or last_name(owner_of(call.func)) == "modules"):
            self.note_lookup(call.args[0])

    def note_lookup(self, key: ast.expr) -> None:
        """Note a module that is found by its name or its file."""
        if any(last_name(part) == "__name__" for part in ast.walk(key)):
            self.effects.opens_own = self.effects.opens_own or key.lineno
        elif last_name(key) == "__module__":
            self.effects.opens_any = self.effects.opens_any or key.lineno
        for text in _texts(key):
            module = re.split(r"[./\\]", re.sub(r"\.(py|__dict__)$", "", text))[-1]
            self.effects.passed_on.setdefault(module, key.lineno)

    def _note_assignment(self, owner: ast.expr, name: str) -> None:
        if isinstance(owner, ast.Name) and owner.id in ("self", "cls"):
            return
        self.effects.assigned.setdefault(name, owner.lineno)
        path = self._path(owner) or next(_texts(owner), "").split(".")
        if "triton" in path or "tl" in path:
            self.effects.patched.setdefault(name, owner.lineno)

    def _path(self, node: ast.expr) -> list[str]:
        """Return the dotted name that an expression stands for, if it starts with an import."""
        names = []
        while isinstance(node, ast.Attribute):
            names.append(node.attr)
            node = node.value
        known = self._imports.get(node.id) if isinstance(node, ast.Name) else None
        return [*known, *reversed(names)] if known else []


def _only_reads(parent: ast.AST, node: ast.expr) -> bool:
    """Say whether `parent` is sure to leave the object that `node` gives as it is."""
    if isinstance(parent, ast.Call):
        return parent.func is node or last_name(parent.func) in _ONLY_READ
    if isinstance(parent, ast.Subscript):
        return isinstance(parent.ctx, ast.Load)
    return isinstance(parent, ast.Compare) or (isinstance(parent, ast.Attribute) and parent.attr in _READING_METHODS)


def _texts(*roots: ast.expr) -> Iterator[str]:
    """Yield the string literals in some expressions."""
    for root in roots:
        for node in ast.walk(root):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value
