"""What a kernel does to memory, as its IR tells."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Place:
    """Memory that a kernel can reach. `pointer` counts the kernel's pointer and descriptor parameters from 0.

    - "argument": the memory of that parameter.
    - "table": memory whose addresses that parameter holds as integers.
    - "descriptor": memory that a raw TMA descriptor in that parameter describes.
    - "scalar": memory whose address is a scalar argument or a constant.
    - "unknown": anything else, such as memory behind a table of tables.
    """

    kind: Literal["argument", "table", "descriptor", "scalar", "unknown"]
    pointer: int = -1


@dataclass(frozen=True)
class Accesses:
    """The places that a kernel may read and write. An atomic update counts as both.

    - `steering` are the places whose contents decide an address, a mask or a branch.
    - `stored_types` has the element type of each store, such as "f16", with its place.
    - `constants` are the integers in the code that are large enough to be addresses.
    - With `has_foreign_pointers`, some pointer is made from integers that come from no pointer argument.
    """

    pointers: int
    read: frozenset[Place]
    written: frozenset[Place]
    atomic: frozenset[Place]
    steering: frozenset[Place]
    stored_types: frozenset[tuple[Place, str]]
    constants: frozenset[int]
    has_foreign_pointers: bool

    def types_stored_in(self, places: Collection[Place]) -> set[str]:
        return {element for place, element in self.stored_types if place in places}

    @property
    def reaches_other_memory(self) -> bool:
        """Whether it may read or write memory that is not among its arguments."""
        return any(place.kind != "argument" for place in self.read | self.written)
