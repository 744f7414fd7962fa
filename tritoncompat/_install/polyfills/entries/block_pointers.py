"""`tl.make_block_ptr` and all that goes with it, on a Triton that has removed them."""

from __future__ import annotations

from contextlib import ExitStack

import triton.language as tl

from tritoncompat._install.polyfills import names
from tritoncompat._install.polyfills.entry import Polyfill, Rename, Sample
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language import block_pointers, pointer_functions

_FUNCTIONS = ("make_block_ptr", "advance", "load", "store")
_KEYWORDS = ("boundary_check", "padding_option")
_PLAIN_ARGUMENTS = 3
"""`tl.load` and `tl.store` both took `boundary_check` after this many arguments."""

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        source = tl.make_block_ptr(x_ptr, [6], [1], [0], [4], [0])
        total = tl.zeros([4], tl.float32)
        for _ in range(2):
            total += tl.load(source, boundary_check=(0,), padding_option="zero")
            source = tl.advance(source, [4])
        tl.store(tl.make_block_ptr(out_ptr, [4], [1], [0], [4], [0]), total)
    """,
    given=[1, 2, 3, 4, 5, 6],
    expected=[1 + 5, 2 + 6, 3, 4],
    interpreted=not block_pointers.ARE_TRITONS,  # 3.8's own cannot advance there
)

polyfill = Polyfill(
    name="block-pointers",
    summary=(
        "`tl.make_block_ptr` and `tl.advance` work, and `tl.load` and `tl.store` take `boundary_check`. They become "
        "plain pointers and masks, as with [`tritoncompat.language`](../guides/kernels.md#block-pointers)."
    ),
    needed=lambda: not block_pointers.ARE_TRITONS,
    samples=[_SAMPLE],
    rewrites=[Rename(f"triton.language.{name}", f"tritoncompat.language.{name}") for name in _FUNCTIONS],
    supplies=[
        "triton.language.make_block_ptr",
        "triton.language.advance",
        "triton.language.load(boundary_check)",
        "triton.language.load(padding_option)",
        "triton.language.store(boundary_check)",
    ],
    symptoms=[r"cannot import name 'advance' from 'triton\.language'"],
)


@polyfill.on_missing_attribute
def find_advance(site: Site, owner: object, name: str) -> object:
    return pointer_functions.advance if owner is tl and name == "advance" else NotImplemented


@polyfill.on_call
def call_ours(site: Site, call: Call) -> object:
    name = next((name for name in _FUNCTIONS if _is_tritons(call.function, name)), None)
    if name is None or (name in ("load", "store") and not _needs_block_pointers(call)):
        return NotImplemented
    return site.stock_call(Call(getattr(pointer_functions, name), call.args, call.kwargs))


@polyfill.on_install
def supply_import(undo: ExitStack) -> None:
    # Triton's own raises, and so comes to the hook above. It is also one that Inductor can copy an import for.
    advance = vars(tl.core).get("advance", pointer_functions.advance)
    names.supply(undo, polyfill, "triton.language", "advance", lambda: advance)


def _is_tritons(function: object, name: str) -> bool:
    """The interpreter replaces the functions of `tl`, but not those that a module has imported by name."""
    return function is vars(tl).get(name, NotImplemented) or function is vars(tl.core).get(name, NotImplemented)


def _needs_block_pointers(call: Call) -> bool:
    pointer = call.args[0] if call.args else call.kwargs.get("pointer")
    if isinstance(pointer, block_pointers.BlockPointer) or any(keyword in call.kwargs for keyword in _KEYWORDS):
        return True
    fourth = call.args[_PLAIN_ARGUMENTS : _PLAIN_ARGUMENTS + 1]
    return any(isinstance(value, tuple | list | tl.tuple) for value in fourth)
