"""Find what a launch that torch.compile is tracing would write. Its tensors are fake, so they go by name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tritoncompat._autotune.memory import footprint
from tritoncompat._autotune.memory.backup import arguments_of
from tritoncompat._prune.policy import Candidate
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._triton import kernels
from tritoncompat._triton.compile import accesses


@dataclass
class TracedWrites:
    """What a traced launch writes.

    `tensors` are the written arguments that `restore_value` can name, and `updated` those of them that are read too.
    With `updates_other_memory`, a second launch may change memory that is in neither.
    """

    tensors: set[str] = field(default_factory=set)
    updated: set[str] = field(default_factory=set)
    updates_other_memory: bool = False


def of_candidates(selector: ConfigSelector, candidates: Sequence[Candidate]) -> TracedWrites:
    """Return what any of the candidates writes. One whose IR cannot be followed is taken to update each tensor."""
    writes = TracedWrites()
    constexprs = kernels.constexpr_names(selector.launch.kernel)
    # Warps and stages do not change what a kernel writes.
    distinct = list({repr(candidate.config.kwargs): candidate for candidate in candidates}.values())
    for candidate, text in zip(distinct, selector.earliest_ir(distinct), strict=True):
        arguments = arguments_of(selector, candidate)
        pointers = footprint.pointers_of(arguments, constexprs)
        found = accesses.of_ir(text)
        read = pointers
        written = pointers
        if found is not None and found.pointers == len(pointers):
            read = [pointers[place.pointer] for place in found.read if place.kind == "argument"]
            written = [pointers[place.pointer] for place in found.written if place.kind == "argument"]
            writes.updates_other_memory |= any(place.kind != "argument" for place in found.written)
        for name, tensor in written:
            is_updated = any(_share_storage(tensor, other) for _, other in read)
            if arguments.get(name) is not tensor:  # it lies in a tuple, or under a descriptor
                writes.updates_other_memory |= is_updated
                continue
            writes.tensors.add(name)
            if is_updated:
                writes.updated.add(name)
    return writes


def _share_storage(first: object, second: object) -> bool:
    if hasattr(first, "untyped_storage") and hasattr(second, "untyped_storage"):
        return first.untyped_storage() is second.untyped_storage()
    return first is second
