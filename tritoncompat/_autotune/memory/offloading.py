"""Protect a storage that is too large to be copied on its device: copy it to the host, and find what has changed."""

from __future__ import annotations

import itertools
import sys
from typing import TYPE_CHECKING

from tritoncompat._autotune.memory import allocations

if TYPE_CHECKING:
    from torch import Tensor

_CHUNK_BYTES = 2**26
_HOST_RESERVE_BYTES = 2**31
BLOCK_BYTES = 2**16


class HostCopy:
    """A copy of some bytes in the host's memory. Zeros, of which a new cache consists, take no room.

    Raises `MemoryError` if the host has too little.
    """

    def __init__(self, live: Tensor) -> None:
        self._chunks = [(chunk, _on_host(chunk) if chunk.max() else None) for chunk in live.split(_CHUNK_BYTES)]

    def restore(self) -> None:
        for live, before in self._chunks:
            if before is None:
                live.zero_()
            else:
                live.copy_(before)


def _on_host(chunk: Tensor) -> Tensor:
    if allocations.host_room() < _HOST_RESERVE_BYTES:
        raise MemoryError("The host has no room for the copy.")
    return chunk.to("cpu", copy=True)


class Checksums:
    """The sum of each block of some bytes. Sums can miss a change, so they only choose what to compare."""

    def __init__(self, live: Tensor) -> None:
        self._live = live
        self._before = self._sums()

    def changed_parts(self) -> list[Tensor]:
        """Return each run of blocks that has changed, as a tensor whose storage is just that run."""
        torch = sys.modules["torch"]
        changed = (self._sums() != self._before).nonzero().flatten().tolist()
        parts = []
        # Within a run, a block's number and its position in the list are the same distance apart.
        for _, run in itertools.groupby(enumerate(changed), key=lambda pair: pair[1] - pair[0]):
            blocks = [block for _, block in run]
            parts.append(torch.from_dlpack(self._live[blocks[0] * BLOCK_BYTES : (blocks[-1] + 1) * BLOCK_BYTES]))
        return parts

    def _sums(self) -> Tensor:
        torch = sys.modules["torch"]
        whole_blocks = len(self._live) // BLOCK_BYTES * BLOCK_BYTES
        words = self._live[:whole_blocks].view(torch.int64).view(-1, BLOCK_BYTES // 8)
        rest = self._live[whole_blocks:]
        return torch.cat([words.sum(1), rest.sum().reshape(1)])
