"""`from triton.language import gather`, for a function that another entry supplies only inside kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack

import triton.language as tl

from tritoncompat._install.polyfills import catalogue, names
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.site import Call, Site

_MARK = "stands_for_missing_function"

polyfill = Polyfill(
    name="imported-functions",
    summary="A function of `tl` that is filled in, such as `gather`, can also be imported or given another name.",
    needed=lambda: "all" not in vars(tl),  # the newest of them
    symptoms=[r"cannot import name '(all|any|assume|gather|reduce_or|squeeze|topk|unsqueeze)' from 'triton\.language'"],
    samples=[
        Sample(
            """
            from triton.language import all as every, assume

            pick = tl.gather

            @triton.jit
            def kernel(x_ptr, out_ptr):
                assume(tl.program_id(0) >= 0)
                offsets = tl.arange(0, 4)
                x = tl.load(x_ptr + offsets)
                tl.store(out_ptr + offsets, tl.where(every(x > 0), pick(x, 3 - offsets, 0), 0.0))
            """,
            given=[1, 2, 3, 4],
            expected=[4, 3, 2, 1],
        )
    ],
)


@polyfill.on_install
def supply_imports(undo: ExitStack) -> None:
    names.supply_many(undo, polyfill, tl.__name__, _placeholder)


@functools.cache
def _placeholder(name: str) -> object:
    """Return a builtin that fails on stock Triton as the missing name would, so that the kernel gets the polyfills."""
    # An entry that patches the host supplies its own names there. A type is no function.
    entries = [each for each in catalogue.entries() if not each.hooks.install and each.name != "float8e4"]
    if not any(f"{tl.__name__}.{name}" in each.supplies for each in entries):
        return NotImplemented

    def missing(*args: object, **kwargs: object) -> None:
        raise AttributeError(f"module {tl.__name__!r} has no attribute {name!r}")

    # Triton's hasher and compiler accept a global only if it looks like one of their own.
    missing.__module__ = tl.__name__
    missing.__name__ = missing.__qualname__ = name
    vars(missing).update({tl.core.TRITON_BUILTIN: True, _MARK: True})
    return missing


@polyfill.on_call
def call_supplied_function(site: Site, call: Call) -> object:
    function: Callable[..., object] = call.function
    if getattr(function, _MARK, False) is not True:
        return NotImplemented
    return site.call(site.attribute(tl, function.__name__), *call.args, **call.kwargs)
