"""The experimental descriptors' loads and stores, on a Triton that can no longer read a descriptor from memory.

A raw descriptor is 128 bytes that the program owns. Since we both fill and read them, they hold a record of our own:
three 64-bit words, with the tensor's address, its rows and its columns. A vector has one row.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import triton.language as tl

from tritoncompat._install.polyfills import caching
from tritoncompat._install.polyfills.entries._experimental_descriptor import DESCRIPTOR_BYTES, check_element_size
from tritoncompat._shim.language import addressing
from tritoncompat._shim.language.builtin import KernelFunction, State, plain

_ALIGNMENT = 16
_Record = ctypes.c_int64 * (DESCRIPTOR_BYTES // 8)


def fill_1d_tma_descriptor(address: int, size: int, block: int, element_size: int, destination: Any) -> None:
    """Describe a vector, in host memory that is given as an address or as a buffer."""
    _fill(destination, address, 1, size, element_size)


def fill_2d_tma_descriptor(
    address: int, rows: int, columns: int, block_rows: int, block_columns: int, element_size: int, destination: Any
) -> None:
    """Describe a contiguous matrix, in host memory that is given as an address or as a buffer."""
    if columns * element_size % _ALIGNMENT:
        raise RuntimeError(f"A descriptor's rows must have a multiple of 16 bytes, and have {columns * element_size}.")
    _fill(destination, address, rows, columns, element_size)


def _fill(destination: Any, address: int, rows: int, columns: int, element_size: int) -> None:
    check_element_size(element_size)
    if address % _ALIGNMENT:
        raise RuntimeError(f"A descriptor's tensor must be 16-byte aligned, and starts at {address:#x}.")
    record = _Record.from_address(destination) if isinstance(destination, int) else _Record.from_buffer(destination)
    ctypes.memmove(record, _Record(address, rows, columns), DESCRIPTOR_BYTES)  # the other words are zero


def _in_kernels(function: Callable[..., object]) -> KernelFunction:
    return KernelFunction(function, caching.digest())


@_in_kernels
def descriptor_load(desc_pointer: Any, offsets: object, shape: object, dtype: tl.dtype, **state: Any) -> tl.tensor:
    """Load the block at `offsets` as this type, with zeros past the edges."""
    dtype = plain(dtype)
    block = _items(shape)
    if isinstance(desc_pointer, tl.tensor):
        pointers, inside = _addresses(desc_pointer, offsets, block, dtype, state)
        return tl.load(pointers, inside, addressing.filler("zero", dtype), **state)
    if _items(desc_pointer.block_shape) != block:
        raise ValueError(f"The descriptor has blocks of {_items(desc_pointer.block_shape)}, and the load of {block}.")
    return desc_pointer.load(offsets, **state).to(dtype, bitcast=True, **state)


@_in_kernels
def descriptor_store(desc_pointer: Any, value: tl.tensor, offsets: object, **state: Any) -> None:
    """Store a block at `offsets`, without what lies past the edges."""
    if isinstance(desc_pointer, tl.tensor):
        pointers, inside = _addresses(desc_pointer, offsets, _items(value.shape), value.dtype, state)
        tl.store(pointers, value, inside, **state)
    else:
        desc_pointer.store(offsets, value.to(desc_pointer.dtype, bitcast=True, **state), **state)


@_in_kernels
def tensormap_create1d(
    desc_ptr: tl.tensor,
    global_address: tl.tensor,
    load_size: object,
    global_size: object,
    element_ty: tl.dtype,
    **state: Any,
) -> None:
    """Describe a vector, in the 128 bytes of GPU memory at `desc_ptr`."""
    _write(desc_ptr, [global_address, 1, global_size], state)


@_in_kernels
def tensormap_create2d(
    desc_ptr: tl.tensor,
    global_address: tl.tensor,
    load_size: object,
    global_size: object,
    element_ty: tl.dtype,
    **state: Any,
) -> None:
    """Describe a contiguous matrix, in the 128 bytes of GPU memory at `desc_ptr`."""
    _write(desc_ptr, [global_address, *_items(global_size)], state)


@_in_kernels
def tensormap_fenceproxy_acquire(desc_ptr: tl.tensor, **state: Any) -> None:
    """Do nothing. The fence is for TMA's own view of memory, and a record is read by plain loads."""


def _items(values: object) -> list[Any]:
    return [plain(value) for value in plain(values)]


def _word(record: tl.tensor, index: int, state: State) -> tl.tensor:
    return record.to(tl.pointer_type(tl.int64), **state).__add__(index, **state)


def _write(record: tl.tensor, words: Sequence[object], state: State) -> None:
    # One thread stores a scalar. The others must have read the old record by then, and must wait for the new one.
    tl.debug_barrier(**state)
    for index, word in enumerate(words):
        tl.store(_word(record, index, state), addressing.scalar(word, tl.int64, state), **state)
    tl.debug_barrier(**state)


def _addresses(
    record: tl.tensor, offsets: object, block: Sequence[int], dtype: tl.dtype, state: State
) -> tuple[tl.tensor, tl.tensor | None]:
    address, rows, columns = (tl.load(_word(record, index, state), **state) for index in range(3))
    base = tl.multiple_of(address.to(tl.pointer_type(dtype), **state), tl.constexpr(_ALIGNMENT), **state)
    one = addressing.scalar(1, tl.int64, state)
    if len(block) == 1:
        layout = addressing.Layout(base, [columns.to(tl.int32, **state)], [one], block)
    else:
        # TMA's rule for rows holds here too, and lets the compiler move 16 bytes at once.
        columns = tl.multiple_of(columns, tl.constexpr(_ALIGNMENT * 8 // dtype.primitive_bitwidth), **state)
        shape = [rows.to(tl.int32, **state), columns.to(tl.int32, **state)]
        layout = addressing.Layout(base, shape, [columns, one], block)
    start = [addressing.scalar(offset, tl.int32, state) for offset in _items(offsets)]
    return addressing.addresses(layout, start, range(len(block)), state)
