"""What a descriptor in a kernel must obey, on every release and GPU. Hopper faults where these are broken."""

from __future__ import annotations

from typing import NamedTuple

import triton.language as tl

from tritoncompat._shim.language.addressing import scalar
from tritoncompat._shim.language.builtin import Number, Numbers, State, plain

_ALIGNMENT = 16


class Described(NamedTuple):
    """The arguments of `make_tensor_descriptor`, checked and without `constexpr` around them."""

    base: tl.tensor
    shape: list[Number]
    strides: list[Number]
    block: list[int]
    padding: str

    @property
    def element_bytes(self) -> int:
        return _bytes(self.base.type.element_ty)


def described(
    base: tl.tensor, shape: Numbers, strides: Numbers, block_shape: Numbers, padding: str | tl.constexpr
) -> Described:
    """Check the arguments of `make_tensor_descriptor`. Each error starts with the name of the broken rule."""
    shape, strides, block = ([plain(item) for item in plain(items)] for items in (shape, strides, block_shape))
    padding = plain(padding)
    if not 1 <= len(shape) <= 5 or not len(shape) == len(strides) == len(block):
        lengths = f"{len(shape)}, {len(strides)} and {len(block)}"
        raise ValueError(f"rank: shape, strides and block_shape must have one length from 1 to 5, and have {lengths}.")
    if not isinstance(getattr(base, "type", None), tl.pointer_type):
        raise TypeError(f"The base of a descriptor must be one pointer, and is {base}.")
    element = base.type.element_ty
    if element.primitive_bitwidth < 8:
        raise ValueError("dtype: a descriptor cannot hold bool. Pass the tensor as .view(torch.uint8).")
    if padding not in ("zero", "nan") or (padding == "nan" and element.is_int()):
        raise ValueError(f"padding_option must be 'zero', or 'nan' for floating types, and is {padding!r}.")
    if not all(type(size) is int and size > 0 and size & (size - 1) == 0 for size in block):
        raise ValueError(f"block: a descriptor's block must hold constant powers of 2, and is {block}.")
    if block[-1] * _bytes(element) < _ALIGNMENT:
        raise ValueError(f"inner_block: a block needs at least 16 bytes in the last dimension, and {block} has fewer.")
    _check_strides(strides, _bytes(element))
    return Described(base, shape, [*strides[:-1], 1], block, padding)


def _check_strides(strides: list[Number], element_bytes: int) -> None:
    advice = "For any strides, use tritoncompat.language.make_block_ptr."
    last = _known(strides[-1])
    if last != 1:
        has = "one that is not constant" if last is None else last
        raise ValueError(f"strides: the last dim of a descriptor needs the constant stride 1, and has {has}. {advice}")
    for stride in filter(None, map(_known, strides[:-1])):
        if stride * element_bytes % _ALIGNMENT:
            raise ValueError(f"strides: {stride * element_bytes:,} bytes is not a multiple of 16 bytes. {advice}")
        if not 0 <= stride * element_bytes < 2**40:
            raise ValueError(f"strides: {stride * element_bytes:,} bytes is negative, or 2**40 or more. {advice}")


def offsets(given: Numbers, rank: int, element: tl.dtype, state: State, *, writes: bool) -> list[tl.tensor]:
    """Check the offsets of an access, and return them as 32-bit scalars, which hold any position in such a tensor."""
    items = [plain(item) for item in plain(given)]
    if len(items) != rank:
        raise ValueError(f"rank: the descriptor needs {rank} offsets, and got {len(items)}.")
    known = [_known(item) or 0 for item in items]
    advice = "For any offsets, use tritoncompat.language.make_block_ptr."
    if known[-1] * _bytes(element) % _ALIGNMENT:
        distance = f"{known[-1]} elements are {known[-1] * _bytes(element)} bytes"
        raise ValueError(f"offsets: the last offset must be a multiple of 16 bytes, and {distance}. {advice}")
    if writes and min(known) < 0:
        raise ValueError(f"offsets: a store cannot start at a negative offset, such as {min(known)}. {advice}")
    if not all(-(2**31) <= offset < 2**31 for offset in known):
        raise ValueError(f"offsets: {max(known, key=abs):,} does not fit 32 bits. Move the descriptor's base instead.")
    return [scalar(item, tl.int32, state) for item in items]


def block_to_store(value: tl.tensor, block: list[int], element: tl.dtype, state: State) -> tl.tensor:
    """Check the shape of a value that is to be stored, and convert it to the descriptor's type."""
    given = [plain(size) for size in getattr(value, "shape", ())]
    if given != block:
        raise ValueError(f"The descriptor stores blocks of shape {block}, and the value has shape {given}.")
    return value.to(element, **state)


def _known(value: Number) -> int | None:
    """Return an integer that is known now, which in the interpreter is any. Return None for the others."""
    if not isinstance(value, tl.tensor):
        return int(value)
    data = getattr(value.handle, "data", None)
    return None if data is None else int(data.item())


def _bytes(element: tl.dtype) -> int:
    return int(element.primitive_bitwidth) // 8
