"""Save the memory behind a launch's tensors as a safetensors file, and load it. Views and aliases are kept."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

from tritoncompat._tools.cases import cases
from tritoncompat.errors import UnsupportedError

if TYPE_CHECKING:
    from torch import Tensor

# A copy starts and ends at a multiple of this, so that each address keeps its alignment and any type divides the size.
_ALIGNMENT = 128


class Memory:
    """Lays out live tensors, given by name. Storages that overlap, as through DLPack, become one."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        for name, tensor in tensors.items():
            if not hasattr(tensor, "untyped_storage") or tensor.is_meta:
                raise UnsupportedError(f"{name} is no torch tensor with data")
        self._regions = _regions(tensors)
        self.storages = [region.layout() for region in self._regions]
        self.tensors = {
            name: region.layout_of(tensor, index)
            for index, region in enumerate(self._regions)
            for name, tensor in region.tensors.items()
        }

    def copy(self) -> dict[str, Tensor]:
        """Return the bytes of each storage as they are now, in the host's memory."""
        return {str(index): region.copy() for index, region in enumerate(self._regions)}


class _Region:
    """A range of addresses on one device, with the tensors whose storages lie in it."""

    def __init__(self, first: Tensor) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._device = first.device
        self._is_pinned = first.device.type == "cpu" and first.is_pinned()
        self._origin = _start(first) // _ALIGNMENT * _ALIGNMENT
        self._end = _start(first)

    def overlaps(self, tensor: Tensor) -> bool:
        """Say whether a tensor belongs here. It must not start before those that have been added."""
        return tensor.device == self._device and _start(tensor) < self._end

    def add(self, name: str, tensor: Tensor) -> None:
        self.tensors[name] = tensor
        self._end = max(self._end, _start(tensor) + tensor.untyped_storage().nbytes())

    def layout(self) -> cases.StorageLayout:
        return cases.StorageLayout(padded(self._end - self._origin), "pinned" if self._is_pinned else self._device.type)

    def layout_of(self, tensor: Tensor, index: int) -> cases.TensorLayout:
        offset = (_start(tensor) - self._origin) // tensor.element_size() + int(tensor.storage_offset())
        dtype = str(tensor.dtype).removeprefix("torch.")
        return cases.TensorLayout(index, dtype, list(tensor.shape), list(tensor.stride()), offset)

    def copy(self) -> Tensor:
        torch = _torch()
        content: Tensor = torch.zeros(self.layout().size, dtype=torch.uint8, device="cpu")
        one_for_each_storage = {(_start(each), each.untyped_storage().nbytes()): each for each in self.tensors.values()}
        for (start, size), tensor in one_for_each_storage.items():
            live = torch.empty(0, dtype=torch.uint8, device=self._device).set_(tensor.untyped_storage())
            offset = start - self._origin
            content[offset : offset + size].copy_(live)
        return content


def _regions(tensors: Mapping[str, Tensor]) -> list[_Region]:
    regions: list[_Region] = []
    for name in sorted(tensors, key=lambda name: (str(tensors[name].device), _start(tensors[name]))):
        if not regions or not regions[-1].overlaps(tensors[name]):
            regions.append(_Region(tensors[name]))
        regions[-1].add(name, tensors[name])
    return regions


def padded(size: int) -> int:
    """Round a size up to the alignment. No storage is empty."""
    return max((size + _ALIGNMENT - 1) // _ALIGNMENT, 1) * _ALIGNMENT


def save(contents: Mapping[str, Tensor], path: str) -> None:
    safetensors = importlib.import_module("safetensors.torch")
    safetensors.save_file({name: each.cpu() for name, each in contents.items()}, path)


def read(path: str) -> dict[str, Tensor]:
    """Return a file's tensors in the host's memory, where they outlast the file."""
    return {name: each.clone() for name, each in importlib.import_module("safetensors.torch").load_file(path).items()}


def load(case: cases.Case, path: str) -> list[Tensor]:
    """Return a case's storages, each where the program had it."""
    contents = read(path)
    return [
        contents[str(index)].pin_memory() if each.place == "pinned" else contents[str(index)].to(each.place)
        for index, each in enumerate(case.storages)
    ]


def without_data(case: cases.Case) -> list[Tensor]:
    return [_torch().empty(each.size, dtype=_torch().uint8, device="meta") for each in case.storages]


def views(case: cases.Case, storages: Sequence[Tensor]) -> dict[str, Tensor]:
    return {
        name: storages[each.storage]
        .view(getattr(_torch(), each.dtype))
        .as_strided(each.shape, each.strides, each.offset)
        for name, each in case.tensors.items()
    }


def scratch(size: int, alignment: int, stream: object) -> Tensor:
    """Allocate the memory that Triton asks for when a kernel makes descriptors."""
    memory: Tensor = _torch().empty(size, dtype=_torch().int8, device="cuda")
    return memory


def _start(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _torch() -> ModuleType:
    """Import torch only when it is needed. A comparison with no GPU loads this module too."""
    return importlib.import_module("torch")
