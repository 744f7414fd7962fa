"""Find the tensors that one launch reads and writes, by applying the accesses in its kernel's IR to its arguments."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tritoncompat._autotune.memory import allocations, snapshots
from tritoncompat._triton.arguments import is_pointer, leaves, tensors
from tritoncompat._triton.compile.accesses import Accesses, Place
from tritoncompat._triton.protocols import Arguments

if TYPE_CHECKING:
    from torch import Tensor

# An integer between these two may be an address, but more likely it is a size. A table may hold both.
_SURELY_AN_ADDRESS = 2**32
_LOWEST_ADDRESS = 2**20
_TMA_DESCRIPTOR_WORDS = 16
# torch's name for each type of the IR.
_TORCH_TYPES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "f8E5M2": "float8_e5m2",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E4M3FNUZ": "float8_e4m3fnuz",
    "f8E5M2FNUZ": "float8_e5m2fnuz",
    "i64": "int64",
    "i32": "int32",
    "i16": "int16",
    "i8": "int8",
}


@dataclass
class Footprint:
    """The memory of one or more launches, by name.

    - `unfound` names memory that they write and that could not be found.
    - `untyped` are the written tensors whose element type is unknown, so that their values cannot be compared.
    - With `reads_elsewhere`, they also read memory that is not in `read`.
    - With `steers_itself`, what one launch writes can change the addresses or branches of the next.
    """

    read: dict[str, Tensor] = field(default_factory=dict)
    written: dict[str, Tensor] = field(default_factory=dict)
    unfound: set[str] = field(default_factory=set)
    untyped: set[str] = field(default_factory=set)
    reads_elsewhere: bool = False
    steers_itself: bool = False
    has_atomics: bool = False

    def update(self, other: Footprint) -> None:
        self.read.update(other.read)
        self.written.update(other.written)
        self.unfound |= other.unfound
        self.untyped |= other.untyped
        self.reads_elsewhere |= other.reads_elsewhere
        self.steers_itself |= other.steers_itself
        self.has_atomics |= other.has_atomics

    def writes(self, tensor: Tensor) -> bool:
        """Say whether the launches may write into a tensor's storage."""
        return _overlaps(tensor, self.written.values())

    def is_updated(self, tensor: Tensor) -> bool:
        """Say whether a written tensor may be read too, through any argument."""
        return self.reads_elsewhere or _overlaps(tensor, self.read.values())


def of_launch(arguments: Arguments, constexprs: Collection[str], accesses: Accesses | None) -> Footprint:
    """Return the footprint of a launch, whose `arguments` are in the order of the kernel's parameters.

    Without `accesses`, all that the launch may reach counts as read and written.
    """
    finder = _MemoryFinder(arguments, constexprs)
    if accesses is None or accesses.pointers != len(finder.pointers):
        return finder.everything()
    return finder.by_accesses(accesses)


def pointers_of(arguments: Arguments, constexprs: Collection[str]) -> list[tuple[str, object]]:
    """Return the name and the tensor of each argument that becomes a pointer or a descriptor in the IR, in order."""
    variables = {name: value for name, value in arguments.items() if name not in constexprs}
    return list(tensors(variables))


def identity(arguments: Arguments) -> tuple[int, ...]:
    """Return a value that is equal for arguments that can reach the same memory."""
    values = [value for _, value in leaves(arguments)]
    addresses = [value for value in values if type(value) is int and value >= _LOWEST_ADDRESS]
    return (*(id(value) for value in values if is_pointer(value)), *addresses)


