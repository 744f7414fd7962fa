"""Copy the memory that a tune's trial launches would change, and put it back."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tritoncompat._autotune.memory import allocations, distances, footprint, snapshots
from tritoncompat._autotune.memory.footprint import Footprint
from tritoncompat._autotune.memory.offloading import BLOCK_BYTES, Checksums, HostCopy
from tritoncompat._autotune.memory.snapshots import Extent, Snapshot, unobserved
from tritoncompat._prune.policy import Candidate
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._triton import kernels
from tritoncompat._triton.arguments import leaves
from tritoncompat._triton.compile import accesses
from tritoncompat._triton.protocols import Arguments, ConfigLike
from tritoncompat._triton.tuner.stock import CompileTimeAssertionFailure
from tritoncompat._triton.tuner.timing import is_out_of_memory

if TYPE_CHECKING:
    from torch import Tensor

# A storage is copied on its device if it takes at most this share of the room there. Comparing needs further copies.
_SHARE_OF_ROOM = 1 / 4
# Up to this size it is quicker to try than to ask how much room there is.
_ALWAYS_TRIED_BYTES = 2**24
# After copies of this size, torch's allocator is told to give their memory back.
_RELEASED_BYTES = 2**28


class BackupError(Exception):
    """Memory that a second launch might change can be neither found nor copied. The text says which, and why."""


def untimed_warning(kernel: str, reason: BackupError) -> str:
    return f"{kernel} is launched once, untimed, with the first config that fits: {reason}."


def mark_as_gpu_fault(error: BaseException, config: ConfigLike) -> None:
    """Note on an error that this config has faulted the GPU, which then does no more work and can restore nothing."""
    vars(error)["faulting_config"] = config


def is_gpu_fault(error: BaseException | None) -> bool:
    return hasattr(error, "faulting_config")


class Backup:
    """The copies of one tune, as a context manager.

    A storage is copied on its device where there is room, and otherwise to the host. If the tune `compares` outputs,
    they are copied even where restoring would not need that.
    """

    def __init__(self, *, compares: bool) -> None:
        self._is_uniform = True
        self._compares = compares
        self.footprint = Footprint()
        self._snapshot = Snapshot({})
        self._host_copies: dict[Extent, HostCopy] = {}
        self._checksums: dict[Extent, tuple[str, Tensor, Checksums]] = {}
        self._updated: set[str] = set()
        self._has_left_device = False
        self._are_host_copies_due = False
        self._has_launched = False

    def cover(self, footprint: Footprint, *, is_uniform: bool) -> None:
        """Copy what the launches with this footprint need, or raise `BackupError`.

        `is_uniform` says that they have the same code, arguments and grid. They then write the same elements, so
        memory that is only written needs no copy.
        """
        self._is_uniform &= is_uniform
        self.footprint.update(footprint)
        total = self.footprint
        is_repeatable = self._is_uniform and not total.steers_itself
        if total.unfound and (total.reads_elsewhere or not is_repeatable):
            raise BackupError(f"it writes {min(total.unfound)}, and that cannot be found to be restored")
        self._snapshot.inputs = [tensor for name, tensor in total.read.items() if name not in total.written]
        self._updated = {name for name, tensor in total.written.items() if total.is_updated(tensor)}
        # The smallest go first, so that as many as possible find room on the device.
        for name in sorted(total.written, key=lambda name: total.written[name].untyped_storage().nbytes()):
            tensor = total.written[name]
            is_needed = name in self._updated or not is_repeatable
            if (is_needed or self._compares) and not self._copy_on_device(name, tensor):
                self._cover_large(name, tensor, is_needed=is_needed)

    def rewind(self) -> None:
        """Call this before each timed launch. A counter or a lock must not keep what the last launch left in it."""
        if self.footprint.steers_itself:
            self._snapshot.restore_views(self._updated)

    @contextlib.contextmanager
    def undone(
        self, relaunch: Callable[[], object] | None = None, may_relaunch: Callable[[], bool] = lambda: True
    ) -> Iterator[None]:
        """Undo the launches of the block. `relaunch` makes them again, as `Snapshot.restore` may need."""
        self._has_launched = True
        self._are_host_copies_due = True
        try:
            yield
        except BaseException as error:
            if not is_gpu_fault(error):
                self._snapshot.restore()
            raise
        self._snapshot.restore(relaunch if may_relaunch() else None)

    def to_compare(self, launch: Callable[[], object]) -> Snapshot:
        """Return a snapshot of the outputs. Of a large storage it has the blocks that launches have changed.

        `launch` is called to find those blocks if nothing has been launched yet.
        """
        if any(size <= BLOCK_BYTES for _, size in self._checksums):
            raise MemoryError("There is no room for a copy of one block.")
        if self._checksums and not self._has_launched:
            with self.undone():
                launch()
        large = self._checksums
        self._checksums = {}
        parts = []
        for name, tensor, checksums in large.values():
            dtype = distances.comparable_type(tensor.dtype)
            for part in checksums.changed_parts():
                offset = part.data_ptr() - tensor.untyped_storage().data_ptr()
                parts.append((f"{name} from byte {offset:,} of its storage", part.view(dtype)))
        self._restore_host_copies()
        for name, part in parts:
            self._snapshot.add(name, part)
        return self._snapshot

    def make_room(self) -> bool:
        """Move the copies off the device, between launches. Return False if there are none, or raise `BackupError`."""
        if self._has_left_device or not self._snapshot.size:
            return False
        self._has_left_device = True
        self._snapshot = Snapshot({})
        self._has_launched = False
        self.cover(Footprint(), is_uniform=True)
        return True

    def __enter__(self) -> Backup:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Finish restoring, and free the copies."""
        if not is_gpu_fault(error):
            self._restore_host_copies()
        size = self._snapshot.size
        self.footprint = Footprint()
        self._snapshot = Snapshot({})
        self._has_launched = False
        self._host_copies.clear()
        self._checksums.clear()
        if size > _RELEASED_BYTES and error is None:
            allocations.release_cached()

    def _copy_on_device(self, name: str, tensor: Tensor) -> bool:
        """Copy a tensor's storage on its own device, and return whether there was room."""
        extent = snapshots.extent_of(tensor)
        _, size = extent
        if extent in self._host_copies or extent in self._checksums or self._has_left_device:
            return False
        is_tried = size <= _ALWAYS_TRIED_BYTES or self._snapshot.has_storage_of(tensor)
        if not is_tried and size > _SHARE_OF_ROOM * allocations.room(tensor.device):
            return False
        try:
            self._snapshot.add(name, tensor)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            return False
        return True

    def _cover_large(self, name: str, tensor: Tensor, *, is_needed: bool) -> None:
        """Copy a storage to the host if that `is_needed`, and take its checksums if outputs are compared."""
        extent = snapshots.extent_of(tensor)
        _, size = extent
        problem = f"there is no room for a copy of {name}, which it changes ({size / 2**20:,.0f} MiB)"
        if name in self._updated and self.footprint.steers_itself:  # it would come from the host for each launch
            raise BackupError(problem)
        try:
            with unobserved():
                if is_needed and extent not in self._host_copies:
                    self._host_copies[extent] = HostCopy(snapshots.bytes_of(tensor))
                if self._compares and extent not in self._checksums and name not in self.footprint.untyped:
                    self._checksums[extent] = (name, tensor, Checksums(snapshots.bytes_of(tensor)))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise BackupError(problem) from None

    def _restore_host_copies(self) -> None:
        if self._are_host_copies_due and self._host_copies:
            with unobserved():
                for copy in self._host_copies.values():
                    copy.restore()
        self._are_host_copies_due = False


