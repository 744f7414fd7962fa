"""Run the compiler's front end as stock first, and with polyfills only if that fails.

So a kernel that Triton takes is compiled by nothing but Triton's code, under Triton's key.
"""

from __future__ import annotations

import ast
import functools
import hashlib
import inspect
import re
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from types import ModuleType
from typing import Any, TypeVar

from triton.compiler import ASTSource, CompilationError
from triton.compiler.errors import CompileTimeAssertionFailure

from tritoncompat._base import patching
from tritoncompat._base.inventory import triton_names
from tritoncompat._base.messages import warn
from tritoncompat._install.polyfills import attempts, caching, catalogue, usage
from tritoncompat._install.polyfills.compiler_site import CompilerSite
from tritoncompat._install.polyfills.dispatch import is_users, root_cause
from tritoncompat._install.polyfills.lazy_patches import when_imported
from tritoncompat._shim.language.builtin import plain
from tritoncompat._triton.compile import keys
from tritoncompat._triton.protocols import JitFunction, SourceLike

_Result = TypeVar("_Result")

_uses_by_function: weakref.WeakKeyDictionary[object, set[usage.Use]] = weakref.WeakKeyDictionary()


def retry_refused_kernels(undo: ExitStack) -> None:
    """Have every compile fall back on the polyfills."""
    patching.wrap(undo, ASTSource, "make_ir", _make_ir)
    patching.wrap(undo, ASTSource, "hash", _hash)
    when_imported(undo, "triton.compiler.code_generator", _hook_generators)  # which a warm cache spares
    undo.callback(_uses_by_function.clear)


def _hook_generators(undo: ExitStack, code_generator: ModuleType) -> None:
    """Have the code generators of an attempt ask the hooks. Outside an attempt, nothing changes."""
    if notice := triton_names.POLYFILLS.notice():
        warn(notice)
        return

    def construct(original: Callable[..., None], generator: Any, /, *args: object, **kwargs: object) -> None:
        original(generator, *args, **kwargs)
        attempt = attempts.current()
        if attempt is not None and is_users(generator.jit_fn.fn):
            CompilerSite(attempt, generator)

    def may_return(original: Callable[..., bool], checker: object, node: ast.Attribute) -> bool:
        # The search for an early return looks up `module.name` by itself, in dead branches too.
        try:
            return original(checker, node)
        except AttributeError:
            if attempts.current() is None:
                raise
            return False

    patching.wrap(undo, code_generator.CodeGenerator, "__init__", construct)
    checker = getattr(code_generator, "ContainsReturnChecker", None)
    if checker is not None and "visit_Attribute" in vars(checker):
        patching.wrap(undo, checker, "visit_Attribute", may_return)


def uses_of(kernel: JitFunction) -> set[usage.Use]:
    """Return the uses that the front end has made for a jitted function, in this process."""
    return _uses_by_function.get(kernel.fn, set())


def _hash(original: Callable[[SourceLike], str], source: SourceLike) -> str:
    """Stock Triton may have a wrong binary of a distrusted kernel in the cache, so that gets another key."""
    caching.remember(source.fn)
    key = original(source)
    return hashlib.sha256(f"{key}-distrusted".encode()).hexdigest() if is_distrusted(source) else key


def _make_ir(original: Callable[..., _Result], source: SourceLike, /, *args: object, **kwargs: object) -> _Result:
    make = functools.partial(original, source, *args, **kwargs)
    manager = caching.take_manager()
    stock_error = None
    if not is_distrusted(source):
        try:
            with attempts.switched_to(None):
                return make()
        except Exception as error:
            if isinstance(root_cause(error), CompileTimeAssertionFailure):
                raise  # the kernel's own verdict, by which tuners drop configs
            stock_error = error

    try:
        module, uses = attempts.search(make, stock_error)
    except Exception as error:
        _add_notes(error)
        raise
    if manager is not None:
        caching.mark_as_polyfilled(manager, source, uses)
    usage.note_all(uses)
    _uses_by_function.setdefault(source.fn.fn, set()).update(uses)
    return module


