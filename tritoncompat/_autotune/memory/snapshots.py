"""Copies of a launch's tensors: to put them back, and to compare what two kernels made of them.

Work beside a program's launches without torch taking that work for a part of the program.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import math
import sys
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tritoncompat._autotune.memory import allocations, distances
from tritoncompat._autotune.memory.distances import Tensor

# A difference this far below the inputs is rounding, even if the output is no larger, as when a sum cancels.
_CANCELLATION = 1e-4


T = TypeVar("T")


def untraced(function: Callable[..., T]) -> Callable[..., T]:
    """Return a function that Dynamo does not follow, where a launch has broken its graph."""
    disabled = functools.cache(lambda disable: disable(function))

    def call(*args: object) -> T:
        disable = getattr(sys.modules.get("torch._dynamo"), "disable", None)
        result: T = (function if disable is None else disabled(disable))(*args)
        return result

    return call


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hide the block's operators from the program's modes. Selective checkpointing, for one, counts them."""
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    modes = importlib.import_module("torch.utils._python_dispatch")
    with modes._disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
        yield


def is_capturing() -> bool:
    """Say whether the current stream is recording a CUDA graph."""
    torch = sys.modules.get("torch")
    try:
        return torch is not None and bool(torch.cuda.is_current_stream_capturing())
    except RuntimeError:  # a build without CUDA
        return False