def protect(
    backup: Backup, selector: ConfigSelector, candidates: Sequence[Candidate], *, are_all: bool = True
) -> dict[Candidate, Footprint]:
    """Have `backup` cover launches of these candidates, and return their footprints. It may raise `BackupError`.

    `are_all` says that the config which is launched in the end will be one of them.
    """
    launching = list(filter(_may_run, candidates))
    texts = selector.earliest_ir(launching)
    arguments = [arguments_of(selector, each) for each in launching]
    constexprs = kernels.constexpr_names(selector.launch.kernel)
    distinct: dict[object, Footprint] = {}  # most configs share one
    footprints = {}
    with unobserved():
        for candidate, text, named in zip(launching, texts, arguments, strict=True):
            found = accesses.of_ir(text)
            identity = (found, footprint.identity(named))
            if identity not in distinct:
                distinct[identity] = footprint.of_launch(named, constexprs, found)
            footprints[candidate] = distinct[identity]
    total = Footprint()
    for each in distinct.values():
        total.update(each)
    # A grid is a function of the kernel's arguments, so it is the same where they are.
    variants = {
        (text, _fingerprint(named), id(each.config.pre_hook))
        for each, text, named in zip(launching, texts, arguments, strict=True)
    }
    backup.cover(total, is_uniform=are_all and len(variants) == 1)
    return footprints


def _may_run(candidate: Candidate) -> bool:
    """Say whether a candidate may reach the GPU. Any other fails before it runs, or has another one's code."""
    result = candidate.result
    return result.status in ("compiled", "unknown") and not isinstance(result.error, CompileTimeAssertionFailure)


def arguments_of(selector: ConfigSelector, candidate: Candidate) -> Arguments:
    """Return what the kernel gets with this candidate's config, in the order of its parameters."""
    kernel = selector.launch.kernel
    given = selector.launch.arguments.adding(candidate.config.all_kwargs())
    # With no request, the heuristics have failed outside a launch, or have not been tried.
    keywords = given.kwargs if candidate.request is None else kernels.with_heuristics(kernel, given)
    named = {**given.named(kernel.arg_names), **keywords}
    return {name: named[name] for name in kernel.arg_names if name in named}


def _fingerprint(arguments: Arguments) -> tuple[object, ...]:
    """Return a value that is equal only for the same arguments."""
    return tuple(value if isinstance(value, int | float | str) else id(value) for _, value in leaves(arguments))
