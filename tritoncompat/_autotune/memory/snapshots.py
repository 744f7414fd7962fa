"""Copy the storages behind a launch's tensors, to put them back and to compare what two kernels made of them.

All of this happens beside the program's own work, so it is hidden from torch's modes, autograd and Dynamo.
"""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ParamSpec, TypeGuard, TypeVar

from tritoncompat._autotune.memory import distances
from tritoncompat._base.inventory import torch_names
from tritoncompat._base.messages import Warnings

if TYPE_CHECKING:
    from torch import Tensor

P = ParamSpec("P")
R = TypeVar("R")

Extent = tuple[int, int]
"""The address and the size in bytes of a storage."""

# A difference this far below the inputs is rounding, even if the output is no larger, as when a sum cancels.
_CANCELLATION = 1e-4

_warnings = Warnings()


def untraced(function: Callable[P, R]) -> Callable[P, R]:
    """Keep Dynamo out of a function and all that it calls.

    After a graph break at a launch, Dynamo goes on tracing each frame that holds a tensor, and fails on ours.
    """
    disabled: Callable[P, R] | None = None

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal disabled
        if disabled is None and "torch._dynamo" in sys.modules:
            disabled = sys.modules["torch"].compiler.disable(function)
        return (disabled or function)(*args, **kwargs)

    return call


def has_memory(value: object) -> TypeGuard[Tensor]:
    """Say whether a value is a torch tensor with data of its own."""
    torch = sys.modules.get("torch")
    if torch is None or not issubclass(type(value), torch.Tensor):  # `isinstance` would load a lazy object
        return False
    tensor: Tensor = value
    try:
        storage = tensor.untyped_storage()
        return bool(storage.device.type != "meta" and storage.nbytes() and storage.data_ptr())
    except RuntimeError:  # it is sparse, or a wrapper such as DTensor
        return False


def extent_of(tensor: Tensor) -> Extent:
    storage = tensor.untyped_storage()
    return storage.data_ptr(), storage.nbytes()


def bytes_of(tensor: Tensor) -> Tensor:
    """Return a tensor's whole storage as bytes. Writing them leaves the tensor's version counter alone."""
    torch = sys.modules["torch"]
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def is_capturing() -> bool:
    """Say whether the current stream is recording a CUDA graph, in which nothing can be read or waited for."""
    torch = sys.modules.get("torch")
    try:
        return torch is not None and bool(torch.cuda.is_current_stream_capturing())
    except RuntimeError:  # torch was built without CUDA
        return False


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hide the block's operators from the program's modes. Selective checkpointing, for one, counts them."""
    torch = sys.modules.get("torch")
    with contextlib.ExitStack() as stack:
        if torch is not None:
            try:
                from torch._C import DisableTorchFunction
                from torch.utils._python_dispatch import _disable_current_modes
            except ImportError:
                _warnings.warn(torch_names.HIDDEN_COPIES.notice(), once="modes")
            else:
                stack.enter_context(_disable_current_modes())
                stack.enter_context(DisableTorchFunction())
            stack.enter_context(torch.no_grad())
        yield


class Storage:
    """The bytes behind some arguments: `live` as they are now, and `before` as they were.

    `reached` marks the words outside the arguments that the kernel is known to write, as it does past a view. A word
    has the size of an element, where the storage allows that.
    """

    def __init__(self, tensor: Tensor) -> None:
        self.live = bytes_of(tensor)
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
            live = self._words(self.live)
            sys.modules["torch"].where(self.reached, self._words(self.before), live, out=live)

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


Outputs = dict[Storage, "Tensor"]
"""The bytes of each storage that a launch has changed."""


@dataclass(frozen=True)
class View:
    """A tensor argument, with the storage in which it lies."""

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
        size = self.tensor.element_size()
        lengths = []
        steps = []
        for length, step in zip(self.tensor.shape, self.tensor.stride(), strict=True):
            is_broadcast = step == 0 and length > 0
            if not is_broadcast:
                lengths.append(length)
                steps.append(step * size)
        # The last dimension goes through the bytes of one element.
        return content.as_strided([*lengths, size], [*steps, 1], self.tensor.storage_offset() * size)

    def elements_in(self, content: Tensor) -> Tensor:
        """Return the argument's values, and those past it that the kernel is known to write."""
        storage = self.storage
        kind = distances.comparable_type(self.tensor.dtype)
        own = self.bytes_in(content).reshape(-1)
        if storage.reached is not None and storage.word_size % kind.itemsize == 0:
            beyond = content.view(-1, storage.word_size)[storage.reached].view(-1)
            own = sys.modules["torch"].cat([own, beyond])
        return own.view(kind)


class Snapshot:
    """The storages behind some tensors, as they were when each was added. Tensors may share one, or overlap.

    `inputs` are further tensors that the kernel only reads. They are not copied, and give the scale of its rounding.
    """

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.views: list[View] = []
        self.inputs: Sequence[Tensor] = ()
        self._storages: dict[Extent, Storage] = {}
        self._typical_sizes: dict[int, float] = {}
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
        """Copy a tensor's storage, unless it is empty or has been copied already."""
        extent = extent_of(tensor)
        _, size = extent
        if size == 0 or any(view.name == name for view in self.views):
            return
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
            for view in self.views:
                if view.storage is storage:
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
        one = first.get(view.storage, before)
        other = second.get(view.storage, before)
        if one is other or distances.are_equal(one, other):
            return 0.0
        start, one, other = (view.elements_in(content) for content in (before, one, other))
        floor = 0.0 if is_strict else _CANCELLATION * self._smallest_input(first, second)
        distance = distances.between(start, one, other, floor=floor)
        if in_any_order and distance > view.tolerance:
            distance = min(distance, distances.between_sorted(start, one, other))
        return distance

    def _wait(self) -> None:
        """Wait for the GPUs if a storage is pinned or on another GPU, where a copy is not ordered among launches."""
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
            if id(tensor) not in self._typical_sizes:
                self._typical_sizes[id(tensor)] = distances.typical_size(tensor)
            sizes.append(self._typical_sizes[id(tensor)])
        return min((size for size in sizes if 0 < size < math.inf), default=0.0)
