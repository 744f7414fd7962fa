"""The block-pointer functions of `tritoncompat.language`, which `install` also puts in `triton.language`."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._shim.language import block_pointers
from tritoncompat._shim.language.builtin import Compiler, Numbers, in_kernels


@in_kernels
def make_block_ptr(
    base: tl.tensor,
    shape: Numbers,
    strides: Numbers,
    offsets: Numbers,
    block_shape: Numbers,
    order: Numbers,
    **state: Compiler,
) -> tl.tensor:
    """Make a pointer to one block of a tensor of any strides and alignment, for `load`, `store` and `advance`."""
    return block_pointers.make(base, shape, strides, offsets, block_shape, order, state)


@in_kernels
def advance(base: tl.tensor, offsets: Numbers, **state: Compiler) -> tl.tensor:
    """Return the block pointer, moved by `offsets`. The one that is given stays where it is."""
    return block_pointers.advance(base, offsets, state)


@in_kernels
def load(
    pointer: tl.tensor,
    mask: tl.tensor | None = None,
    other: tl.tensor | None = None,
    boundary_check: Numbers = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
    **state: Compiler,
) -> tl.tensor:
    """`tl.load`, also for block pointers. Past an edge in `boundary_check` it gives "zero" or "nan"."""
    hints = {"cache_modifier": cache_modifier, "eviction_policy": eviction_policy, "volatile": volatile}
    return block_pointers.load(pointer, mask, other, boundary_check, padding_option, hints, state)


@in_kernels
def store(
    pointer: tl.tensor,
    value: tl.tensor,
    mask: tl.tensor | None = None,
    boundary_check: Numbers = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
    **state: Compiler,
) -> tl.tensor:
    """`tl.store`, also for block pointers. It writes nothing past an edge in `boundary_check`."""
    hints = {"cache_modifier": cache_modifier, "eviction_policy": eviction_policy}
    return block_pointers.store(pointer, value, mask, boundary_check, hints, state)
