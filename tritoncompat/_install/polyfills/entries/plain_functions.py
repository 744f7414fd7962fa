"""A kernel names a Python function that is not jitted, which the hasher refuses although the compiler would not."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from tritoncompat._install.polyfills.entries import _hashing
from tritoncompat._install.polyfills.entry import Polyfill, Sample

_DEAD_BRANCH = Sample(
    """
    def show(x):
        print(x)

    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        x = tl.load(x_ptr + offsets)
        if False:
            show(x)
        tl.store(out_ptr + offsets, x + 1)
    """,
    given=[1, 2, 3, 4],
    expected=[2, 3, 4, 5],
)

polyfill = Polyfill(
    name="plain-functions",
    summary=(
        "A kernel may name a function that is not jitted: in a branch that is not compiled, or as a module's function "
        "of constants, such as `math.sqrt(N)`."
    ),
    needed=lambda: _hashing.refuses(_DEAD_BRANCH),
    samples=[_DEAD_BRANCH],
)


@polyfill.on_install
def skip_plain_functions(undo: ExitStack) -> None:
    """The function's code still reaches the key, with the other values that Triton leaves out."""

    def record_reference(original: Callable[..., None], finder: Any, value: object, *place: object) -> None:
        try:
            original(finder, value, *place)
        except RuntimeError:
            if not callable(value) or hasattr(type(value), "cache_key"):
                raise  # an error from inside a jitted helper
            _hashing.note_use(polyfill, finder)

    def visit_call(original: Callable[[Any, ast.Call], object], finder: Any, node: ast.Call) -> object:
        # 3.0 and 3.1 assert that the callee is Triton's, before they look at the arguments.
        try:
            return original(finder, node)
        except AssertionError:
            _hashing.note_use(polyfill, finder)
            return original(finder, ast.Call(ast.Constant(None), node.args, node.keywords))

    _hashing.wrap_hasher(undo, "record_reference", record_reference)
    _hashing.wrap_hasher(undo, "visit_Call", visit_call)
