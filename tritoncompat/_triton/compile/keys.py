"""Describe what a kernel reads from outside itself, for the keys of cached figures and of saved winners.

Triton's own key will not do. No release hashes `module.FLAG`, older ones hash no global's value, and 3.0 and 3.1 skip
helpers from any module whose name starts with "triton". It also differs between releases, as a winner's key must not.
"""

from __future__ import annotations

import ast
import builtins
import dis
import enum
import functools
import hashlib
import inspect
import sys
import textwrap
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeGuard

import triton.language as tl

from tritoncompat._base import files
from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat._triton.kernels import function_of, python_function
from tritoncompat._triton.protocols import JitFunction, Kernel

_LITERALS = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
_CLASS_PLUMBING = ("__dict__", "__weakref__", "__module__", "__doc__")

MISSING = object()
"""The value of a name that a kernel reads and that is not defined."""


class Description:
    """A description, in `text`, of a value and of all that its code reads.

    If `complete` is false there is an object among that which has no description. `asks_driver` says that the code asks
    the driver for the GPU, as `tl.target_info` does.
    """

    def __init__(self, value: object) -> None:
        self.complete = True
        self.asks_driver = False
        self.has_inline_assembly = False
        self._seen: dict[int, tuple[int, object]] = {}  # the value is kept so that its id is not reused
        self._seen_methods: set[type] = set()
        self.text = self._describe(value)

    def _describe(self, value: object) -> str:
        if isinstance(value, enum.Enum):
            return f"{value!r} of {self._describe(type(value))}"
        if type(value) in _LITERALS or isinstance(value, tl.dtype):
            return repr(value)
        if isinstance(value, tl.constexpr):
            return f"constexpr({self._describe(value.value)})"
        if isinstance(value, _LITERALS):  # a subclass, which may have properties of its own
            return f"{value!r} of {self._describe(type(value))}"
        if isinstance(value, tuple | list):
            return f"{self._describe_methods(type(value))}({','.join(map(self._describe, value))})"
        if isinstance(value, dict):
            return "{" + ",".join(f"{self._describe(key)}:{self._describe(item)}" for key, item in value.items()) + "}"
        if isinstance(value, set | frozenset):
            return "{" + ",".join(sorted(map(self._describe, value))) + "}"
        if id(value) in self._seen:
            return f"#{self._seen[id(value)][0]}"
        self._seen[id(value)] = len(self._seen), value
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> str:
        """Describe code, a class or an instance. That of Triton, Python and this library goes by its name alone."""
        module = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None) or ""
        jitted = is_jitted(value)
        named = jitted or inspect.isroutine(value) or isinstance(value, type | types.ModuleType)
        if named and is_fixed(module) and (not jitted or module.startswith("triton")):
            self.has_inline_assembly |= getattr(value, "__name__", "") == "inline_asm_elementwise"
            self.asks_driver |= module == "triton.language.target_info"
            wrapped = inspect.unwrap(value) if inspect.isfunction(value) else value
            name = f"{module}.{getattr(value, '__qualname__', getattr(value, '__name__', ''))}"
            return name if wrapped is value else f"{name}({self._describe(wrapped)})"
        if jitted:
            # From 3.5 a hash that has failed leaves this behind, and so lets pass what a new process would refuse.
            self.complete &= not str(getattr(value, "hash", None)).startswith("recursion:")
            read = self._describe_reads(value.fn, compiled(value.src))
            return f"jit({value.src},{getattr(value, 'noinline', None)},{getattr(value, 'debug', None)},{read})"
        if inspect.isfunction(value):
            return f"def({_describe_code(value.__code__)},{self._describe_reads(value, value.__code__)})"
        if isinstance(value, staticmethod | classmethod):
            return self._describe(value.__func__)
        if isinstance(value, property | types.DynamicClassAttribute):
            return self._describe(value.fget)
        if isinstance(value, functools.cached_property):
            return self._describe(value.func)
        if isinstance(value, enum.EnumMeta):
            members = {name: _own_attributes(member) for name, member in vars(value)["_member_map_"].items()}
            return f"enum{self._describe_methods(value)}{self._describe(members)}"
        if isinstance(value, type):
            members = {name: member for name, member in vars(value).items() if name not in _CLASS_PLUMBING}
            return f"class {value.__qualname__}{self._describe((value.__bases__, members))}"
        if is_fixed(type(value).__module__) and getattr(value, "__dict__", None) and not named:  # a Gluon layout, say
            return f"{type(value).__qualname__}{self._describe(vars(value))}"
        self.complete = False
        return "?"

    def _describe_methods(self, kind: type) -> str:
        """Describe what the user wrote in an enum or a named tuple, whose other members are Python's machinery."""
        if is_fixed(kind.__module__):
            return ""
        if kind in self._seen_methods:
            return kind.__qualname__
        self._seen_methods.add(kind)
        written = [
            (name, member)
            for base in kind.__mro__
            if not is_fixed(base.__module__)
            for name, member in vars(base).items()
            if _is_written_by_hand(name, member)
        ]
        return f"{kind.__qualname__}{getattr(kind, '_fields', '')}{self._describe(written)}"

    def _describe_reads(self, function: Callable[..., object], code: types.CodeType) -> str:
        """Describe a function's defaults, and the present value of each global that it reads."""
        parts = [self._describe((function.__defaults__, function.__kwdefaults__))]
        if _reaches_out(code):
            self.complete = False
        parts += [
            "missing" if value is MISSING else self._describe(value) for _, value in outside_values(function, code)
        ]
        return ",".join(parts)


