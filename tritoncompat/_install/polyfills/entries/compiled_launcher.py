"""`compiled[grid](...)`, which took no constexprs among its arguments up to 3.2, and takes them all from 3.3."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import FrameType
from typing import Any, TypeGuard

from triton.compiler import CompiledKernel

from tritoncompat._base.patching import replace, wrap
from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._triton.protocols import CompiledKernelLike, SourceLike

_LEADING = 9
"""How many arguments a launcher takes before the kernel's own: the grid, the stream, handles and hooks."""
_NATIVE_CALLERS = frozenset({"triton", "tritoncompat", "torch"})
"""The packages that call a launcher in this release's form."""

# The signature lists just the arguments that this release's launcher takes.
_CHECK = """
if len({args}) != len({source}.signature):
    {args} = _in_native_form(self.src, {args})
"""

_SAMPLE = """
@triton.jit
def kernel(x_ptr, SCALE: tl.constexpr, out_ptr, shift):
    offsets = tl.arange(0, 4)
    tl.store(out_ptr + offsets, SCALE * tl.load(x_ptr + offsets) + shift)

def launch(x, out):
    compiled = kernel.warmup(x, 2, out, 5, grid=(1,))
    compiled[(1, 1, 1)]({arguments})
"""

polyfill = Polyfill(
    name="compiled-launcher",
    summary="A compiled kernel's `compiled[grid](...)` takes its arguments with the constexprs or without them. So "
    "does `compiled.run`, once a file that calls it has compiled or launched a kernel.",
    needed=lambda: True,  # each release takes only one form
    symptoms=[r"function takes exactly \d+ arguments \(\d+ given\)"],
    samples=[
        Sample(_SAMPLE.format(arguments=arguments), given=[1, 2, 3, 4], expected=[9, 11, 13, 15], interpreted=False)
        for arguments in ("x, out, 7", "x, 2, out, 7")
    ],
)


@polyfill.on_install
def accept_both_forms(undo: ExitStack) -> None:
    """Programs use `compiled[grid]` for its speed, so the check goes into a copy of Triton's method, not around it."""
    stock = inspect.unwrap(CompiledKernel.__getitem__)
    lines, first_line = inspect.getsourcelines(stock)
    (method,) = ast.increment_lineno(ast.parse(textwrap.dedent("".join(lines))), first_line - 1).body
    runners = [node for node in ast.walk(method) if _is_runner(node)]
    if not runners:
        raise LookupError("CompiledKernel.__getitem__ defines no function that calls the launcher")
    # Up to 3.4, reading any attribute of a kernel runs a method in Python.
    source = "_attribute_of(self, 'src')" if "__getattribute__" in vars(CompiledKernel) else "self.src"
    for runner in runners:
        (check,) = ast.parse(_CHECK.format(args=runner.args.vararg and runner.args.vararg.arg, source=source)).body
        for node in ast.walk(check):
            ast.copy_location(node, runner)
        runner.body.insert(0, check)

    # The copy has Triton's own globals, and gets our two names from a function around it.
    factory: Any = ast.parse("def make(_attribute_of, _in_native_form): return __getitem__")
    factory.body[0].body.insert(0, method)
    made: dict[str, Any] = {}
    exec(compile(factory, stock.__code__.co_filename, "exec", dont_inherit=True), stock.__globals__, made)
    with_grid = made["make"](object.__getattribute__, _in_native_form)
    replace(undo, CompiledKernel, "__getitem__", functools.update_wrapper(with_grid, stock))


def _is_runner(node: ast.AST) -> TypeGuard[ast.FunctionDef]:
    return isinstance(node, ast.FunctionDef) and node.args.vararg is not None and "self.run(" in ast.unparse(node)


@polyfill.on_install
def accept_both_forms_in_run(undo: ExitStack) -> None:
    """Every launch reads `compiled.run`, so that is patched only once a program shows that it calls it directly."""
    later = undo.enter_context(ExitStack())
    is_patched = False

    def construct(original: Callable[..., None], /, *args: object, **kwargs: object) -> None:
        nonlocal is_patched
        original(*args, **kwargs)
        if not is_patched and any(map(_calls_launchers, _files_of_program())):
            is_patched = True
            _patch_run(later)

    wrap(undo, CompiledKernel, "__init__", construct)


def _files_of_program() -> Iterator[str]:
    """Yield the files of the code that is asking for a kernel."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if _is_programs(frame):
            yield frame.f_code.co_filename


def _is_programs(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__", "")).partition(".")[0]
    return package not in _NATIVE_CALLERS and package not in sys.stdlib_module_names


@functools.cache
def _calls_launchers(path: str) -> bool:
    """A direct call of a launcher has to pass this attribute of the kernel, which has no other use."""
    return any("packed_metadata" in line for line in linecache.getlines(path))


def _patch_run(undo: ExitStack) -> None:
    stock = vars(CompiledKernel).get("run")  # a property from 3.5, and before that an attribute of each kernel

    def get_launcher(compiled: CompiledKernelLike) -> object:
        if stock is None and "run" not in vars(compiled):
            raise AttributeError("run")
        launcher = vars(compiled)["run"] if stock is None else stock.__get__(compiled)
        caller = sys._getframe(1)
        while caller.f_code.co_name in ("__getattr__", "__getattribute__") and caller.f_back is not None:
            caller = caller.f_back
        return _Launcher(launcher, compiled.src) if _is_programs(caller) else launcher

    def set_launcher(compiled: CompiledKernelLike, launcher: object) -> None:
        if stock is None:
            vars(compiled)["run"] = launcher
        else:
            stock.__set__(compiled, launcher)

    replace(undo, CompiledKernel, "run", property(get_launcher, set_launcher))


class _Launcher:
    """Stands for a kernel's launcher, and takes both forms of its arguments."""

    __slots__ = ("_launcher", "_source")
    _launcher: Callable[..., object]
    _source: SourceLike

    def __init__(self, launcher: Callable[..., object], source: SourceLike) -> None:
        object.__setattr__(self, "_launcher", launcher)
        object.__setattr__(self, "_source", source)

    def __call__(self, *args: object) -> object:
        if len(args) != _LEADING + len(self._source.signature):
            args = (*args[:_LEADING], *_in_native_form(self._source, args[_LEADING:]))
        return self._launcher(*args)

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "_launcher"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._launcher, name, value)


def _in_native_form(source: SourceLike, args: tuple[object, ...]) -> tuple[object, ...]:
    """Return the arguments of the other form as this release takes them, and any others as they are."""
    if not hasattr(source, "fn"):  # a kernel that was compiled from IR has no constexprs
        return args
    parameters = source.fn.params
    taken = [each for each in parameters if each.name in source.signature or each.num in source.signature]
    variables = [each for each in parameters if not each.is_constexpr]
    if len(args) == len(parameters):
        given = dict(zip((each.num for each in parameters), args, strict=True))
    elif len(args) == len(variables):
        given = dict(zip((each.num for each in variables), args, strict=True))
    else:
        return args
    if callers.has_fallback(TypeError):
        return args
    polyfill.note_use()
    return tuple(given[each.num] if each.num in given else source.constants.get((each.num,)) for each in taken)
