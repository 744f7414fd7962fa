"""Write a jitted function, with all that it reads, and a launch's arguments as Python that needs only Triton and torch.

The program that defined them is not imported again, so this also serves a kernel of a main script or of a closure.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import dataclasses
import enum
import functools
import inspect
import math
import numbers
import os
import sys
import textwrap
from collections.abc import Callable, Collection
from types import FunctionType, ModuleType
from typing import TypeGuard, cast

import triton
import triton.language as tl

from tritoncompat._base import files
from tritoncompat._triton import arguments, cache
from tritoncompat._triton.protocols import JitFunction
from tritoncompat.errors import UnsupportedError

_HEAD = "import triton\nimport triton.language as tl"
# Triton moves functions between its modules, and keeps their names in these.
_PUBLIC_HOMES = ("triton.language", "triton.language.extra.libdevice", "triton", "tritoncompat.language")
_JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "noinline", "debug")

NameTensor = Callable[[object, str], str]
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

    def kernel(self, function: JitFunction) -> str:
        """Define a jitted function in full, also if it could be imported, and return its name."""
        name = self._free_name(function, function.__name__, ())
        self.names[name] = function
        self._define_function(function, name)
        return name

    def expression(self, value: object, hint: str) -> str:
        """Return Python for a value. `hint` is the name of the argument or variable that holds it."""
        if _is_function(value) or isinstance(value, type | ModuleType):
            return self._bind(value, _name_of(value).rpartition(".")[2])
        if isinstance(value, enum.Enum):
            return f"{self.expression(type(value), hint)}[{value.name!r}]"
        if value is None or isinstance(value, bool | str):
            return repr(value)
        if isinstance(value, numbers.Integral):
            return repr(int(value))
        if isinstance(value, numbers.Real):
            return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
        if isinstance(value, tuple | list):
            return self._container(value, hint)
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
            return self._dataclass(value, dataclasses.fields(value), hint)
        raise UnsupportedError(f"{hint} is a {type(value).__name__}, which cannot be written as source")

    def _container(self, value: tuple[object, ...] | list[object], hint: str) -> str:
        items = ", ".join(self.expression(item, f"{hint}[{index}]") for index, item in enumerate(value))
        if arguments.is_named_tuple(value):
            return f"{self.expression(type(value), hint)}({items})"
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"

    def _dataclass(self, value: object, fields: Collection[dataclasses.Field[object]], hint: str) -> str:
        items = []
        for field in fields:
            held = getattr(value, field.name)
            # A field that has its default is left out, since another release may not have it.
            if field.init and not _is_default(held, field.default):
                items.append(f"{field.name}={self.expression(held, hint)}")
        return f"{self.expression(type(value), hint)}({', '.join(items)})"

    def _free_name(self, value: object, hint: str, taken: Collection[str]) -> str:
        """Return a name like `hint` that is not `taken`, and that holds either this value or none yet."""
        stem = hint if hint.isidentifier() else "value"
        name = stem
        number = 1
        while name in taken or self.names.get(name, value) is not value:
            number += 1
            name = f"{stem}_{number}"
        return name

    def _bind(self, value: object, hint: str, taken: Collection[str] = (), annotation: str = "") -> str:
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

    def _class(self, kind: type | ModuleType) -> str:
        """Return an expression that makes a named tuple's class or an enum again."""
        if isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields"):
            make = self._bind(sys.modules["collections"], "collections")
            return f"{make}.namedtuple({kind.__name__!r}, {kind._fields!r})"
        if isinstance(kind, enum.EnumMeta):
            members = [(name, each.value) for name, each in dict[str, enum.Enum](kind.__members__).items()]
            base = self.expression(enum.IntEnum if issubclass(kind, int) else enum.Enum, "")
            return f"{base}({kind.__name__!r}, {self.expression(members, kind.__name__)})"
        raise UnsupportedError(f"it uses the class or module {kind.__name__}, which cannot be written as source")

    def _define_function(self, value: object, name: str) -> None:
        function = value.fn if _is_jitted(value) else inspect.unwrap(cast(FunctionType, value))
        try:
            source = value.src if _is_jitted(value) else textwrap.dedent(inspect.getsource(function))
            node = ast.parse(source).body[0]
        except (OSError, TypeError, SyntaxError) as error:
            raise UnsupportedError(f"the source of {name} cannot be read ({error})") from error
        if not isinstance(node, ast.FunctionDef):
            raise UnsupportedError(f"{name} is a lambda, which cannot be written as source")
        node.name = name
        node.decorator_list = []
        node.returns = None
        for parameter in (each for each in ast.walk(node.args) if isinstance(each, ast.arg)):
            # An annotation that was never evaluated stays text. 3.0 evaluates `tl.constexpr` itself, before a default.
            annotation = function.__annotations__.get(parameter.arg)
            if isinstance(annotation, str) and annotation != "tl.constexpr":
                parameter.annotation = ast.Constant(annotation)
        body = ast.unparse(_GlobalRenamer(cast(FunctionType, function), node, self._bind).visit(node))
        self._definitions.append(self._decorator(value) + body)

    def _decorator(self, value: object) -> str:
        if not _is_jitted(value):
            return "@tl.core.builtin\n" if getattr(value, "__triton_builtin__", False) else ""
        if not isinstance(value, triton.JITFunction):
            return "@triton.constexpr_function\n"
        gluon = sys.modules.get("triton.experimental.gluon")
        home = self._bind(gluon, "gluon") if gluon and type(value).__module__.startswith(gluon.__name__) else "triton"
        options = [f"{name}={self.expression(held, name)}" for name in _JIT_OPTIONS if (held := vars(value).get(name))]
        return f"@{home}.jit({', '.join(options)})\n" if options else f"@{home}.jit\n"


