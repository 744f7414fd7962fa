"""A list as a constexpr argument. From 3.5 a launch hashes its arguments, and so refuses one."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import ExitStack

from triton.runtime import jit

from tritoncompat._base.patching import replace
from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entry import Polyfill, Sample

_KEY_MAKER = "compute_cache_key"

polyfill = Polyfill(
    name="list-constexprs",
    summary="A constexpr argument may be a list.",
    needed=lambda: hasattr(jit, _KEY_MAKER),
    symptoms=[r"unhashable type: 'list'"],
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr, FACTORS: tl.constexpr):
                offsets = tl.arange(0, 4)
                tl.store(out_ptr + offsets, tl.load(x_ptr + offsets) * FACTORS[1])

            def launch(x, out):
                factors = [5, 2]
                kernel[(1,)](x, out, factors)
                factors[1] = 3
                kernel[(1,)](x, out, factors)
            """,
            given=[1, 2, 3, 4],
            expected=[3, 6, 9, 12],
        )
    ],
)


@polyfill.on_install
def hash_lists(undo: ExitStack) -> None:
    stock = getattr(jit, _KEY_MAKER)

    # Each launch calls this, so it is one plain function, and does nothing of its own unless Triton raises.
    @functools.wraps(stock)
    def compute_cache_key(known: object, specialization: Sequence[object], options: object) -> object:
        try:
            return stock(known, specialization, options)
        except TypeError as error:
            if "unhashable type: 'list'" not in str(error) or callers.has_fallback(TypeError):
                raise
        polyfill.note_use()
        return stock(known, [_hashable(item) for item in specialization], options)

    replace(undo, jit, _KEY_MAKER, compute_cache_key)


def _hashable(value: object) -> object:
    """A list keeps its type in the key, so that a tuple with the same items has another kernel."""
    if isinstance(value, list):
        return (list, *map(_hashable, value))
    return tuple(map(_hashable, value)) if type(value) is tuple else value
