"""The registers that a thread takes and the 4-byte words that it spills, as a launch's `n_regs` and `n_spills`."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

# Attributes in a cubin's `.nv.info` section. Each holds a function's symbol and a count.
_REGISTER_COUNT = 0x2F
_MIN_STACK_SIZE = 0x12
# The format of an attribute that is followed by a payload of its own size.
_HAS_PAYLOAD = 4

# Offsets in the header of a 64-bit ELF file: of the table of sections, and of the size and count of its entries.
_SECTION_TABLE = 0x28
_SECTION_SIZES = 0x3A


def of(binary: object, assembly: str) -> tuple[int | None, int | None]:
    """Return the registers and the spills, from AMD's assembly or NVIDIA's cubin. Each is None if that does not say."""
    vector_registers = re.search(r"\.vgpr_count:\s*(\d+)", assembly)
    if vector_registers:
        scratch = re.search(r"\.private_segment_fixed_size:\s*(\d+)", assembly)
        return int(vector_registers[1]), int(scratch[1]) // 4 if scratch else None
    if not isinstance(binary, bytes) or not binary.startswith(b"\x7fELF\x02"):
        return None, None
    largest: dict[int, int] = {}
    for attribute, count in _attributes(_section(binary, b".nv.info")):
        largest[attribute] = max(largest.get(attribute, 0), count)
    stack = largest.get(_MIN_STACK_SIZE)
    return largest.get(_REGISTER_COUNT), None if stack is None else stack // 4


def _section(elf: bytes, name: bytes) -> bytes:
    """Return the content of the section with this name, or nothing."""
    (table,) = struct.unpack_from("<Q", elf, _SECTION_TABLE)
    entry_size, count, names_index = struct.unpack_from("<HHH", elf, _SECTION_SIZES)
    headers = [struct.unpack_from("<IIQQQQ", elf, table + index * entry_size) for index in range(count)]
    _, _, _, _, names, _ = headers[names_index]
    for name_offset, _, _, _, offset, size in headers:
        if elf.startswith(name + b"\0", names + name_offset):
            return elf[offset : offset + size]
    return b""


def _attributes(info: bytes) -> Iterator[tuple[int, int]]:
    """Yield each attribute of a `.nv.info` section that holds a count, with that count."""
    position = 0
    while position + 4 <= len(info):
        form, attribute, size = struct.unpack_from("<BBH", info, position)
        position += 4
        if form == _HAS_PAYLOAD:
            if size == 8:
                yield attribute, struct.unpack_from("<I", info, position + 4)[0]
            position += size
