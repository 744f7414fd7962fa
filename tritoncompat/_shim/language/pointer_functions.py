"""The block-pointer functions of `tritoncompat.language`, which `install` also puts in `triton.language`."""

from __future__ import annotations

from typing import Any

from tritoncompat._shim.language import block_pointers
from tritoncompat._shim.language.builtin import in_kernels


@in_kernels
def make_block_ptr(
    base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any, **state: Any
) -> Any:
    """A pointer to one block of a tensor of any strides and alignment, for `load`, `store` and `advance`."""
    return block_pointers.make(base, shape, strides, offsets, block_shape, order, state)


@in_kernels
def advance(base: Any, offsets: Any, **state: Any) -> Any:
    """The block pointer, moved by `offsets`. The one that is given stays where it is."""
    return block_pointers.advance(base, offsets, state)


@in_kernels
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
    **state: Any,
) -> Any:
    """`tl.load`, also for block pointers. Past an edge in `boundary_check` it gives "zero" or "nan"."""
    hints = {"cache_modifier": cache_modifier, "eviction_policy": eviction_policy, "volatile": volatile}
    return block_pointers.load(pointer, mask, other, boundary_check, padding_option, hints, state)


@in_kernels
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
    **state: Any,
) -> Any:
    """`tl.store`, also for block pointers. It writes nothing past an edge in `boundary_check`."""
    hints = {"cache_modifier": cache_modifier, "eviction_policy": eviction_policy}
    return block_pointers.store(pointer, value, mask, boundary_check, hints, state)