class _MemoryFinder:
    """Finds the memory behind the arguments of one launch."""

    def __init__(self, arguments: Arguments, constexprs: Collection[str]) -> None:
        self.pointers = pointers_of(arguments, constexprs)
        self._integers = [value for _, value in leaves(arguments) if type(value) is int]
        self._tensors = {name: value.detach() for name, value in self.pointers if snapshots.has_memory(value)}

    def everything(self) -> Footprint:
        """Assume the worst: the launch updates each tensor, and whatever an integer among its arguments points to."""
        footprint = Footprint(steers_itself=True, has_atomics=True)
        for name, value in self.pointers:
            self._add_argument(footprint, name, value)
        tables = [tensor for tensor in self._tensors.values() if _is_of_64_bit_integers(tensor)]
        numbers = [*self._integers, *(number for table in tables for number in _large_numbers(table))]
        self._add_allocations(footprint, [number for number in numbers if number >= _SURELY_AN_ADDRESS], set())
        footprint.read.update(footprint.written)
        return footprint

    def by_accesses(self, accesses: Accesses) -> Footprint:
        """Return just the memory that the kernel's IR reads and writes."""
        footprint = Footprint(self._arguments_at(accesses.read), has_atomics=bool(accesses.atomic))
        footprint.reads_elsewhere = self._has_other_memory(accesses.read)
        for place in accesses.written:
            if place.kind == "argument":
                self._add_argument(footprint, *self.pointers[place.pointer], accesses.types_stored_in([place]))
        # Through DLPack a part of a storage is a storage too, and a kernel can reach past it as past a view.
        extents = set(map(snapshots.extent_of, footprint.written.values()))
        for name, tensor in self._tensors.items():
            if snapshots.extent_of(tensor) not in extents and _overlaps(tensor, footprint.written.values()):
                footprint.written[name] = tensor
        if indirect := [place for place in accesses.written if place.kind != "argument"]:
            self._add_indirect(footprint, indirect, accesses)
        steering = self._arguments_at(accesses.steering).values()
        footprint.steers_itself = any(_overlaps(tensor, steering) for tensor in footprint.written.values())
        footprint.steers_itself |= self._has_other_memory(accesses.steering)
        return footprint

    def _arguments_at(self, places: Iterable[Place]) -> dict[str, Tensor]:
        names = {self.pointers[place.pointer][0] for place in places if place.kind == "argument"}
        return {name: tensor for name, tensor in self._tensors.items() if name in names}

    def _has_other_memory(self, places: Iterable[Place]) -> bool:
        """Say whether any of these places lies outside the torch tensors among the arguments."""
        return any(place.kind != "argument" or _foreign_address(self.pointers[place.pointer][1]) for place in places)

    def _add_argument(self, footprint: Footprint, name: str, value: object, types: Collection[str] = ()) -> None:
        """Count an argument as written, with values of these types of the IR."""
        if name in self._tensors:
            tensor = self._tensors[name]
            # A buffer of bytes may hold floats, whose rounding would pass for a large difference.
            may_hold_floats = not tensor.is_floating_point() and not tensor.is_complex() and tensor.is_contiguous()
            retyped = _as_type(tensor, {kind for kind in types if "f" in kind}) if may_hold_floats else None
            footprint.written[name] = tensor if retyped is None else retyped
        elif (address := _foreign_address(value)) and not self._add_allocations(footprint, [address], types):
            footprint.unfound.add(f"{name}, which is no torch tensor")

    def _add_indirect(self, footprint: Footprint, places: Sequence[Place], accesses: Accesses) -> None:
        """Add the memory that the kernel writes through addresses, which it loads or is given as integers."""
        numbers: list[int] = []
        holders = {self.pointers[place.pointer][0] for place in places if place.pointer >= 0}
        is_followed = not holders & footprint.written.keys()  # or else the kernel makes the addresses itself
        for place in places:
            if place.kind == "scalar":
                numbers += [*self._integers, *accesses.constants]
            elif place.kind == "unknown":
                is_followed = False
            else:
                name, holder = self.pointers[place.pointer]
                numbers += _addresses_in(self._tensors.get(name, holder), place)
        found = self._add_allocations(footprint, numbers, accesses.types_stored_in(places))
        is_one_missing = any(number >= _SURELY_AN_ADDRESS for number in set(numbers) - found)
        if not is_followed or is_one_missing or (accesses.has_foreign_pointers and not found):
            source = f"the addresses in {', '.join(sorted(holders))}" if holders else "an address that it computes"
            footprint.unfound.add(f"the memory at {source}")

    def _add_allocations(self, footprint: Footprint, numbers: Iterable[int], types: Collection[str]) -> set[int]:
        """Count the allocations that hold these addresses as written. Return the addresses that were found."""
        addresses = {number for number in numbers if number >= _LOWEST_ADDRESS}
        found = allocations.holding(addresses, self._tensors.values())
        for content in found.values():
            name = f"the tensor at {content.data_ptr():#x}"
            typed = _as_type(content, types)
            footprint.written[name] = content if typed is None else typed
            if typed is None:
                footprint.untyped.add(name)
        return set(found)


def _foreign_address(value: object) -> int:
    """Return the address of a pointer argument that is no torch tensor, or 0 if it has no memory."""
    if hasattr(value, "untyped_storage") or not hasattr(value, "data_ptr"):
        return 0
    address = int(value.data_ptr())
    return address if address >= _LOWEST_ADDRESS else 0


def _addresses_in(holder: object, place: Place) -> list[int]:
    """Return the numbers in a table, or the address with which each raw TMA descriptor begins."""
    if hasattr(holder, "tma_desc_cpu_ptr"):
        return [ctypes.c_int64.from_address(holder.tma_desc_cpu_ptr()).value]
    if not snapshots.has_memory(holder):
        return []
    words = holder if holder.element_size() == 8 else _as_type(holder, ["i64"])
    holds_offsets = place.kind == "table" and holder.element_size() not in (1, 8)  # too narrow for addresses
    if words is None or holds_offsets:
        return []
    return _large_numbers(words.flatten()[::_TMA_DESCRIPTOR_WORDS] if place.kind == "descriptor" else words)


def _is_of_64_bit_integers(tensor: Tensor) -> bool:
    return str(tensor.dtype).endswith("int64")


def _large_numbers(table: Tensor) -> list[int]:
    numbers = table.view(sys.modules["torch"].int64).cpu()
    return list(numbers[numbers >= _LOWEST_ADDRESS].unique().tolist())


def _as_type(tensor: Tensor, types: Collection[str]) -> Tensor | None:
    """Return a tensor's bytes as the one type that the IR names. Return None if there is no such view."""
    if len(types) != 1:
        return None
    (name,) = types
    dtype = getattr(sys.modules["torch"], _TORCH_TYPES.get(name, ""), None)
    size = tensor.numel() * tensor.element_size()
    offset = tensor.storage_offset() * tensor.element_size()
    if dtype is None or size % dtype.itemsize or offset % dtype.itemsize:
        return None
    return tensor.flatten().view(dtype)


def _overlaps(tensor: Tensor, others: Iterable[Tensor]) -> bool:
    """Say whether a tensor's storage shares a byte with another's. A kernel can reach past a view."""
    start, size = snapshots.extent_of(tensor)
    extents = map(snapshots.extent_of, others)
    return any(start < other_start + other_size and other_start < start + size for other_start, other_size in extents)
