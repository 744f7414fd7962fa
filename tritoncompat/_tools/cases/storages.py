"""The memory behind a launch's tensors, as a safetensors file and back. Views and aliases stay what they were."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

from tritoncompat._autotune.memory.distances import Tensor
from tritoncompat._tools.cases import cases
from tritoncompat.errors import UnsupportedError

# A copy starts and ends at a multiple of this, so that each address keeps its alignment and any type divides the size.
_ALIGNMENT = 128


class Memory:
    """Lays out live tensors, given by name. Storages that overlap, as through DLPack, become one."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        for name, tensor in tensors.items():
            if not hasattr(tensor, "untyped_storage") or tensor.is_meta:
                raise UnsupportedError(f"{name} is no torch tensor with data")
        self.storages: list[cases.Storage] = []
        self.tensors: dict[str, cases.Tensor] = {}
        self._groups: list[list[Tensor]] = []
        end = 0
        for name, tensor in sorted(tensors.items(), key=lambda pair: (str(pair[1].device), _start(pair[1]))):
            if not self._groups or self._groups[-1][0].device != tensor.device or _start(tensor) >= end:
                self._groups.append([])
                end = 0
            self._groups[-1].append(tensor)
            end = max(end, _start(tensor) + tensor.untyped_storage().nbytes())
            origin = _origin(self._groups[-1])
            place = "pinned" if tensor.device.type == "cpu" and tensor.is_pinned() else tensor.device.type
            self.storages[len(self._groups) - 1 :] = [cases.Storage(padded(end - origin), place)]
            offset = (_start(tensor) - origin) // tensor.element_size() + tensor.storage_offset()
            layout = str(tensor.dtype).removeprefix("torch."), list(tensor.shape), list(tensor.stride()), offset
            self.tensors[name] = cases.Tensor(len(self._groups) - 1, *layout)

    def copy(self) -> dict[str, Tensor]:
        """Return the bytes of each storage as they are now, in the host's memory."""
        torch, copies = _torch(), {}
        for index, (group, storage) in enumerate(zip(self._groups, self.storages, strict=True)):
            copies[str(index)] = copy = torch.zeros(storage.size, dtype=torch.uint8, device="cpu")
            for tensor in {(_start(each), each.untyped_storage().nbytes()): each for each in group}.values():
                live = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
                copy[_start(tensor) - _origin(group) :][: len(live)].copy_(live)
        return copies


def padded(size: int) -> int:
    return max(-(-size // _ALIGNMENT), 1) * _ALIGNMENT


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
    """An allocator for kernels that make descriptors."""
    return _torch().empty(size, dtype=_torch().int8, device="cuda")


def _start(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _origin(group: Sequence[Tensor]) -> int:
    return _start(group[0]) // _ALIGNMENT * _ALIGNMENT


def _torch() -> Any:
    return importlib.import_module("torch")
