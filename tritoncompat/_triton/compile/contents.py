"""Describe all that a launch's compilation reads, so that a cached figure is never stale.

Triton's own key will not do. No release hashes `module.FLAG`, older ones hash no global's value, and 3.0 and 3.1 skip
helpers from any module whose name starts with "triton".
"""

from __future__ import annotations

import builtins
import dis
import enum
import functools
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any

import triton.language as tl

from tritoncompat._host import digests
from tritoncompat._triton.compile.request import CompileRequest

_LITERALS = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
MISSING = object()


class Description:
    """A description, in `text`, of a value and of all that its code reads.

    If `complete` is false there is an object among that which has no description. `asks_driver` says that the code asks
    the driver for the GPU, as `tl.target_info` does.
    """

    def __init__(self, value: object) -> None:
        self.complete = True
        self.asks_driver = False
        self.has_inline_assembly = False
        self._seen: dict[int, tuple[int, Any]] = {}
        self._seen_methods: set[type] = set()
        self.text = self._describe(value)

    def _describe(self, value: Any) -> str:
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
        """What the user wrote in an enum or a named tuple, whose other members are Python's machinery."""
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

    def _describe_reads(self, function: Any, code: types.CodeType) -> str:
        """A function's defaults, and the present value of each global, or attribute of one, that it reads."""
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
        libraries = [(name, digests.of_file(path)) for name, path in request.options.get("extern_libs") or ()]
        arguments = None if source is None else (source.signature, source.constants, request.attributes)
        super().__init__((request.function, arguments, {**request.options, "extern_libs": libraries}))
        self.complete &= source is not None
        self.asks_driver |= type(source).__name__ != "ASTSource"  # Gluon's does on 3.4, and so does a `warm_up`


def outside_values(function: Any, code: types.CodeType) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each global that a function's code reads, or attribute of one: the parts of its name, and its value."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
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


def is_jitted(value: object) -> bool:
    return isinstance(getattr(value, "src", None), str) and inspect.isfunction(getattr(value, "fn", None))


_CLASS_PLUMBING = ("__dict__", "__weakref__", "__module__", "__doc__")


def _own_attributes(member: enum.Enum) -> dict[str, object]:
    return {"value": member.value} | {name: item for name, item in vars(member).items() if not name.startswith("_")}


def _is_written_by_hand(name: str, member: object) -> bool:
    function = getattr(member, "fget", None) or getattr(member, "__func__", member)
    if inspect.isfunction(function):
        return not is_fixed(function.__globals__.get("__name__", "")) and function.__code__.co_filename != "<string>"
    is_field = type(member).__name__ == "_tuplegetter" or isinstance(member, enum.Enum | types.DynamicClassAttribute)
    return not is_field and not name.startswith("_")


def is_fixed(module: str) -> bool:
    """Whether the cache key covers this module already: by Triton's or our files, or by Python's version."""
    top = module.partition(".")[0]
    return top in ("triton", "tritoncompat") or top in sys.stdlib_module_names


def _is_holder(value: Any) -> bool:
    """Whether this is a plain object, such as a settings instance, of which a kernel reads single attributes."""
    return isinstance(value, types.SimpleNamespace) or (
        value is not MISSING and not is_fixed(type(value).__module__) and not isinstance(value, enum.Enum | tuple)
    )


@functools.lru_cache(1024)
def compiled(source: str) -> types.CodeType:
    return compile(source, "<kernel>", "exec", dont_inherit=True)


@functools.lru_cache(1024)
def reads(code: types.CodeType) -> tuple[tuple[str, ...], ...]:
    """Each dotted name in `code` that starts outside it."""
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


@functools.lru_cache(1024)
def _reaches_out(code: types.CodeType) -> bool:
    """Whether `code` imports a module of the user's, or fetches a value from where no name in it leads."""
    steps = list(dis.get_instructions(code))
    if any(step.opname == "IMPORT_NAME" and not is_fixed(step.argval) for step in steps):
        return True
    if not {"import_module", "__import__", "modules", "environ", "getenv", "globals", "open"}.isdisjoint(code.co_names):
        return True
    return any(_reaches_out(item) for item in code.co_consts if isinstance(item, types.CodeType))


def _describe_code(code: types.CodeType) -> str:
    constants = [
        _describe_code(item)
        if isinstance(item, types.CodeType)
        else sorted(map(repr, item))
        if isinstance(item, frozenset)
        else item
        for item in code.co_consts
    ]
    return repr((code.co_code, code.co_names, code.co_varnames, constants))