def is_distrusted(source: SourceLike) -> bool:
    """Say whether stock Triton may compile the kernel of an `ASTSource` wrongly, or abort on it."""
    if any(is_function_distrusted(function.fn, function.src) for function in functions_of(source)):
        return True
    return is_any_distrusted(source.constants.values())


def is_any_distrusted(arguments: Iterable[object]) -> bool:
    """Say whether a launch's arguments include a function of Triton's that an entry distrusts, however it is called."""
    given = {name for value in arguments if (name := _tritons_name(plain(value))) is not None}
    entries = [polyfill for polyfill in catalogue.entries() if polyfill.distrusts is not None]
    return any(polyfill.mentions in given and polyfill.is_needed() for polyfill in entries)


def is_function_distrusted(function: Callable[..., object], text: str) -> bool:
    """Say whether an entry distrusts a function with this source, by what its names stand for."""
    watched = {polyfill.mentions for polyfill in catalogue.entries() if polyfill.distrusts is not None}
    for parts, value in keys.outside_values(function, keys.compiled(text)):
        name = _tritons_name(plain(value))
        if name in watched:
            spelling = f"tl.{name}"
        elif parts[-1] in watched and name is None and value is not keys.MISSING:
            spelling = "_namesake"  # the user's own function
        else:
            continue
        text = re.sub(rf"(?<![\w.])(?<!def ){re.escape('.'.join(parts))}\b", spelling, text)
    return _is_source_distrusted(text)


def _tritons_name(value: object) -> str | None:
    """Return the name of one of Triton's own functions, jitted or not, and None for any other value."""
    function = getattr(value, "fn", value)
    return function.__name__ if inspect.isfunction(function) and not is_users(function) else None


@functools.lru_cache(1024)
def _is_source_distrusted(text: str) -> bool:
    """Say whether an entry distrusts the function with this source."""
    for polyfill in catalogue.entries():
        if polyfill.distrusts is None or polyfill.mentions not in text:
            continue
        if polyfill.distrusts(_definition(text)) and polyfill.is_needed():
            return True
    return False


def functions_of(source: SourceLike) -> list[JitFunction]:
    """Return the user's functions that a compile may reach, also through its constexpr arguments."""
    helpers = [value for value in map(plain, source.constants.values()) if keys.is_jitted(value)]
    return users_functions(source.fn, *helpers)


def users_functions(*starts: JitFunction) -> list[JitFunction]:
    """Return these jitted functions and all that they call, as far as they are the user's."""
    found: dict[int, JitFunction] = {}
    unread = list(starts)
    while unread:
        function = unread.pop()
        if id(function) not in found and is_users(function.fn):
            found[id(function)] = function
            values = keys.outside_values(function.fn, keys.compiled(function.src))
            unread += [value for _, value in values if keys.is_jitted(value)]
    return list(found.values())


def _definition(text: str) -> ast.FunctionDef:
    return next(node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef))


def _add_notes(error: Exception) -> None:
    """Add to Triton's message what the entries know of a form that they cannot fill in."""
    if not isinstance(error, CompilationError):
        return
    innermost = error
    while isinstance(innermost.__cause__, CompilationError):
        innermost = innermost.__cause__
    chain = [error] if innermost is error else [error, innermost]
    hooks = [hook for polyfill in catalogue.entries() for hook in polyfill.hooks.refusal]
    found = [hook(root_cause(error), _definition(each.src)) for each in chain if each.src for hook in hooks]
    notes = [f"tritoncompat: {note}" for note in dict.fromkeys(found) if note]
    if notes:
        # Triton builds `message` from `error_message` once, and again when the error comes back from a worker.
        error.error_message = "\n".join(filter(None, [error.error_message, *notes]))
        error.message = "\n".join([error.message, *notes])
