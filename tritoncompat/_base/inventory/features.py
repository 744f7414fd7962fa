"""Describe what a feature needs of a library's private names, and find out which of them are there."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, ModuleType
from typing import Any, Literal

from tritoncompat.errors import UnsupportedError

Status = Literal["found", "missing", "not needed"]


class Name:
    """One private name, with each spelling that it has had in some release. Any one of them will do.

    | Spelling | Means |
    | --- | --- |
    | `package.module` | The module can be imported. |
    | `package.module:Class.member` | The attribute exists, or the class's methods set it on their instance. |
    | `package.module:function(name)` | The function has a parameter or a variable of that name, or mentions it. |

    The name is needed only in releases that have the spelling `only_with`, and that lack `only_without`. One that is
    `optional` is used where it is found, and the code has another way where it is not.
    """

    def __init__(self, *spellings: str, only_with: str = "", only_without: str = "", optional: bool = False) -> None:
        self.spellings = spellings
        self.only_with = only_with
        self.only_without = only_without
        self.optional = optional

    def __str__(self) -> str:
        return " or ".join(spelling.replace(":", ".") for spelling in self.spellings)

    def status(self) -> Status:
        if any(exists(spelling) for spelling in self.spellings):
            return "found"
        is_too_old = bool(self.only_with) and not exists(self.only_with)
        is_too_new = bool(self.only_without) and exists(self.only_without)
        return "not needed" if self.optional or is_too_old or is_too_new else "missing"

    def locate(self) -> tuple[Any, str]:
        """Return the owner and the attribute of the first spelling that exists, as `patching` takes them."""
        for spelling in self.spellings:
            if exists(spelling):
                return locate(spelling)
        raise UnsupportedError(f"The installed library has no {self}. Run `tritoncompat doctor`.")

    def get(self) -> Any:
        """Return the value of the first spelling that exists."""
        return getattr(*self.locate())


@dataclass(frozen=True)
class Feature:
    """Something that this package does, with the names that it needs.

    `title` completes "... is off", and `without` is a sentence that says what happens then.
    """

    title: str
    without: str
    names: tuple[Name, ...]

    def missing(self) -> list[Name]:
        return [name for name in self.names if name.status() == "missing"]

    def problem(self) -> str:
        """Return why the feature is off, such as "this torch has no torch._C._x", or "" if it has all that it needs."""
        missing = self.missing()
        if not missing:
            return ""
        library = "Triton" if missing[0].spellings[0].startswith("triton") else "torch"
        return f"this {library} has no {', '.join(map(str, missing))}"

    def notice(self) -> str:
        """Return whole sentences for a warning that the feature is off, or "" if it is on."""
        problem = self.problem()
        return problem and f"{self.title} is off: {problem}. {self.without}"

    def require(self) -> None:
        """Raise `UnsupportedError`, with the reason, unless the feature has all that it needs."""
        if notice := self.notice():
            raise UnsupportedError(notice)


def features_of(library: Literal["triton", "torch"]) -> list[Feature]:
    """Return every feature in a library's list."""
    module = importlib.import_module(f"{__package__}.{library}_names")
    return [value for value in vars(module).values() if isinstance(value, Feature)]


def locate(spelling: str) -> tuple[Any, str]:
    """Return the owner and the last attribute of `module:Class.member`. Raise if the owner is not there."""
    module, _, path = spelling.partition(":")
    *parents, attribute = path.split(".")
    owner: object = importlib.import_module(module)
    for parent in parents:
        owner = _member(owner, parent)
    return owner, attribute


def exists(spelling: str) -> bool:
    """Say whether the installed library has one spelling of a `Name`."""
    path, _, variable = spelling.removesuffix(")").partition("(")
    try:
        owner, attribute = locate(path)
        if not attribute:
            return True
        if variable:
            return variable in _mentions(_member(owner, attribute))
        if isinstance(owner, type) and _is_set_on_instances(owner, attribute):
            return True
        _member(owner, attribute)
    except Exception:  # a module that fails to import, for whatever reason, is of no use either
        return False
    return True


def _member(owner: object, name: str) -> object:
    """Return an attribute without running a property, which could start a driver."""
    try:
        return inspect.getattr_static(owner, name)
    except AttributeError:
        if not isinstance(owner, ModuleType):
            raise
        return getattr(owner, name)  # torch's modules load some members lazily


def _is_set_on_instances(kind: type, name: str) -> bool:
    """Say whether a class lacks an attribute that it declares or assigns for its instances."""
    if any(name in vars(base) for base in kind.__mro__):
        return False
    import dis

    for base in kind.__mro__:
        if name in getattr(base, "__annotations__", ()):
            return True
        for code in (code for member in vars(base).values() for code in _codes(member) if name in code.co_names):
            if any(each.opname == "STORE_ATTR" and each.argval == name for each in dis.get_instructions(code)):
                return True
    return False


def _mentions(function: object) -> set[object]:
    """Return the names and the constants in a function's code."""
    return {
        name
        for code in _codes(function)
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_names, *code.co_consts)
    }


def _codes(function: object) -> Iterator[CodeType]:
    """Yield the code of a function, of the functions that it wraps, and of those that they define."""
    if isinstance(function, CodeType):
        yield function
        inner = list(function.co_consts)
    elif isinstance(function, property):
        inner = [function.fget, function.fset]
    elif isinstance(function, (staticmethod, classmethod)):
        inner = [function.__func__]
    elif callable(function) and not isinstance(function, type):
        inner = [getattr(function, "__code__", None), getattr(function, "__dict__", {}).get("__wrapped__")]
    else:
        return
    for each in inner:
        yield from _codes(each)
