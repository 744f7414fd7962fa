"""A kernel reads a global that is no `tl.constexpr`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import triton.language as tl
from triton.runtime.jit import DependenciesFinder

from tritoncompat._base import patching
from tritoncompat._install.polyfills.entries import _globals, _hashing
from tritoncompat._install.polyfills.entry import Polyfill, Sample, ScanRule
from tritoncompat._install.polyfills.site import Site

_NUMBERS = Sample(
    """
    SCALE = 2.5
    SIZE = 4
    NEGATE = True

    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, SIZE)
        x = tl.load(x_ptr + offsets) * SCALE
        if NEGATE:
            x = -x
        tl.store(out_ptr + offsets, x)
    """,
    given=[1, 2, 3, 4],
    expected=[-2.5, -5, -7.5, -10],
)

_HOLDERS = Sample(
    """
    import enum
    import threading

    class Mode(enum.Enum):
        ADD = 1
        SUBTRACT = 2

    class Limits:
        LOW = 3

    class Settings:
        def __init__(self):
            self.step = 10
            self.lock = threading.Lock()

    SHAPE = (4,)
    MODE = Mode.ADD
    SETTINGS = Settings()

    @triton.jit
    def helper(x):
        if MODE.value == Mode.ADD.value:
            x += Limits.LOW * 2
        return x + SETTINGS.step

    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, SHAPE[0])
        tl.store(out_ptr + offsets, helper(tl.load(x_ptr + offsets)) + tl.zeros(SHAPE, tl.float32))
    """,
    given=[1, 2, 3, 4],
    expected=[17, 18, 19, 20],
)

_IMPORTED = Sample(
    """
    from math import sqrt

    @triton.jit
    def kernel(x_ptr, out_ptr):
        SIZE: tl.constexpr = 4
        offsets = tl.arange(0, SIZE)
        tl.store(out_ptr + offsets, tl.load(x_ptr + offsets) * sqrt(SIZE))
    """,
    given=[1, 2, 3, 4],
    expected=[2, 4, 6, 8],
)


def _is_needed() -> bool:
    # It gates only the patch of the hasher, and `install` must not compile. Releases that refuse plain globals track
    # their values in this field.
    return "used_global_vals" in DependenciesFinder.__init__.__code__.co_names


polyfill = Polyfill(
    name="plain-globals",
    summary=(
        "A kernel may read a plain global: a number, a string, a tuple, an enum, or a class or object with such "
        "attributes. Its value is part of the cache key, and a launch after it has changed compiles again."
    ),
    needed=_is_needed,
    samples=[_NUMBERS, _HOLDERS, _IMPORTED],
    rewrites=[ScanRule("plain_global")],
    supplies=["form:plain_global"],
    implies=["rules-of-3.1"],
)


@polyfill.on_missing_name
def read_global(site: Site, name: str) -> object:
    return NotImplemented if _globals.is_annotated(site.function, name) else _globals.value_of(site, name)


@polyfill.on_install
def compare_objects_by_identity(undo: ExitStack) -> None:
    """Each launch checks that the kernel's globals still equal Triton's copies, which a plain object never does."""

    def visit_name(original: Callable[[Any, ast.Name], object], finder: Any, node: ast.Name) -> object:
        value = original(finder, node)
        if value is not None and not isinstance(value, tl.constexpr):
            for key, (kept, scope) in list(finder.used_global_vals.items()):
                if key[0] == node.id and scope.get(node.id) is value and _never_equals(kept, value):
                    finder.used_global_vals[key] = (_Same(value), scope)
        return value

    patching.wrap(undo, DependenciesFinder, "visit_Name", visit_name)


@polyfill.on_install
def skip_objects_without_copies(undo: ExitStack) -> None:
    """The hasher keeps a deep copy of each global, and some objects allow none. What is read of them is in the key."""

    def record_reference(original: Callable[..., None], finder: Any, value: object, *place: object) -> None:
        try:
            original(finder, value, *place)
        except TypeError as error:
            if "cannot pickle" not in str(error):
                raise
            _hashing.note_use(polyfill, finder)

    _hashing.wrap_hasher(undo, "record_reference", record_reference)


def _never_equals(kept: object, value: object) -> bool:
    """That is so of NaN, and of a copy of an object that has no `__eq__`."""
    return (kept != value) is True


class _Same:
    """Equals one object, and nothing else."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return self._value is (other._value if isinstance(other, _Same) else other)

    def __hash__(self) -> int:
        return id(self._value)

    def __repr__(self) -> str:
        return repr(self._value)
