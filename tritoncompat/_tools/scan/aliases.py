"""Which names stand for something in Triton, at one place in a file."""

from __future__ import annotations

import ast
import builtins
from dataclasses import replace

from tritoncompat._tools.scan.conditions import Guard, Level
from tritoncompat._tools.scan.guards import last_name
from tritoncompat._tools.scan.uses import Alias, Import, module_of, parts

_USUAL_NAMES = {"tl": "triton.language:", "triton": "triton:"}


def tritons_path(statement: Import, name: ast.alias) -> str | None:
    """Return what one name of an import statement loads from Triton, as "module:attribute"."""
    path = f"{name.name}:" if isinstance(statement, ast.Import) else f"{statement.module or ''}:{name.name}"
    is_relative = isinstance(statement, ast.ImportFrom) and statement.level > 0
    return path.rstrip("*") if parts(path)[0] == "triton" and not is_relative else None


class Aliases:
    """The aliases of one file. `scope` has those of the current scope, and the walker of the tree swaps it."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self.scope: dict[str, Alias] = {}

    def unbind(self, name: str, guard: Guard) -> None:
        # `except ImportError: tl = None` leaves `tl` meaning Triton wherever Triton is.
        if guard.level is not Level.HOST:
            self.scope.pop(name, None)
        elif name in self.scope:
            self.scope[name] = replace(self.scope[name], guarded=True)

    def resolve(self, node: ast.AST) -> tuple[str, Alias] | None:
        """Return the name in Triton that an expression stands for, and the alias that it starts with."""
        names = []
        while type(node) is ast.Attribute:
            names.append(node.attr)
            node = node.value
        if type(node) is not ast.Name or (alias := self.scope.get(node.id)) is None:
            return None
        return ".".join([alias.path, *reversed(names)]).replace(":.", ":"), alias

    def own_name(self, node: ast.expr) -> str:
        """Return Triton's name for what the file may have renamed."""
        found = self.resolve(node)
        return parts(found[0])[-1] if found else last_name(node)

    def note_import(self, statement: Import, name: ast.alias, guard: Guard) -> bool:
        """Bind one name of an import statement. Return whether it can have to do with Triton."""
        module = module_of(statement)
        bound = name.asname or name.name.partition(".")[0]
        path = tritons_path(statement, name)
        if bound == "*":
            self._import_all(statement, module if path else None)
        elif path and isinstance(statement, ast.Import):
            # `import a.b as c` reads b as an attribute of a, which may have put an object in the module's place.
            self._bind(bound, "triton:" + (name.name.partition(".")[2] if name.asname else ""), statement, guard)
        elif path:
            self._bind(bound, path, statement, guard)
        elif module and name.name in _USUAL_NAMES and ("triton" in module or _has_tl(statement)):
            # A project's own shim. Some, such as vLLM's, supply a placeholder where Triton is missing.
            self.scope[bound] = Alias(_USUAL_NAMES[name.name], False, () if "triton" in module else (statement,))
        else:
            self.unbind(bound, guard)
            return False
        return True

    def _bind(self, name: str, path: str, node: Import, guard: Guard) -> None:
        earlier = self.scope.get(name)
        # Either of two branches may be the one that runs.
        others = earlier.imports if earlier is not None and node.col_offset and guard.conditions else ()
        self.scope[name] = Alias(path, guard.level is Level.HOST, (*others, node))

    def _import_all(self, node: Import, module: str | None) -> None:
        """Bind the names of a star import. `module` is None if it is not Triton's, which may still export `tl`."""
        if module is None:
            for name, path in _USUAL_NAMES.items():
                self.scope.setdefault(name, Alias(path, False, (node,)))
            return
        stars = [each for each in ast.walk(self._tree) if isinstance(each, ast.ImportFrom) and _is_star(each)]
        later = [str(each.module) for each in stars if each.lineno > node.lineno]
        # Beside other stars, a name is the language's if that has it and no other package can have replaced it.
        if len(stars) == 1 or (module == "triton.language" and all(parts(each)[0] == "triton" for each in later)):
            for name in _unbound_names(self._tree):
                self.scope.setdefault(name, Alias(f"{module}:{name}", False, (node,), is_unchecked=len(stars) == 1))


def _has_tl(statement: Import) -> bool:
    return any(name.name == "tl" for name in statement.names)


def _is_star(statement: Import) -> bool:
    return statement.names[0].name == "*"


def _unbound_names(tree: ast.Module) -> set[str]:
    """Return the public names that a file reads and never binds, which only a star import can supply."""
    read: set[str] = set()
    bound = set(dir(builtins))
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, ast.alias):
            bound.update(filter(None, (node.name.partition(".")[0], node.asname)))
        elif isinstance(name := getattr(node, "name", None), str):  # a function, a class, an `except` or a `case`
            bound.add(name)
    return {name for name in read - bound if not name.startswith("_")}
