"""Find the underscore names that the package uses, that are not its own or Python's, and that no inventory lists.

`python -m tests.support.private_names` prints them.
"""

import ast
import re
import sys
from pathlib import Path

from tritoncompat._base.inventory import features

PACKAGE = Path(features.__file__).parents[2]

_PRIVATE = re.compile(r"(_[A-Za-z0-9]+)+")  # so no dunder, no mangled name and no fragment such as "_tem_"
_DOTTED = re.compile(r"[\w.:]+")
_BY_NAME = {"getattr", "hasattr", "setattr", "delattr", "get", "pop", "wrap", "wrap_method", "wrap_property", "replace"}

_PYTHONS = {
    *("_asdict", "_fields", "_field_defaults", "_make", "_replace"),  # named tuples
    "_member_map_",  # enum
    "_data",  # os.environ
    "_initializing",  # importlib
    *("_handle", "_name"),  # ctypes
    "_execute_child",  # subprocess
    "_bootstrap_inner",  # threading
    *("_bootstrap", "_popen", "_send_signal"),  # multiprocessing
}


def listed():
    """Return each identifier in a spelling of either inventory."""
    names = [name for library in ("triton", "torch") for each in features.features_of(library) for name in each.names]
    return {word for name in names for spelling in name.spellings for word in re.findall(r"\w+", spelling)}


def unlisted():
    """Return the places of each name that is in no inventory, by name."""
    files = [path for path in sorted(PACKAGE.rglob("*.py")) if path.parent.name != "inventory"]
    nodes_by_file = {path: _nodes(path) for path in files}
    ours = {name for nodes in nodes_by_file.values() for name in _defined(nodes)}
    known = listed() | _PYTHONS
    found = {}
    for path, nodes in nodes_by_file.items():
        for line, name in _used(nodes, ours):
            if _PRIVATE.fullmatch(name) and name not in known and "tritoncompat" not in name:
                found.setdefault(name, []).append(f"{path.relative_to(PACKAGE)}:{line}")
    return found


def _nodes(path):
    """Return the nodes of a file, without the many that only say how a name is used."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    return [node for node in ast.walk(tree) if not isinstance(node, ast.expr_context)]


def _defined(nodes):
    """Yield the names of a file's functions, classes, variables, instance attributes and dict keys."""
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and _root(node.value) == "self":
            yield node.attr
        elif isinstance(node, ast.Dict):
            yield from (key.value for key in node.keys if isinstance(key, ast.Constant))


def _used(nodes, ours):
    """Yield the line and the name of each import, attribute, keyword and string that may reach into a library."""
    modules = _imported(nodes)
    defined_here = set(_defined(nodes))
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                yield from _parts(node, f"{getattr(node, 'module', None) or ''}.{alias.name}".strip("."))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and _DOTTED.fullmatch(node.value):
            yield from _parts(node, node.value)
        elif isinstance(node, ast.Attribute):
            module = modules.get(_root(node.value))
            is_ours = node.attr in (ours if _root(node.value) == "self" else defined_here)
            is_other_library = module == "tritoncompat" or module in sys.stdlib_module_names
            if module in ("triton", "torch") or not (is_ours or is_other_library):
                yield node.lineno, node.attr
        elif isinstance(node, ast.keyword) and node.arg and node.arg not in defined_here:
            yield node.lineno, node.arg
        for text in _names_in_strings(node):
            if text not in defined_here:
                yield node.lineno, text


def _names_in_strings(node):
    """Return the strings by which a node looks a name up, as in `getattr(x, "_y")`, `x["_y"]` and `"_y" in x`."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", getattr(node.func, "attr", "")) in _BY_NAME:
        operands = node.args
    elif isinstance(node, ast.Subscript):
        operands = [node.slice]
    elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
        operands = [node.left]
    else:
        operands = []
    return [each.value for each in operands if isinstance(each, ast.Constant) and isinstance(each.value, str)]


def _parts(node, dotted):
    first, *rest = re.split("[.:]", dotted)
    return [(node.lineno, part) for part in rest] if first in ("triton", "torch") else []


def _imported(nodes):
    """Return the top-level package that each imported name comes from."""
    modules = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                source = getattr(node, "module", None) or alias.name
                modules[alias.asname or alias.name.partition(".")[0]] = source.partition(".")[0]
    return modules


def _root(node):
    while isinstance(node, ast.Attribute):
        node = node.value
    return getattr(node, "id", None)


if __name__ == "__main__":
    for name, places in sorted(unlisted().items()):
        print(name, *dict.fromkeys(places))
