"""`compiled[grid](...)`, which took no constexprs among its arguments up to 3.2, and takes them all from 3.3."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from contextlib import ExitStack

from triton.compiler import CompiledKernel

from tritoncompat._base.patching import replace
from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._triton.protocols import CompiledKernelLike, SourceLike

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
    summary="A compiled kernel's `compiled[grid](...)` takes its arguments with the constexprs or without them, as "
    "long as a program keeps to one form for each kernel. `compiled.run` takes only this release's form.",
    needed=lambda: True,  # each release takes only one form
    symptoms=[r"function takes exactly \d+ arguments \(\d+ given\)"],
    samples=[
        Sample(_SAMPLE.format(arguments=arguments), given=[1, 2, 3, 4], expected=[9, 11, 13, 15], interpreted=False)
        for arguments in ("x, out, 7", "x, 2, out, 7")
    ],
)


@polyfill.on_install
def accept_both_forms(undo: ExitStack) -> None:
    stock = CompiledKernel.__getitem__
    # The identities of the kernels that were launched in this release's form. A program is written for one form, so
    # their launches need no further look.
    native: set[int] = set()

    @functools.wraps(stock)
    def with_grid(compiled: CompiledKernelLike, grid: object) -> Callable[..., object]:
        run: Callable[..., object] = stock(compiled, grid)
        if id(compiled) in native or not hasattr(compiled.src, "fn"):  # one compiled from IR has no constexprs
            return run

        def launch(*args: object, **kwargs: object) -> object:
            # The signature lists just the arguments that this release's launcher takes.
            if len(args) != len(compiled.src.signature):
                args = _in_native_form(compiled.src, args)
            elif id(compiled) not in native:
                native.add(id(compiled))
                weakref.finalize(compiled, native.discard, id(compiled))
            return run(*args, **kwargs)

        return launch

    replace(undo, CompiledKernel, "__getitem__", with_grid)


def _in_native_form(source: SourceLike, args: tuple[object, ...]) -> tuple[object, ...]:
    """Return the arguments of the other form as this release takes them, and any others as they are."""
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