class Contents(Description):
    """A description of all that compiling one request reads. Unless it is `complete`, its result must not be cached."""

    def __init__(self, request: CompileRequest) -> None:
        source = request.source
        libraries = [(name, files.file_digest(path)) for name, path in request.options.get("extern_libs") or ()]
        arguments = None if source is None else (source.signature, source.constants, request.attributes)
        options = {**request.options, "extern_libs": libraries}
        # `install` sets this while polyfills are on, so that a stock run is not given a polyfilled kernel's figures.
        polyfills = getattr(source, "polyfills_digest", "")
        super().__init__((request.function, arguments, options, polyfills))
        self.complete &= source is not None
        self.asks_driver |= type(source).__name__ != "ASTSource"  # Gluon's does on 3.4, and so does a `warm_up`


def source_digest(kernel: Kernel) -> str:
    """Return a digest of a kernel's source that is the same on every machine, Python and Triton release.

    It has what the user wrote: the kernel, its helpers, and the values of the globals that they read. Saved winners
    hold it, so neither it nor the functions behind it may change what they give.
    """
    function: Any = kernel
    while not inspect.isfunction(function.fn):
        function = function.fn
    parts: set[str] = set()
    _collect(function, parts)
    return hashlib.sha256("\n".join(sorted(parts)).encode()).hexdigest()[:16]


def hash_in_order(function: JitFunction) -> None:
    """Have Triton hash a kernel's helpers, and then the kernel.

    From 3.5 to 3.7, a function's key has its helpers' constexpr globals only if they were hashed before it. This order
    gives the same key in every process, whichever kernel came first. From 3.5 only the first try meets a fault.
    """
    begun: set[int] = set()

    def visit(wrapper: JitFunction) -> None:
        if id(wrapper) not in begun and getattr(wrapper, "hash", "") is None:
            begun.add(id(wrapper))
            for _, value in _source_reads(wrapper):
                if is_jitted(value):
                    visit(value)
            _ = wrapper.cache_key

    visit(function)


def unread_parameters(kernel: Kernel) -> set[str]:
    """Return the parameters that the kernel's body never mentions."""
    function = python_function(kernel)
    body = ast.parse(_text(function_of(kernel), function))
    return set(kernel.arg_names) - {node.id for node in ast.walk(body) if isinstance(node, ast.Name)}


def file_stem(name: str) -> str:
    """Return what Triton calls the files of a kernel with this name."""
    return name[:150]


def outside_values(function: Callable[..., object], code: types.CodeType) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each global that a function's code reads, or attribute of one: the parts of its name, and its value."""
    cells = _cells(function)
    for first, *rest in reads(code):
        if first in cells:
            value = cells[first].cell_contents
        else:
            value = function.__globals__.get(first, getattr(builtins, first, MISSING))
        names = [first]
        for name in rest:
            if not isinstance(value, types.ModuleType) and not _is_holder(value):
                break
            value = getattr(value, name, MISSING)
            names.append(name)
        yield tuple(names), value


def is_jitted(value: object) -> TypeGuard[JitFunction]:
    """Say whether a value is a jitted function of any kind: Triton's, Gluon's or a `constexpr_function`."""
    return isinstance(getattr(value, "src", None), str) and inspect.isfunction(getattr(value, "fn", None))


def is_fixed(module: str) -> bool:
    """Say whether the cache key covers this module already: by Triton's or our files, or by Python's version."""
    top = module.partition(".")[0]
    return top in ("triton", "tritoncompat") or top in sys.stdlib_module_names


