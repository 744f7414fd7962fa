"""The constants of an `ASTSource`, for `triton.compile`: `constants=` up to 3.2, and `constexprs=` from 3.3."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from triton.compiler import ASTSource

from tritoncompat._install.polyfills.entries import _keywords
from tritoncompat._install.polyfills.entry import HostSample, Polyfill
from tritoncompat._triton.protocols import Arguments, JitFunction

_SAMPLE = """
from triton.backends.compiler import GPUTarget

@triton.jit
def kernel(x_ptr, SCALE: tl.constexpr, out_ptr):
    tl.store(out_ptr, SCALE * tl.load(x_ptr))

def result():
    source = triton.compiler.ASTSource(fn=kernel, {arguments})
    ir = triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["ttir"]
    return "arith.constant 37 : i32" in ir
"""

polyfill = Polyfill(
    name="source-keywords",
    summary="`triton.compiler.ASTSource` takes `constants` and `constexprs`, each with its form of the signature.",
    needed=lambda: bool(_keywords.lacking(ASTSource.__init__, ["constants", "constexprs"])),
    supplies=["triton.compiler.ASTSource(constants)", "triton.compiler.ASTSource(constexprs)"],
    symptoms=[r"ASTSource\.__init__\(\) got an unexpected keyword argument 'const(ants|exprs)'"],
    samples=[
        HostSample(_SAMPLE.format(arguments=arguments), expected=True)
        for arguments in (
            'signature={0: "*i32", 2: "*i32"}, constants={1: 37}',
            'signature={"x_ptr": "*i32", "out_ptr": "*i32"}, constants={"SCALE": 37}',
            'signature={"x_ptr": "*i32", "SCALE": "constexpr", "out_ptr": "*i32"}, constexprs={"SCALE": 37}',
        )
    ],
)


@polyfill.on_install
def accept_both(undo: ExitStack) -> None:
    lacking = _keywords.lacking(ASTSource.__init__, ["constants", "constexprs"])
    is_new = "constants" in lacking

    def construct(
        original: Callable[..., None], source: object, /, fn: JitFunction, signature: Any, *args: Any, **kwargs: Any
    ) -> None:
        taken = _keywords.take(polyfill, kwargs, lacking)
        if taken:
            (given,) = taken.values()
            constants = _by_name(fn, given or {})
            types = _by_name(fn, dict(enumerate(signature.split(","))) if isinstance(signature, str) else signature)
            if is_new:
                names = [name for name in fn.arg_names if name in constants or name in types]
                signature = {name: "constexpr" if name in constants else types[name].strip() for name in names}
            else:
                signature = {name: kind for name, kind in types.items() if kind != "constexpr"}
            kwargs["constexprs" if is_new else "constants"] = constants
        elif not is_new and isinstance(signature, Mapping) and all(isinstance(key, int) for key in signature):
            _name_if_refused(original, source, fn, signature, args, kwargs)
            return
        original(source, fn, signature, *args, **kwargs)

    _keywords.intercept(undo, [ASTSource], "__init__", construct)


def _name_if_refused(
    original: Callable[..., None],
    source: object,
    fn: JitFunction,
    signature: Any,
    args: tuple[Any, ...],
    kwargs: Arguments,
) -> None:
    """3.2 has the old keyword, and already refuses positions in place of names."""
    try:
        original(source, fn, signature, *args, **kwargs)
    except TypeError:
        if "constants" not in kwargs:
            raise
        polyfill.note_use()
        named = {**kwargs, "constants": _by_name(fn, kwargs["constants"] or {})}
        original(source, fn, _by_name(fn, signature), *args, **named)


def _by_name(function: JitFunction, values: Mapping[Any, Any]) -> Arguments:
    """Return a mapping by the names of a function's parameters, from one by names, positions or paths of one step."""
    named = {}
    for key, value in values.items():
        (step,) = key if isinstance(key, tuple) else (key,)
        named[step if isinstance(step, str) else function.arg_names[step]] = value
    return named
