"""Block pointers: Triton's own where it has them, and else a few scalars that each access turns into plain pointers."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import triton.language as tl
from triton._C.libtriton import ir

from tritoncompat._shim.language import addressing
from tritoncompat._shim.language.addressing import Layout, scalar
from tritoncompat._shim.language.builtin import Compiler, Number, Numbers, State, builtin, plain
from tritoncompat._triton.rebinding import parameters

# Read from `core`, because `install` replaces the names in `tl`.
ARE_TRITONS = hasattr(tl.core, "advance") and "boundary_check" in parameters(tl.core.load)


class BlockPointerType(getattr(tl.core, "base_type", object)):  # type: ignore[misc]
    """The type of a `BlockPointer`. It holds only the shape and the element type, so that a loop can carry any."""

    def __init__(self, pointer: tl.pointer_type, block: Sequence[int]) -> None:
        self.pointer = pointer
        self.block = tuple(block)
        self.element_ty = pointer.element_ty
        # The base, and then the size, the stride and the offset of each dimension.
        self.parts = [pointer, *[tl.int64] * 3 * len(block)]

    def mangle(self) -> str:
        return f"block_pointer_{self.pointer.mangle()}_{'_'.join(map(str, self.block))}"

    __str__ = __repr__ = mangle

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BlockPointerType) and self.mangle() == other.mangle()

    def __hash__(self) -> int:
        return hash(self.mangle())

    def _flatten_ir_types(self, builder: ir.builder, out: list[ir.type]) -> None:
        out.extend(part.to_ir(builder) for part in self.parts)

    def _unflatten_ir(self, handles: Sequence[ir.value], cursor: int) -> tuple[BlockPointer, int]:
        parts = [tl.tensor(handles[cursor + index], part) for index, part in enumerate(self.parts)]
        shape, strides, offsets = (parts[1 + first :: 3] for first in range(3))
        return BlockPointer(Layout(parts[0], shape, strides, self.block), offsets, {}), cursor + len(parts)


class BlockPointer(getattr(tl.core, "base_value", object)):  # type: ignore[misc]
    """A block pointer for a Triton that has none.

    Sizes and offsets keep the 32 bits that they came with, which is cheaper, until they move or are carried.
    """

    def __init__(self, layout: Layout, offsets: Sequence[tl.tensor], state: State) -> None:
        self.layout = layout
        self.offsets = offsets
        self.dtype = layout.base.dtype
        self.type = BlockPointerType(layout.base.type, layout.block)
        numbers = itertools.chain.from_iterable(zip(layout.shape, layout.strides, offsets, strict=True))
        self._parts = [layout.base, *(_wide(number, state) for number in numbers)]

    def _flatten_ir(self, handles: list[ir.value]) -> None:
        handles.extend(part.handle for part in self._parts)

    def _set_name(self, builder: ir.builder, name: str) -> None:
        pass

    def __str__(self) -> str:
        return f"a block pointer to {self.type.element_ty}{list(self.layout.block)}"

    @builtin
    def advance(self, offsets: Numbers, **state: Compiler) -> BlockPointer:
        pairs = zip(self.offsets, _offsets(offsets, len(self.offsets), state), strict=True)
        moved = [_wide(offset, state).__add__(_wide(move, state), **state) for offset, move in pairs]
        return BlockPointer(self.layout, moved, state)

    @builtin
    def load(
        self,
        mask: tl.tensor | None = None,
        other: tl.tensor | None = None,
        boundary_check: Numbers = (),
        padding_option: str = "",
        cache_modifier: str = "",
        eviction_policy: str = "",
        volatile: bool = False,
        **state: Compiler,
    ) -> tl.tensor:
        hints = {"cache_modifier": cache_modifier, "eviction_policy": eviction_policy, "volatile": volatile}
        return load(self, mask, other, boundary_check, padding_option, hints, state)

    @builtin
    def store(
        self,
        value: tl.tensor,
        mask: tl.tensor | None = None,
        boundary_check: Numbers = (),
        cache_modifier: str = "",
        eviction_policy: str = "",
        **state: Compiler,
    ) -> tl.tensor:
        hints = {"cache_modifier": cache_modifier, "eviction_policy": eviction_policy}
        return store(self, value, mask, boundary_check, hints, state)


def make(
    base: tl.tensor,
    shape: Numbers,
    strides: Numbers,
    offsets: Numbers,
    block_shape: Numbers,
    order: Numbers,
    state: State,
) -> tl.tensor | BlockPointer:
    # Triton's interpreters get their own wrong: old ones read before a tensor, and 3.8's cannot advance.
    if ARE_TRITONS and state:
        with warnings.catch_warnings():
            # 3.7 and 3.8 announce the removal, which does not concern a caller of this function.
            warnings.filterwarnings("ignore", ".*make_block_ptr is deprecated")
            return tl.make_block_ptr(base, shape, strides, offsets, block_shape, order, **state)
    if not isinstance(getattr(base, "type", None), tl.pointer_type):
        raise TypeError(f"The base of a block pointer must be one pointer, and is {base}.")
    shape, strides, block, order = map(_items, (shape, strides, block_shape, order))
    if not all(type(size) is int for size in block):
        raise TypeError("block_shape must hold constant integers. Mark the arguments in it as tl.constexpr.")
    if not len(shape) == len(strides) == len(block):
        lengths = f"{len(shape)}, {len(strides)} and {len(block)}"
        raise ValueError(f"shape, strides and block_shape must have one length, and have {lengths}.")
    if sorted(order) != list(range(len(block))):
        raise ValueError(f"order must name each of the {len(block)} dimensions once, and is {order}.")
    sizes = [_integer(size, "shape", state) for size in shape]
    steps = [_wide(_integer(stride, "strides", state), state) for stride in strides]
    return BlockPointer(Layout(base, sizes, steps, block), _offsets(offsets, len(block), state), state)


def advance(pointer: tl.tensor | BlockPointer, offsets: Numbers, state: State) -> tl.tensor | BlockPointer:
    if ARE_TRITONS and not isinstance(pointer, BlockPointer):
        return tl.advance(pointer, offsets, **state)
    if not isinstance(pointer, BlockPointer):
        raise TypeError(f"Only a block pointer can advance, and this is {pointer}. Add to a plain pointer instead.")
    return pointer.advance(offsets, **state)


def load(
    pointer: tl.tensor | BlockPointer,
    mask: tl.tensor | None,
    other: tl.tensor | None,
    edges: Numbers,
    padding: str | tl.constexpr,
    hints: Mapping[str, object],
    state: State,
) -> tl.tensor:
    if ARE_TRITONS and not isinstance(pointer, BlockPointer):
        return tl.load(pointer, mask, other, edges, padding, **hints, **state)
    padding = plain(padding) or ""
    if isinstance(pointer, BlockPointer):
        if plain(mask) is not None or plain(other) is not None:
            raise ValueError("A block pointer takes boundary_check and padding_option, in place of mask and other.")
        element = pointer.type.element_ty
        if padding not in ("", "zero", "nan") or (padding == "nan" and element.is_int()):
            raise ValueError(f"padding_option must be '', 'zero', or 'nan' for floating types, and is {padding!r}.")
        pointer, mask = _addresses(pointer, edges, state)
        other = None if mask is None else addressing.filler(padding, element)
    elif _items(edges) or padding:
        raise ValueError("Only a block pointer takes boundary_check and padding_option. Use mask and other here.")
    return _tritons(state).load(pointer, mask, other, **hints, **state)


def store(
    pointer: tl.tensor | BlockPointer,
    value: tl.tensor,
    mask: tl.tensor | None,
    edges: Numbers,
    hints: Mapping[str, object],
    state: State,
) -> tl.tensor:
    if ARE_TRITONS and not isinstance(pointer, BlockPointer):
        pointee = getattr(getattr(pointer, "type", None), "element_ty", None)
        if isinstance(pointee, tl.block_type):  # up to 3.6, the value is not converted as the documents say
            value = scalar(value, pointee.element_ty, state)
        return tl.store(pointer, value, mask, edges, **hints, **state)
    if isinstance(pointer, BlockPointer):
        if plain(mask) is not None:
            raise ValueError("A block pointer takes boundary_check in place of mask.")
        pointer, mask = _addresses(pointer, edges, state)
    elif _items(edges):
        raise ValueError("Only a block pointer takes boundary_check. Use mask here.")
    return _tritons(state).store(pointer, value, mask, **hints, **state)


def _tritons(state: State) -> Any:
    """Under `install` the functions in `tl` are ours. The interpreter replaces those, and then supplies the state."""
    return tl.core if state else tl


def _addresses(pointer: BlockPointer, edges: Numbers, state: State) -> tuple[tl.tensor, tl.tensor | None]:
    checked = _items(edges)
    rank = len(pointer.offsets)
    if not all(type(axis) is int and 0 <= axis < rank for axis in checked):
        raise ValueError(f"boundary_check must name dimensions from 0 to {rank - 1}, and is {checked}.")
    return addressing.addresses(pointer.layout, pointer.offsets, checked, state)


def _offsets(given: Numbers, rank: int, state: State) -> list[tl.tensor]:
    offsets = [_integer(offset, "offsets", state) for offset in _items(given)]
    if len(offsets) != rank:
        raise ValueError(f"The block pointer needs {rank} offsets, and got {len(offsets)}.")
    return offsets


def _integer(value: Number, argument: str, state: State) -> tl.tensor:
    """Convert an integer to a signed scalar: of 32 bits where that holds it, and else of 64."""
    if isinstance(value, int):
        is_small = -(2**31) <= value < 2**31
    elif isinstance(value, tl.tensor) and value.dtype.is_int() and not value.type.is_block():
        is_small = value.dtype == tl.int32 or value.dtype.primitive_bitwidth < 32
    else:
        raise TypeError(f"{argument} must hold single integers, and has {value}.")
    return scalar(value, tl.int32 if is_small else tl.int64, state)


def _wide(number: tl.tensor, state: State) -> tl.tensor:
    return number if number.dtype == tl.int64 else number.to(tl.int64, **state)


def _items(given: Numbers) -> list[Any]:
    """Return the items of a tuple, without `constexpr` around them. A single value counts as a tuple of one."""
    given = plain(given)
    if given is None:
        return []
    return [given] if isinstance(given, int | tl.tensor) else [plain(item) for item in given]
