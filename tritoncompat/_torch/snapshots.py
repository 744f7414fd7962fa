"""Copies of a launch's tensors: to put them back, and to compare what two kernels made of them."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tritoncompat._torch import distances
from tritoncompat._torch.distances import Tensor
from tritoncompat.errors import UnsupportedError

# A difference this far below the inputs is rounding, even if the output is no larger, as when a sum cancels.
_CANCELLATION = 1e-4


def is_capturing() -> bool:
    """Say whether the current stream is recording a CUDA graph."""
    torch = sys.modules.get("torch")
    try:
        return torch is not None and bool(torch.cuda.is_current_stream_capturing())
    except RuntimeError:  # a build without CUDA
        return False


class Storage:
    """The bytes behind some arguments, live and as they were.

    Bytes outside all arguments may change too: because the kernel reaches past a view, or because another stream
    writes there. Such a change is the kernel's if the next launch makes it again. If not, it is kept.
    """

    def __init__(self, tensor: Tensor) -> None:
        torch = sys.modules["torch"]
        self.live = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
        self.before = self.live.clone()
        self.word_size = math.gcd(tensor.element_size(), len(self.live), 8)
        self.reached: Tensor | None = None
        """Marks the words outside the arguments that the kernel writes."""
        self._in_doubt: tuple[Tensor, Tensor] | None = None

    @property
    def has_changed(self) -> bool:
        return not self.live.equal(self.before)

    def restore_outside(self, *, is_last: bool) -> None:
        """Undo the changes that are left once the arguments are back. At the last, undo only the kernel's."""
        if is_last and self._in_doubt is not None:
            self._keep(*self._in_doubt)
        if not self.has_changed:
            return
        live, before = self._words(self.live), self._words(self.before)
        changed = live != before
        others = changed if self.reached is None else changed & ~self.reached
        if is_last:
            changed = changed & ~others
        elif self._in_doubt is None and bool(others.any()):
            self._in_doubt = others, live.clone()
        _copy_where(changed, before, live)

    def judge_after_launch(self) -> None:
        if self._in_doubt is not None:
            doubted, values = self._in_doubt
            again = doubted & (self._words(self.live) != self._words(self.before))
            self.reached = again if self.reached is None else self.reached | again
            self._keep(doubted & ~again, values)

    def note_reached(self, content: Tensor) -> None:
        """Count the words that differ in `content` among those that the kernel writes."""
        if not content.equal(self.before):
            changed = self._words(content) != self._words(self.before)
            self.reached = changed if self.reached is None else self.reached | changed

    def _keep(self, marks: Tensor, values: Tensor) -> None:
        self._in_doubt = None
        for content in (self.live, self.before):
            _copy_where(marks, values, self._words(content))

    def _words(self, content: Tensor) -> Tensor:
        return content.view(distances.integer_type(self.word_size))


Outputs = dict[Storage, Tensor]
"""The bytes of each storage that a launch has changed."""


@dataclass(frozen=True)
class View:
    """A tensor argument."""

    name: str
    tensor: Tensor
    storage: Storage

    @property
    def tolerance(self) -> float:
        return distances.tolerance(distances.comparable_type(self.tensor.dtype))

    def bytes_in(self, content: Tensor) -> Tensor:
        """Return the argument's part of its storage's bytes, with each element once."""
        tensor, size = self.tensor, self.tensor.element_size()
        dimensions = [(length, step * size) for length, step in zip(tensor.shape, tensor.stride(), strict=True)]
        lengths, steps = zip(*(each for each in dimensions if each[1] or not each[0]), (size, 1), strict=True)
        return content.as_strided(lengths, steps, tensor.storage_offset() * size)

    def elements_in(self, content: Tensor) -> Tensor:
        """Return the argument's values, and those past it that the kernel is known to write."""
        storage, kind = self.storage, distances.comparable_type(self.tensor.dtype)
        own = self.bytes_in(content).reshape(-1)
        if storage.reached is not None and storage.word_size % kind.itemsize == 0:
            own = sys.modules["torch"].cat([own, content.view(-1, storage.word_size)[storage.reached].view(-1)])
        return own.view(kind)


class Snapshot:
    """The storages behind a launch's arguments, as they are now. Arguments may share one, or overlap through two."""

    def __init__(self, named: Mapping[str, object]) -> None:
        self.views: list[View] = []
        storages: dict[tuple[int, int], Storage] = {}
        for name, tensor in (pair for argument, value in named.items() for pair in _tensors(argument, value)):
            place = tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes()
            if place[1]:
                storages[place] = storages.get(place) or Storage(tensor)
                self.views.append(View(name, tensor, storages[place]))
        self._storages = list(storages.values())

    def restore(self, *, is_last: bool = False) -> None:
        changed = [storage for storage in self._storages if storage.has_changed]
        for view in self.views:
            if view.storage in changed:
                view.bytes_in(view.storage.live).copy_(view.bytes_in(view.storage.before))
        for storage in self._storages if is_last else changed:
            storage.restore_outside(is_last=is_last)

    def outputs(self) -> Outputs:
        """Call this after each launch."""
        for storage in self._storages:
            storage.judge_after_launch()
        return {storage: storage.live.clone() for storage in self._storages if storage.has_changed}

    def adopt(self, outputs: Outputs) -> None:
        """Take the outputs of a launch that another process has made, where only the kernel can have written."""
        for storage, content in outputs.items():
            outside = content.clone()
            for view in (view for view in self.views if view.storage is storage):
                view.bytes_in(outside).copy_(view.bytes_in(storage.before))
            storage.note_reached(outside)

    def distance(
        self, view: View, first: Outputs, second: Outputs, *, in_any_order: bool, is_strict: bool = False
    ) -> float:
        """Return how far two results are apart, relative to their size, over the elements that either has written.

        Unless it `is_strict`, a difference far below the inputs counts as none.
        """
        before = view.storage.before
        one, other = first.get(view.storage, before), second.get(view.storage, before)
        if one is other or one.equal(other):
            return 0.0
        start, one, other = (view.elements_in(content) for content in (before, one, other))
        inputs = [each for each in self.views if each.storage not in first and each.storage not in second]
        sizes = [distances.typical_size(each.elements_in(each.storage.before)) for each in inputs]
        floor = _CANCELLATION * min((size for size in sizes if 0 < size < math.inf), default=0.0)
        distance = distances.between(start, one, other, floor=0.0 if is_strict else floor)
        if in_any_order and distance > view.tolerance:
            distance = min(distance, distances.between_sorted(start, one, other))
        return distance


def _copy_where(marks: Tensor, source: Tensor, target: Tensor) -> None:
    sys.modules["torch"].where(marks, source, target, out=target)


def _tensors(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from _tensors(f"{name}[{index}]", item)
    elif hasattr(value, "untyped_storage") and not value.is_meta:
        yield name, value.detach()
    elif hasattr(value, "base") and (hasattr(value, "block_shape") or hasattr(value, "data_ptr")):
        yield from _tensors(name, value.base)  # a descriptor, or a reinterpreted tensor
    elif hasattr(value, "data_ptr"):
        raise UnsupportedError(f"{name} is no torch tensor with data")
