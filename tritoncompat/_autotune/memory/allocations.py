"""Find the memory behind an address, and how much room there is for copies."""

from __future__ import annotations

import bisect
import contextlib
import gc
import math
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

from tritoncompat._autotune.memory.snapshots import bytes_of, has_memory

if TYPE_CHECKING:
    from torch import Tensor
    from torch import device as TorchDevice

# The files with a control group's limit and its use, for version 2 and version 1.
_CGROUP_FILES = (
    ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.current"),
    ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "/sys/fs/cgroup/memory/memory.usage_in_bytes"),
)


@dataclass(frozen=True)
class _Allocation:
    """A range of addresses. `open` returns it as a tensor of bytes."""

    start: int
    size: int
    open: Callable[[], Tensor]


def holding(addresses: Collection[int], known: Iterable[Tensor]) -> dict[int, Tensor]:
    """Return the bytes of the allocation that holds each address, for those that can be found.

    The `known` tensors are tried first, then torch's allocator, and last all of the program's tensors.
    """
    found: dict[int, Tensor] = {}
    sources = (lambda: _of_tensors(known), _of_allocator, lambda: _of_tensors(gc.get_objects()))
    for list_allocations in sources:
        wanted = sorted(set(addresses) - found.keys())
        if not wanted or "torch" not in sys.modules:
            break
        for allocation in list_allocations():
            if inside := _within(wanted, allocation):
                found.update(dict.fromkeys(inside, allocation.open()))
    return found


def _within(addresses: Sequence[int], allocation: _Allocation) -> Sequence[int]:
    """Return those of the sorted addresses that lie in an allocation."""
    first = bisect.bisect_left(addresses, allocation.start)
    end = bisect.bisect_left(addresses, allocation.start + allocation.size)
    return addresses[first:end]


def _of_tensors(values: Iterable[object]) -> list[_Allocation]:
    """Return the storages of those values that are tensors.

    The largest comes last, and so has the last word, since through DLPack a part of a storage can be a storage too.
    """

    def allocation_of(tensor: Tensor) -> _Allocation:
        storage = tensor.untyped_storage()
        return _Allocation(storage.data_ptr(), storage.nbytes(), lambda: bytes_of(tensor))

    return sorted((allocation_of(value) for value in values if has_memory(value)), key=lambda each: each.size)


def _of_allocator() -> Iterator[_Allocation]:
    """Yield the blocks of torch's caching allocator, which has those that only C++ refers to as well."""
    torch = sys.modules["torch"]
    if not torch.cuda.is_initialized() or torch.cuda.get_allocator_backend() != "native":
        return

    def allocation_at(start: int, size: int, device: int) -> _Allocation:
        interface = {"shape": (size,), "typestr": "|u1", "data": (start, False), "version": 2}
        block = SimpleNamespace(__cuda_array_interface__=interface)
        return _Allocation(start, size, lambda: torch.as_tensor(block, device=torch.device("cuda", device)))

    for segment in torch.cuda.memory_snapshot():
        start = segment["address"]
        for block in segment["blocks"]:
            if block["state"] == "active_allocated":
                yield allocation_at(start, block["size"], segment["device"])
            start += block["size"]


def room(device: TorchDevice) -> float:
    """Return the bytes that can still be allocated on a device, or infinity if that is unknown."""
    torch = sys.modules["torch"]
    if device.type == "cpu":
        return host_room()
    if device.type != "cuda":
        return math.inf
    free, _ = torch.cuda.mem_get_info(device)
    return float(free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device))


def host_room() -> float:
    """Return the free bytes of the host's memory. Trying is no test: Linux grants more, then kills the process."""
    amounts = [math.inf]
    with contextlib.suppress(OSError):
        lines = Path("/proc/meminfo").read_text().splitlines()
        amounts += [int(line.split()[1]) * 1024 for line in lines if line.startswith("MemAvailable:")]
    for limit, usage in _CGROUP_FILES:
        with contextlib.suppress(OSError, ValueError):  # there is no such group, or its limit is "max"
            statistics = dict(map(str.split, Path(limit).with_name("memory.stat").read_text().splitlines()))
            reclaimable = int(statistics.get("inactive_file", 0))
            amounts.append(int(Path(limit).read_text()) - int(Path(usage).read_text()) + reclaimable)
    return min(amounts)


def release_cached() -> None:
    """Hand the memory that torch keeps for reuse back to the driver."""
    torch = sys.modules["torch"]
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
