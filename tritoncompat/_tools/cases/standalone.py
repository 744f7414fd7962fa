"""Write a jitted function, with all that it reads, and a launch's arguments as Python that needs only Triton and torch.

The program that defined them is not imported again, so this also serves a kernel of a main script or of a closure.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import dataclasses
import enum
import inspect
import itertools
import math
import numbers
import sys
import textwrap
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any

import triton
import triton.language as tl

from tritoncompat._triton import arguments
from tritoncompat.errors import UnsupportedError

_HEAD = "import triton\nimport triton.language as tl"
# Triton moves functions between its modules, and keeps their names in these.
_PUBLIC_HOMES = ("triton.language", "triton.language.extra.libdevice", "triton", "tritoncompat.language")
_JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "noinline", "debug")

NameTensor = Callable[[Any, str], str]
"""Takes a tensor and the argument that it came in, and returns an expression for it."""


class Writer:
    """Collects the definitions that some values need, under names that are not `reserved`.

    It raises `UnsupportedError` for a value that cannot be written.
    """

    def __init__(self, reserved: Collection[str], name_tensor: NameTensor | None = None) -> None:
        self.names: dict[str, object] = {name: object() for name in (*reserved, *vars(builtins))}
        self.names.update(triton=triton, tl=tl)
        self._name_tensor = name_tensor
        self._imports: list[str] = []
        self._definitions: list[str] = []

    @property
    def text(self) -> str:
        return "\n\n\n".join(["\n".join([_HEAD, *self._imports]), *self._definitions]) + "\n"

    def kernel(self, function: Any) -> str:
        """Define a jitted function in full, also if it could be imported, and return its name."""
        name = self._free_name(function, function.__name__, ())
        self.names[name] = function
        self._define_function(function, name)
        return name

    def expression(self, value: Any, hint: str) -> str:
        """Return Python for a value. `hint` is the name of the argument or variable that holds it."""
        if _is_function(value) or isinstance(value, type | ModuleType):
            return self._bind(value, value.__name__.rpartition(".")[2])
        if isinstance(value, enum.Enum):
            return f"{self.expression(type(value), hint)}[{value.name!r}]"
        if value is None or isinstance(value, bool | str):
            return repr(value)
        if isinstance(value, numbers.Integral):
            return repr(int(value))
        if isinstance(value, numbers.Real):
            return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
        if isinstance(value, tuple | list):
            items = ", ".join(self.expression(item, f"{hint}[{index}]") for index, item in enumerate(value))
            if hasattr(value, "_fields"):
                return f"{self.expression(type(value), hint)}({items})"
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        if arguments.is_constexpr(value):
            return f"tl.constexpr({self.expression(value.value, hint)})"
        if arguments.is_dtype(value):
            return next(f"tl.{name}" for name, each in vars(tl).items() if arguments.is_dtype(each) and each == value)
        if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
            return self._bind(sys.modules["torch"], "torch") + str(value).removeprefix("torch")
        if arguments.is_reinterpreted(value):
            return f"triton.reinterpret({self.expression(value.base, hint)}, {self.expression(value.dtype, hint)})"
        if hasattr(value, "data_ptr") and self._name_tensor is not None:
            return self._name_tensor(value, hint)
        if dataclasses.is_dataclass(value) and _is_library(type(value).__module__):  # a descriptor, or Gluon's layout
            # A field that has its default is left out, since another release may not have it.
            fields = [(each, getattr(value, each.name)) for each in dataclasses.fields(value) if each.init]
            given = [(each.name, held) for each, held in fields if not _is_default(held, each.default)]
            items = ", ".join(f"{name}={self.expression(held, hint)}" for name, held in given)
            return f"{self.expression(type(value), hint)}({items})"
        raise UnsupportedError(f"{hint} is a {type(value).__name__}, which cannot be written as source")

    def _free_name(self, value: object, hint: str, taken: Collection[str]) -> str:
        stem = hint if hint.isidentifier() else "value"
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        return next(name for name in names if name not in taken and self.names.get(name, value) is value)

    def _bind(self, value: Any, hint: str, taken: Collection[str] = (), annotation: str = "") -> str:
        """Return a global name that holds the value, and is none of the local names that are `taken`."""
        name = self._free_name(value, hint, taken)
        if name in self.names:
            return name
        self.names[name] = value
        if (statement := _import_of(value, name)) is not None:
            self._imports.append(statement)
        elif _is_function(value):
            self._define_function(value, name)
        elif isinstance(value, type | ModuleType):
            self._definitions.append(f"{name} = {self._class(value)}")
        else:
            self._definitions.append(f"{name}{annotation} = {self.expression(value, hint)}")
        return name

    def _class(self, kind: Any) -> str:
        if isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields"):
            make = self._bind(sys.modules["collections"], "collections")
            return f"{make}.namedtuple({kind.__name__!r}, {kind._fields!r})"
        if isinstance(kind, enum.EnumMeta):
            members = [(name, each.value) for name, each in dict[str, Any](kind.__members__).items()]
            base = self.expression(enum.IntEnum if issubclass(kind, int) else enum.Enum, "")
            return f"{base}({kind.__name__!r}, {self.expression(members, kind.__name__)})"
        raise UnsupportedError(f"it uses the class or module {kind.__name__}, which cannot be written as source")

    def _define_function(self, value: Any, name: str) -> None:
        function = value.fn if _is_jitted(value) else inspect.unwrap(value)
        try:
            node = ast.parse(value.src if _is_jitted(value) else textwrap.dedent(inspect.getsource(function))).body[0]
        except (OSError, TypeError, SyntaxError) as error:
            raise UnsupportedError(f"the source of {name} cannot be read ({error})") from error
        if not isinstance(node, ast.FunctionDef):
            raise UnsupportedError(f"{name} is a lambda, which cannot be written as source")
        node.name, node.decorator_list, node.returns = name, [], None
        for parameter in (each for each in ast.walk(node.args) if isinstance(each, ast.arg)):
            # One that was never evaluated stays text. 3.0 evaluates `tl.constexpr` itself, before a default.
            if isinstance(text := function.__annotations__.get(parameter.arg), str) and text != "tl.constexpr":
                parameter.annotation = ast.Constant(text)
        body = ast.unparse(_Globals(function, node, self._bind).visit(node))
        self._definitions.append(self._decorator(value) + body)

    def _decorator(self, value: Any) -> str:
        if not _is_jitted(value):
            return "@tl.core.builtin\n" if getattr(value, "__triton_builtin__", False) else ""
        if not isinstance(value, triton.JITFunction):
            return "@triton.constexpr_function\n"
        gluon = sys.modules.get("triton.experimental.gluon")
        home = self._bind(gluon, "gluon") if gluon and type(value).__module__.startswith(gluon.__name__) else "triton"
        options = [f"{name}={self.expression(held, name)}" for name in _JIT_OPTIONS if (held := vars(value).get(name))]
        return f"@{home}.jit({', '.join(options)})\n" if options else f"@{home}.jit\n"


class _Globals(ast.NodeTransformer):
    """Replaces each name that a function reads from outside, such as `utils.helper`, by the name that `bind` gives."""

    def __init__(self, function: Any, node: ast.AST, bind: Callable[[Any, str, Collection[str], str], str]) -> None:
        self._scope, self._bind = dict(function.__globals__), bind
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # an empty cell
                self._scope[name] = cell.cell_contents
        self._locals = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
        self._locals |= {
            each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
        }

    def visit_Attribute(self, node: ast.Attribute | ast.Name) -> ast.AST:
        first, *rest = ast.unparse(node).split(".")
        if not all(map(str.isidentifier, (first, *rest))):
            return self.generic_visit(node)
        if first in self._locals or first not in self._scope:
            return node
        value, name, is_member = self._scope[first], first, False
        while rest and _is_namespace(value) and hasattr(value, rest[0]):
            name, is_member = rest.pop(0), True
            value = getattr(value, name)
        if is_member and (value is None or isinstance(value, numbers.Number | str | enum.Enum)):
            value = tl.constexpr(value)  # a kernel may read a plain value as a member, and not as a global
        # Early releases take a global that is annotated so.
        is_annotated = not is_member and "constexpr" in str(self._scope.get("__annotations__", {}).get(first))
        bound = self._bind(value, name, self._locals, ": tl.constexpr" * is_annotated)
        return ast.parse(".".join([bound, *rest]), mode="eval").body

    visit_Name = visit_Attribute


def without_loop_options(source: str) -> str:
    """Return a module in which no `tl.range` asks for stages, unrolling, flattening or warp specialization."""
    module = ast.parse(source)
    for loop in (each.iter for each in ast.walk(module) if isinstance(each, ast.For)):
        if isinstance(loop, ast.Call):
            loop.keywords = [each for each in loop.keywords if each.arg in ("arg1", "arg2", "step")]
    return ast.unparse(module)


def _is_jitted(value: object) -> bool:
    return inspect.isfunction(getattr(value, "fn", None)) and hasattr(value, "src")


def _is_function(value: object) -> bool:
    return inspect.isroutine(value) or _is_jitted(value)


def _is_default(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default


def _is_library(module: str) -> bool:
    """Say whether a module is there wherever the kernel could run."""
    return module.partition(".")[0] in ("triton", "torch", "tritoncompat", *sys.stdlib_module_names)


def _is_namespace(value: object) -> bool:
    """Say whether a value is the user's own, and only holds what the kernel reads."""
    if isinstance(value, ModuleType):
        return not _is_library(value.__name__)
    if isinstance(value, enum.Enum | tuple) or _is_function(value):
        return False
    home = (value if isinstance(value, type) else type(value)).__module__
    return home == "types" or not _is_library(home)


def _import_of(value: Any, name: str) -> str | None:
    if isinstance(value, ModuleType):
        statement = f"import {value.__name__}" + f" as {name}" * (name != value.__name__)
        return statement if _is_library(value.__name__) else None
    if not _is_function(value) and not isinstance(value, type):
        return None
    own: str = value.__name__
    for home in (*_PUBLIC_HOMES, str(value.__module__)):
        members = getattr(sys.modules.get(home), "__dict__", {})
        # A module with no spec was made at run time, as Inductor makes one under torch's name for each kernel.
        if _is_library(home) and members.get("__spec__") is not None and members.get(own) is value:
            return f"from {home} import {own}" + f" as {name}" * (name != own)
    return None