class Storage:
    """The bytes behind some arguments, live and as they were.

    `reached` marks the words outside the arguments that the kernel is known to write, as it does past a view.
    """

    def __init__(self, tensor: Tensor) -> None:
        self.live = allocations.bytes_of(tensor)
        self.before = self.live.clone()
        self.word_size = math.gcd(tensor.element_size(), len(self.live), 8)
        self.reached: Tensor | None = None

    @property
    def has_changed(self) -> bool:
        return not distances.are_equal(self.live, self.before)

    def changed_words(self) -> Tensor:
        return self._words(self.live) != self._words(self.before)

    def restore_reached(self) -> None:
        if self.reached is not None:
            _copy_where(self.reached, self._words(self.before), self._words(self.live))

    def note_reached(self, content: Tensor) -> None:
        """Count the words that differ in `content` among those that the kernel writes."""
        if not distances.are_equal(content, self.before):
            self.mark_reached(self._words(content) != self._words(self.before))

    def mark_reached(self, marks: Tensor) -> None:
        self.reached = marks if self.reached is None else self.reached | marks

    def take_out(self, marks: Tensor) -> Tensor:
        """Undo the changes to the marked words, and return the values that they had."""
        live = self._words(self.live)
        values = live[marks]
        live[marks] = self._words(self.before)[marks]
        return values

    def keep(self, marks: Tensor, values: Tensor) -> None:
        """Give the marked words these values, also in the copy."""
        for content in (self.live, self.before):
            self._words(content)[marks] = values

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

    @property
    def is_whole_storage(self) -> bool:
        """Whether each byte of the storage belongs to one of the tensor's elements."""
        tensor = self.tensor
        by_stride = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
        has_all_bytes = tensor.numel() * tensor.element_size() == extent_of(tensor)[1]
        return bool(has_all_bytes and tensor.permute(by_stride).is_contiguous())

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
    """The storages behind some tensors, as they were when each was added. Tensors may share one, or overlap.

    `inputs` are further tensors that the kernel only reads. They are not copied, and give the scale of its rounding.
    """

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.views: list[View] = []
        self.inputs: Sequence[Tensor] = ()
        self._storages: dict[tuple[int, int], Storage] = {}
        self._sizes: dict[int, float] = {}
        for name, tensor in tensors.items():
            self.add(name, tensor)

    @property
    def size(self) -> int:
        """The bytes that the copies take."""
        return sum(size for _, size in self._storages)

    def has_storage_of(self, tensor: Tensor) -> bool:
        return extent_of(tensor) in self._storages

    @unobserved()
    def add(self, name: str, tensor: Tensor) -> None:
        extent = extent_of(tensor)
        if extent[1] and not any(view.name == name for view in self.views):
            if extent not in self._storages:
                self._storages[extent] = Storage(tensor)
            self.views.append(View(name, tensor.detach(), self._storages[extent]))
            self._wait()

    @unobserved()
    def restore_views(self, names: Container[str] | None = None) -> None:
        """Put back the tensors' own elements, or those of the named ones."""
        self._wait()
        for view in self.views:
            if names is None or view.name in names:
                view.bytes_in(view.storage.live).copy_(view.bytes_in(view.storage.before))
                view.storage.restore_reached()
        self._wait()

    def restore(self, relaunch: Callable[[], object] | None = None) -> None:
        """Undo what launches have done.

        Bytes outside all tensors may have changed too: because the kernel reaches past a view, or because another
        thread has written there. Such a change is the kernel's if `relaunch` makes it again, and is kept if not.
        Without `relaunch`, it is undone.
        """
        if not self.views:
            return
        self.restore_views()
        with unobserved():
            whole = {view.storage for view in self.views if view.is_whole_storage}
            changed = [storage for storage in self._storages.values() if storage not in whole and storage.has_changed]
            in_doubt = {storage: storage.changed_words() for storage in changed}
            values = {storage: storage.take_out(marks) for storage, marks in in_doubt.items()}
        if not in_doubt:
            return
        try:
            if relaunch is not None:
                relaunch()
        finally:
            with unobserved():
                for storage, marks in in_doubt.items():
                    again = marks if relaunch is None else marks & storage.changed_words()
                    storage.mark_reached(again)
                    storage.keep(marks & ~again, values[storage][~again[marks]])
            self.restore_views()

    @unobserved()
    def outputs(self) -> Outputs:
        """Return a copy of each storage that has changed."""
        return {storage: live.clone() for storage, live in self.live_outputs().items()}

    @unobserved()
    def live_outputs(self) -> Outputs:
        """Return each storage that has changed. They are no copies, and so hold only until the next `restore`."""
        return {storage: storage.live for storage in self._storages.values() if storage.has_changed}

    def adopt(self, outputs: Outputs) -> None:
        """Take the outputs of a launch that another process has made, where only the kernel can have written."""
        for storage, content in outputs.items():
            outside = content.clone()
            for view in (view for view in self.views if view.storage is storage):
                view.bytes_in(outside).copy_(view.bytes_in(storage.before))
            storage.note_reached(outside)

    @unobserved()
    def distance(
        self, view: View, first: Outputs, second: Outputs, *, in_any_order: bool, is_strict: bool = False
    ) -> float:
        """Return how far two results are apart, relative to their size, over the elements that either has written.

        Unless it `is_strict`, a difference far below the inputs counts as none.
        """
        before = view.storage.before
        one, other = first.get(view.storage, before), second.get(view.storage, before)
        if one is other or distances.are_equal(one, other):
            return 0.0
        start, one, other = (view.elements_in(content) for content in (before, one, other))
        floor = 0.0 if is_strict else _CANCELLATION * self._smallest_input(first, second)
        distance = distances.between(start, one, other, floor=floor)
        if in_any_order and distance > view.tolerance:
            distance = min(distance, distances.between_sorted(start, one, other))
        return distance

    def _wait(self) -> None:
        """Copies on one GPU keep their place among its launches. Those of pinned memory or of another GPU do not."""
        torch = sys.modules.get("torch")
        if torch is None or not torch.cuda.is_initialized() or is_capturing():
            return
        current = torch.device("cuda", torch.cuda.current_device())
        devices = {storage.live.device for storage in self._storages.values()}
        if devices - {current}:
            for device in {current, *(device for device in devices if device.type == "cuda")}:
                torch.cuda.synchronize(device)

    def _smallest_input(self, first: Outputs, second: Outputs) -> float:
        """Return the typical size of the smallest tensor that neither launch has changed, or 0."""
        unchanged = [view.tensor for view in self.views if view.storage not in first and view.storage not in second]
        sizes = []
        for tensor in (*self.inputs, *unchanged):
            if id(tensor) not in self._sizes:
                self._sizes[id(tensor)] = distances.typical_size(tensor)
            sizes.append(self._sizes[id(tensor)])
        return min((size for size in sizes if 0 < size < math.inf), default=0.0)


def extent_of(tensor: Tensor) -> tuple[int, int]:
    """Return the address and the size in bytes of a tensor's storage."""
    storage = tensor.untyped_storage()
    return storage.data_ptr(), storage.nbytes()


def _copy_where(marks: Tensor, source: Tensor, target: Tensor) -> None:
    sys.modules["torch"].where(marks, source, target, out=target)