@functools.lru_cache(1024)
def compiled(source: str) -> types.CodeType:
    return compile(source, "<kernel>", "exec", dont_inherit=True)


@functools.lru_cache(1024)
def reads(code: types.CodeType) -> tuple[tuple[str, ...], ...]:
    """Return the parts of each dotted name in `code` that starts outside it."""
    chains: list[list[str]] = []
    following = False
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"):
            chains.append([instruction.argval])
            following = True
        elif following and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chains[-1].append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            following = False
    inner = [chain for item in code.co_consts if isinstance(item, types.CodeType) for chain in reads(item)]
    return tuple(dict.fromkeys([*map(tuple, chains), *inner]))


def _own_attributes(member: enum.Enum) -> dict[str, object]:
    """Return the value of an enum's member, and the attributes that the user has given it."""
    return {"value": member.value} | {name: item for name, item in vars(member).items() if not name.startswith("_")}


def _is_written_by_hand(name: str, member: object) -> bool:
    """Say whether a member of an enum or a named tuple is the user's, and was not generated by Python."""
    function = getattr(member, "fget", None) or getattr(member, "__func__", member)
    if inspect.isfunction(function):
        return not is_fixed(function.__globals__.get("__name__", "")) and function.__code__.co_filename != "<string>"
    is_field = type(member).__name__ == "_tuplegetter" or isinstance(member, enum.Enum | types.DynamicClassAttribute)
    return not is_field and not name.startswith("_")


def _is_holder(value: object) -> bool:
    """Say whether this is a plain object, such as a settings instance, of which a kernel reads single attributes."""
    return isinstance(value, types.SimpleNamespace) or (
        value is not MISSING and not is_fixed(type(value).__module__) and not isinstance(value, enum.Enum | tuple)
    )


@functools.lru_cache(1024)
def _reaches_out(code: types.CodeType) -> bool:
    """Say whether `code` imports a module of the user's, or fetches a value from where no name in it leads."""
    steps = list(dis.get_instructions(code))
    if any(step.opname == "IMPORT_NAME" and not is_fixed(step.argval) for step in steps):
        return True
    if not {"import_module", "__import__", "modules", "environ", "getenv", "globals", "open"}.isdisjoint(code.co_names):
        return True
    return any(_reaches_out(item) for item in code.co_consts if isinstance(item, types.CodeType))


def _describe_code(code: types.CodeType) -> str:
    constants = [_describe_constant(constant) for constant in code.co_consts]
    return repr((code.co_code, code.co_names, code.co_varnames, constants))


def _describe_constant(constant: object) -> object:
    if isinstance(constant, types.CodeType):
        return _describe_code(constant)
    if isinstance(constant, frozenset):  # its order differs between processes
        return sorted(map(repr, constant))
    return constant


def _cells(function: Callable[..., object]) -> dict[str, types.CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def _collect(wrapper: JitFunction, parts: set[str]) -> None:
    """Add a jitted function's text, and all that it reads."""
    text = _text(wrapper, wrapper.fn)
    if text in parts:
        return
    parts.add(text)
    for name, value in _source_reads(wrapper):
        if _is_library_source(value):
            continue
        if is_jitted(value):
            _collect(value, parts)
        elif _is_data(value):
            parts.add(f"{wrapper.fn.__name__}: {name} = {value}")


def _text(wrapper: object, function: Callable[..., object]) -> str:
    """Return a jitted function's source. Under the interpreter it may have no `src`."""
    return getattr(wrapper, "src", None) or textwrap.dedent(inspect.getsource(function))


def _source_reads(wrapper: JitFunction) -> Iterator[tuple[str, object]]:
    """Yield each dotted name that a jitted function reads from outside, with its value."""
    function = wrapper.fn
    cells = _cells(function)
    for first, *rest in reads(compiled(_text(wrapper, function))):
        if first in function.__code__.co_cellvars:  # a local that a comprehension reads
            continue
        value = cells[first].cell_contents if first in cells else function.__globals__.get(first)
        for name in rest:
            if _is_library_source(value) or isinstance(value, tl.constexpr):
                break
            value = getattr(value, name, None)
        yield ".".join([first, *rest]), value.value if isinstance(value, tl.constexpr) else value


def _is_library_source(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        return is_fixed(value.__name__)
    module = getattr(value, "__module__", None)
    return callable(value) and isinstance(module, str) and module.startswith(("triton.", "tritoncompat.language"))


def _is_data(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_data, value))
    return isinstance(value, bool | int | float | str | enum.Enum | tl.dtype)
