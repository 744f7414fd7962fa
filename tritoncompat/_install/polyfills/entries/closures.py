"""A kernel that is defined inside a function reads that function's variables."""

from __future__ import annotations

import hashlib
import types
from collections.abc import Callable
from contextlib import ExitStack

import triton.language as tl
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction

from tritoncompat._base import patching
from tritoncompat._install.polyfills import compiling
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.site import PythonFunction, Site
from tritoncompat._triton.compile import keys
from tritoncompat._triton.protocols import SourceLike

_SAMPLE = Sample(
    """
    @triton.jit
    def square(x):
        return x * x

    def make_kernel(activation, SCALE):
        @triton.jit
        def kernel(x_ptr, out_ptr):
            offsets = tl.arange(0, 4)
            tl.store(out_ptr + offsets, activation(tl.load(x_ptr + offsets)) * SCALE)

        return kernel

    kernel = make_kernel(square, tl.constexpr(2.0))
    """,
    given=[1, 2, 3, 4],
    expected=[2, 8, 18, 32],
)

polyfill = Polyfill(
    name="closures",
    summary="A kernel that is defined inside a function may read its constexprs, types, modules and jitted functions.",
    needed=lambda: not hasattr(JITFunction, "get_capture_scope"),
    samples=[_SAMPLE],
)


@polyfill.on_missing_name
def read_variable(site: Site, name: str) -> object:
    value = _variables(site.function).get(name)
    is_readable = isinstance(value, tl.constexpr | tl.dtype | types.ModuleType | JITFunction)
    return value if is_readable or tl.core.is_builtin(value) else NotImplemented


@polyfill.on_install
def hash_captured_helpers(undo: ExitStack) -> None:
    """Whole keys have the other values of a closure, but count on Triton to hash the text of each helper."""

    def hash_source(original: Callable[[SourceLike], str], source: SourceLike) -> str:
        captured = [value for each in compiling.functions_of(source) for value in _variables(each.fn).values()]
        helpers = [value for value in captured if isinstance(value, JITFunction) or tl.core.is_builtin(value)]
        key = original(source)
        return hashlib.sha256((key + keys.Description(helpers).text).encode()).hexdigest() if helpers else key

    patching.wrap(undo, ASTSource, "hash", hash_source)


def _variables(function: PythonFunction) -> dict[str, object]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells}