class _GlobalRenamer(ast.NodeTransformer):
    """Replaces each name that a function reads from outside, such as `utils.helper`, by the name that `bind` gives."""

    def __init__(
        self, function: FunctionType, node: ast.AST, bind: Callable[[object, str, Collection[str], str], str]
    ) -> None:
        self._bind = bind
        self._scope = dict(function.__globals__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # an empty cell
                self._scope[name] = cell.cell_contents
        self._locals = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
        self._locals |= {
            each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
        }

    def visit_Attribute(self, node: ast.Attribute | ast.Name) -> ast.AST:
        first, *rest = ast.unparse(node).split(".")
        if not all(map(str.isidentifier, (first, *rest))):  # an attribute of a call or of another expression
            return self.generic_visit(node)
        if first in self._locals or first not in self._scope:
            return node

        # The user's own modules and classes will not be there, so go through them to the value that is read.
        name = first
        value = self._scope[first]
        is_member = False
        while rest and _is_namespace(value) and hasattr(value, rest[0]):
            name = rest.pop(0)
            value = getattr(value, name)
            is_member = True

        annotation = ""
        if is_member and (value is None or isinstance(value, numbers.Number | str | enum.Enum)):
            value = tl.constexpr(value)  # a kernel may read a plain value as a member, and not as a global
        elif not is_member and "constexpr" in str(self._scope.get("__annotations__", {}).get(first)):
            annotation = ": tl.constexpr"  # early releases take a global that is annotated so
        bound = self._bind(value, name, self._locals, annotation)
        return ast.parse(".".join([bound, *rest]), mode="eval").body

    visit_Name = visit_Attribute


@functools.cache
def load_module(source: str, folder: str) -> dict[str, object]:
    """Run a module's source, and return its globals. It gets a file in `folder`, where Triton reads its kernels."""
    path = os.path.join(folder, f"kernel_{cache.key(source)[:16]}.py")
    files.replace(path, source, is_durable=False)
    names: dict[str, object] = {"__name__": "standalone_kernel", "__file__": path}
    exec(compile(source, path, "exec", dont_inherit=True), names)
    return names


def load_kernel(source: str, symbol: str, folder: str) -> JitFunction:
    return cast(JitFunction, load_module(source, folder)[symbol])


def without_loop_options(source: str) -> str:
    """Return a module in which no `tl.range` asks for stages, unrolling, flattening or warp specialization."""
    module = ast.parse(source)
    for loop in (each.iter for each in ast.walk(module) if isinstance(each, ast.For)):
        if isinstance(loop, ast.Call):
            loop.keywords = [each for each in loop.keywords if each.arg in ("arg1", "arg2", "step")]
    return ast.unparse(module)


def _name_of(value: object) -> str:
    """Return the name of a function, a class or a module."""
    return str(getattr(value, "__name__", ""))


def _is_jitted(value: object) -> TypeGuard[JitFunction]:
    """Say whether a value is a jitted function or a constexpr function, which share no class in every release."""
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


def _import_of(value: object, name: str) -> str | None:
    """Return the statement that imports a value under this name, or None if it is no part of a library."""
    own_name = _name_of(value)
    alias = "" if name == own_name else f" as {name}"
    if isinstance(value, ModuleType):
        return f"import {own_name}{alias}" if _is_library(own_name) else None
    if not _is_function(value) and not isinstance(value, type):
        return None
    for home in (*_PUBLIC_HOMES, str(value.__module__)):
        members = getattr(sys.modules.get(home), "__dict__", {})
        # A module with no spec was made at run time, as Inductor makes one under torch's name for each kernel.
        if _is_library(home) and members.get("__spec__") is not None and members.get(own_name) is value:
            return f"from {home} import {own_name}{alias}"
    return None
