"""Keep TMA from writing past the end of a row.

TMA writes whole groups of 16 bytes. Where a row ends inside a group, a block that reaches that end is written through
pointers instead. Where the compiler can tell that rows end on 16 bytes, no trace of this is left in the code.
"""

from __future__ import annotations

from collections.abc import Callable

import triton.language as tl

from tritoncompat._shim.language import generators
from tritoncompat._shim.language.addressing import Layout, scalar
from tritoncompat._shim.language.builtin import State
from tritoncompat._shim.language.descriptor_rules import Described

_GROUP_BYTES = 16


def ends_on_group(described: Described) -> bool:
    """Say whether it is known, before the kernel runs, that the rows end on 16 bytes."""
    width = described.shape[-1]
    group = _GROUP_BYTES // described.element_bytes
    if not isinstance(width, tl.tensor):
        return bool(width % group == 0)
    # A stride is a multiple of 16 bytes by the rules.
    strides = [stride.handle.id() for stride in described.strides if isinstance(stride, tl.tensor)]
    return width.handle.id() in strides or generators.divisor_of(width) % group == 0


def is_ragged(described: Described, state: State) -> tl.tensor:
    """Return a scalar that says whether TMA would write past the rows."""
    if not state or not generators.is_hopper_or_later(state) or ends_on_group(described):
        return scalar(False, tl.int1, state)
    group = _GROUP_BYTES // described.element_bytes
    rest = scalar(described.shape[-1], tl.int32, state).__and__(group - 1, **state)
    return rest.__ne__(0, **state)


def write(
    layout: Layout,
    ragged: tl.tensor,
    offsets: list[tl.tensor],
    by_tma: Callable[[list[tl.tensor]], object],
    by_pointers: Callable[[], object],
    state: State,
) -> None:
    """Write the block at `offsets` in the way that is exact. `by_tma` takes the offsets to write at."""
    if not state or not generators.is_hopper_or_later(state):
        by_tma(offsets)
        return
    width = layout.shape[-1].to(tl.int32, **state)
    room = width.to(tl.int64, **state).__sub__(offsets[-1].to(tl.int64, **state), **state)
    overruns = ragged.__and__(room.__lt__(layout.block[-1], **state), **state)
    builder = generators.builder_of(state)
    branch = builder.create_if_op([], overruns.handle, False)
    with generators.inserting_into(branch.get_then_block(), builder):
        by_pointers()
    # TMA drops a block that lies past the end, and so needs no branch. It comes last, since up to 3.8 Triton fails to
    # flatten a loop that ends in a branch.
    past_the_end = width.__or__(_GROUP_BYTES - 1, **state).__add__(1, **state)
    by_tma([*offsets[:-1], tl.where(overruns, past_the_end, offsets[-1], **state)])
