"""Tell a use that would fail on stock Triton from a feature test, by reading the code that is asking.

A program that tests for a feature has a path of its own for a Triton without it, and must keep that path. The tests
are `hasattr`, `getattr`, `importlib.util.find_spec`, and any use under a handler that recovers from its error.
"""

from __future__ import annotations

import ast
import builtins
import dis
import functools
import linecache
import sys
import traceback
from collections.abc import Iterator
from types import CodeType, FrameType

# Frames of these packages and functions only pass a request on.
_GO_BETWEENS = frozenset({"tritoncompat", "importlib", "_frozen_importlib", "_frozen_importlib_external"})
_LOOKUP_METHODS = frozenset({"__getattr__", "__getattribute__"})
_ERRORS_OF_READS: dict[str, type[Exception]] = {
    "LOAD_ATTR": AttributeError,
    "LOAD_METHOD": AttributeError,
    "LOAD_SUPER_ATTR": AttributeError,
    "IMPORT_FROM": ImportError,
}
_ANY_ERROR = frozenset({"Exception", "BaseException"})
_CATCHING_CONTEXTS = frozenset({"suppress", "raises", "assertRaises", "assertRaisesRegex"})
_EXITS = frozenset({"exit", "_exit", "quit"})

# The instructions that were found to be plain uses, since some run at each launch. The values keep the ids unique.
_plain_uses: dict[tuple[int, int, str], CodeType] = {}


def is_plain_use(name: str) -> bool:
    """Say whether the code at hand is `x.name` or `from x import name`, with no fallback for a missing name."""
    asker = next(_callers(skips_triton=False), None)
    if asker is None:
        return False
    place = (id(asker.f_code), asker.f_lasti, name)
    if place in _plain_uses:
        return True
    instruction = _instruction_of(asker)
    if instruction is None or instruction.argval != name or instruction.opname not in _ERRORS_OF_READS:
        return False
    if _is_caught(_ERRORS_OF_READS[instruction.opname], list(_callers(skips_triton=False))):
        return False
    _plain_uses[place] = asker.f_code
    return True


def is_plain_import() -> bool:
    """Say whether the module that is being looked for is to be imported, with no fallback for a missing one."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if _package_of(frame) not in _GO_BETWEENS:
            break
        if frame.f_code.co_name == "find_spec" and frame.f_globals.get("__name__") == "importlib.util":
            return False
    return not has_fallback(ModuleNotFoundError)


def has_fallback(error: type[Exception]) -> bool:
    """Say whether the program would recover, if the call of Triton's at hand raised this kind of error."""
    return _is_caught(error, list(_callers(skips_triton=True)))


def _callers(*, skips_triton: bool) -> Iterator[FrameType]:
    """Yield the frames from the one that is asking outward, without those that only pass the request on."""
    frame: FrameType | None = sys._getframe(1)
    has_asker = False
    while frame is not None:
        package = _package_of(frame)
        is_lookup = not has_asker and frame.f_code.co_name in _LOOKUP_METHODS
        if package not in _GO_BETWEENS and not is_lookup and not (skips_triton and package == "triton"):
            has_asker = True
            yield frame
        frame = frame.f_back


def _is_caught(error: type[Exception], frames: list[FrameType]) -> bool:
    """Say whether a handler that is meant for this failure would recover from it.

    Any handler around the use itself counts, and any around an import that has led to it. Around other calls, only a
    handler counts that is in the same package and names the error. Test runners, servers and main loops catch every
    `Exception`, and are no fallback.
    """
    specific = {kind.__name__ for kind in error.__mro__ if issubclass(kind, Exception)} - _ANY_ERROR
    for frame in frames:
        instruction = _instruction_of(frame)
        if frame is frames[0] or (instruction is not None and instruction.opname == "IMPORT_NAME"):
            fitting = specific | _ANY_ERROR
        elif _package_of(frame) == _package_of(frames[0]):
            fitting = specific
        else:
            continue
        if instruction is not None and _has_handlers(frame.f_code):
            for caught, recovers in _handlers(frame.f_code.co_filename, frame.f_code, frame.f_lineno):
                if caught & fitting and recovers:
                    return True
    return False


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _instruction_of(frame: FrameType) -> dis.Instruction | None:
    return _instruction_at(frame.f_code, frame.f_lasti)


@functools.lru_cache(1024)
def _instruction_at(code: CodeType, offset: int) -> dis.Instruction | None:
    # The offset of a call that is under way may lie in the inline cache behind its instruction.
    found = None
    for instruction in dis.get_instructions(code):
        if instruction.offset > offset:
            break
        found = instruction
    return found


@functools.lru_cache(1024)
def _has_handlers(code: CodeType) -> bool:
    """Say whether code has an `except` or a `with`. It spares most files from being parsed."""
    return any(instruction.opname == "POP_EXCEPT" for instruction in dis.get_instructions(code))


@functools.lru_cache(1024)
def _handlers(path: str, code: CodeType, line: int) -> tuple[tuple[frozenset[str], bool], ...]:
    """Return the handlers around a line: the names of the errors that each catches, and whether it recovers."""
    tree = _tree_of(path)
    if tree is None:
        # With no source to read, any error that the code names may be caught around this line.
        named = frozenset(name for name in code.co_names if _is_builtin_error(name))
        return ((named, True),)
    handlers: list[tuple[frozenset[str], bool]] = []
    for node in _enclosing(tree, line):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            handlers.clear()  # what encloses a definition does not enclose its calls
        elif isinstance(node, ast.Try):
            for handler in node.handlers:
                caught = _ANY_ERROR if handler.type is None else _names_in(handler.type)
                handlers.append((caught, not _gives_up(handler.body[-1])))
        elif isinstance(node, ast.With):
            for item in node.items:
                context = item.context_expr
                if isinstance(context, ast.Call) and _names_in(context.func) & _CATCHING_CONTEXTS:
                    handlers.append((_names_in(context), True))
    return tuple(handlers)


def _is_builtin_error(name: str) -> bool:
    value = getattr(builtins, name, None)
    return isinstance(value, type) and issubclass(value, BaseException)


@functools.lru_cache(16)
def _tree_of(path: str) -> ast.Module | None:
    source = "".join(linecache.getlines(path))
    try:
        return ast.parse(source) if source else None
    except (SyntaxError, ValueError):  # the file has changed since it was imported
        return None


def _enclosing(node: ast.AST, line: int) -> Iterator[ast.AST]:
    """Yield the statements whose main body holds a line, from the outside in. An `except` or `else` is not that."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            continue
        if isinstance(child, ast.stmt) and not _spans([child], line):
            continue
        if isinstance(child, ast.Try | ast.With | ast.FunctionDef | ast.AsyncFunctionDef) and _spans(child.body, line):
            yield child
        yield from _enclosing(child, line)


def _spans(statements: list[ast.stmt], line: int) -> bool:
    first = statements[0]
    start = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
    last = statements[-1]
    return bool(start <= line <= (last.end_lineno or last.lineno))


def _names_in(expression: ast.expr) -> frozenset[str]:
    names = set()
    for node in ast.walk(expression):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.Attribute):
            names.add(node.attr)
    return frozenset(names)


def _gives_up(last: ast.stmt) -> bool:
    """Say whether a handler that ends in this statement raises again or ends the program."""
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call):
        return bool(_names_in(last.value.func) & _EXITS)
    return isinstance(last, ast.Raise)
