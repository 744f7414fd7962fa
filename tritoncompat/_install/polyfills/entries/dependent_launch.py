"""`gdc_wait` and `gdc_launch_dependents`, which are missing up to 3.3 and do not compile on 3.4."""

from __future__ import annotations

import functools
from contextlib import ExitStack
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills import names
from tritoncompat._install.polyfills.entry import Polyfill, Rename, Sample
from tritoncompat._install.polyfills.rules.dialect import NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import STATE
from tritoncompat._triton.rebinding import parameters

_MODULE = "triton.language.extra.cuda"
_NAMES = ("gdc_wait", "gdc_launch_dependents")


def _tritons(name: str) -> Any:
    """Return Triton's own function, or None. A vendor's build may lack the whole module."""
    cuda = getattr(tl.extra, "cuda", None)
    return None if cuda is None else vars(cuda).get(name)


def _is_needed() -> bool:
    return any(own is None or STATE not in parameters(own) for own in map(_tritons, _NAMES))


def _ours(name: str) -> Any:
    from tritoncompat import language  # only now, since it takes a digest of its sources

    return getattr(language, name)


polyfill = Polyfill(
    name="dependent-launch",
    summary=(
        "`gdc_wait` and `gdc_launch_dependents` of `tl.extra.cuda` compile. On a Triton with no `launch_pdl` they emit "
        "nothing, since there a kernel starts only when the one before it has ended."
    ),
    needed=_is_needed,
    samples=[
        Sample(
            """
            from triton.language.extra.cuda import gdc_launch_dependents

            @triton.jit
            def kernel(x_ptr, out_ptr):
                tl.extra.cuda.gdc_wait()
                offsets = tl.arange(0, 4)
                x = tl.load(x_ptr + offsets)
                gdc_launch_dependents()
                tl.store(out_ptr + offsets, x + 1)
            """,
            given=[1, 2, 3, 4],
            expected=[2, 3, 4, 5],
            min_capability=90,
        )
    ],
    rewrites=[Rename(f"{_MODULE}.{name}", f"tritoncompat.language.{name}") for name in _NAMES],
    supplies=[f"{_MODULE}.{name}" for name in _NAMES],
    symptoms=[r"cannot import name 'gdc_(wait|launch_dependents)'"],
    implies=NEWER_RULES,
)


@polyfill.on_install
def supply_imports(undo: ExitStack) -> None:
    for name in _NAMES:
        names.supply(undo, polyfill, _MODULE, name, functools.partial(_ours, name))


@polyfill.on_missing_attribute
def supply(site: Site, owner: object, name: str) -> object:
    return _ours(name) if name in _NAMES and getattr(owner, "__name__", None) == _MODULE else NotImplemented


@polyfill.on_failed_call
def replace_broken(site: Site, call: Call, error: Exception) -> object:
    """No release's interpreter can run them either."""
    for name in _NAMES:
        own = _tritons(name)
        if own is not None and call.function is own and (site.generator is None or _is_needed()):
            return site.call(_ours(name), *call.args, **call.kwargs)
    return NotImplemented
