"""A branch that is never compiled names something that this Triton lacks."""

from __future__ import annotations

import ast
import fnmatch
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from tritoncompat._install.polyfills import catalogue
from tritoncompat._install.polyfills.entries import _hashing
from tritoncompat._install.polyfills.entry import Polyfill, Sample

_SAMPLE = Sample(
    """
    from triton.language.extra import cuda

    @triton.jit
    def double(x, IS_NEWER: tl.constexpr):
        if IS_NEWER:
            x = cuda.of_a_later_release(x)
        return x * 2

    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        tl.store(out_ptr + offsets, double(tl.load(x_ptr + offsets), False))
    """,
    given=[1, 2, 3, 4],
    expected=[2, 4, 6, 8],
)

# Vendors' builds may lack `cuda`, which the probe must not depend on.
_PROBE = Sample(
    """
    import os

    @triton.jit
    def kernel(x_ptr, out_ptr):
        if False:
            os.of_a_later_release
    """,
    given=[],
    expected=[],
)

polyfill = Polyfill(
    name="dead-names",
    summary="A branch that is not compiled, such as one under a false constexpr, may name a missing attribute.",
    needed=lambda: _hashing.refuses(_PROBE),
    samples=[_SAMPLE],
    supplies=["form:dead_branch"],
)


@polyfill.on_install
def skip_missing_attributes(undo: ExitStack) -> None:
    """If the branch is compiled after all, the code generator meets the name, and another entry may supply it."""

    def visit_attribute(original: Callable[[Any, ast.Attribute], object], finder: Any, node: ast.Attribute) -> object:
        try:
            return original(finder, node)
        except AttributeError as error:
            _hashing.note_use(_supplier(error.obj, node.attr) or polyfill, finder)
            return None

    _hashing.wrap_hasher(undo, "visit_Attribute", visit_attribute)


def _supplier(owner: object, name: str) -> Polyfill | None:
    """Return the entry that fills this name in. The branch is then most likely live, and the use is that entry's."""
    dotted = f"{getattr(owner, '__name__', '')}.{name}"
    for entry in catalogue.entries():
        if any(fnmatch.fnmatchcase(dotted, pattern) for pattern in entry.supplies):
            return entry
    return None
