"""Descriptors for builds whose own are missing or cannot enter a helper: plain pointers, or 3.3's TMA handle.

Up to 3.3 a value is one handle and a type. `carrying` gets a descriptor's other parts into helpers, loops and branches.
Only a helper's result arrives without them, so the handle of one that has no TMA is a block pointer, which holds all.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import triton.language as tl
from triton._C.libtriton import ir

from tritoncompat._shim.language import addressing, carrying, descriptor_rules, edges
from tritoncompat._shim.language.addressing import scalar
from tritoncompat._shim.language.builtin import Compiler, Numbers, State, builtin, plain
from tritoncompat._shim.language.descriptor_rules import Described

_TMA = "tma"


class DescriptorType(tl.pointer_type):  # type: ignore[misc]
    """The type of a `Descriptor`. `inner` is the handle's real type, and `kind` is "tma" or else the padding."""

    def __init__(self, inner: tl.dtype, block: tl.block_type, kind: str) -> None:
        super().__init__(block)
        self.inner = inner
        self.kind = kind
        self.block_shape = [plain(size) for size in block.shape]
        # Triton aborts on a block pointer that comes out of a branch or a loop.
        self.cannot_be_chosen = kind != _TMA
        self.further_parts = 0

    def assemble(self, head: tl.tensor, further: Sequence[tl.tensor], state: State) -> Descriptor:
        return with_methods(head)

    @property
    def scalar(self) -> tl.dtype:
        return self.element_ty.element_ty  # becomes `desc.dtype`

    def to_ir(self, builder: ir.builder) -> ir.type:
        return self.inner.to_ir(builder)

    def mangle(self) -> str:
        return f"{type(self).__name__}_{self.scalar}_{'_'.join(map(str, self.block_shape))}_{self.kind}"

    def __str__(self) -> str:
        return self.mangle()

    # Up to 3.3, only a floating type names itself in a helper's symbol, and the kind must be part of that name.
    def is_ptr(self) -> bool:
        return False

    def is_floating(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DescriptorType) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def _unflatten_ir(self, handles: Sequence[ir.value], cursor: int) -> tuple[tl.tensor, int]:
        return Descriptor(handles[cursor], self), cursor + 1


class HeadType(DescriptorType):
    """The type of the first part of a descriptor that is being carried: its base, or its TMA handle."""

    def __init__(self, inner: tl.dtype, block: tl.block_type, kind: str) -> None:
        super().__init__(inner, block, kind)
        self.cannot_be_chosen = False
        self.further_parts = 2 * len(self.block_shape) - 1 + (2 if kind == _TMA else 0)

    def assemble(self, head: tl.tensor, further: Sequence[tl.tensor], state: State) -> Descriptor:
        rank = len(self.block_shape)
        strides = [*further[rank : 2 * rank - 1], scalar(1, tl.int64, state)]
        return _whole(head.handle, self, further[:rank], strides, further[2 * rank - 1 :], state)

    def _unflatten_ir(self, handles: Sequence[ir.value], cursor: int) -> tuple[tl.tensor, int]:
        # 3.3 compares a variable's class before and after each branch and loop, and a head starts as a plain tensor.
        return tl.tensor(handles[cursor], self), cursor + 1


class Descriptor(tl.tensor):  # type: ignore[misc]
    """A descriptor that only loads and stores, in the shape of a tensor so that the code generator accepts it."""

    parts: Sequence[tl.tensor] = ()
    """The head, the shape and the strides, and with TMA the base and whether the rows are ragged.

    One that a helper has returned has none.
    """

    @property
    def block_shape(self) -> list[tl.constexpr]:
        return [tl.constexpr(size) for size in self.type.block_shape]

    @builtin
    def load(self, offsets: Numbers, **state: Compiler) -> tl.tensor:
        kind = self.type.kind
        rank = len(self.type.block_shape)
        offsets = descriptor_rules.offsets(offsets, rank, self.dtype, state, writes=False)
        if kind == _TMA:
            return self._experimental().load(offsets, **state)
        if self.parts:
            # Up to 3.2 the pipeliner fails on a load of more than two dimensions, and on padding that is not zero.
            pointers, inside = self._addresses(offsets, state, as_matrix=rank > 2)
            block = tl.load(pointers, inside, addressing.filler("zero", self.dtype), **state)
            if kind == "nan":
                block = tl.where(inside, block, scalar(math.nan, tl.float32, state).to(self.dtype, **state), **state)
            return tl.reshape(block, self.block_shape, **state) if rank > 2 else block
        return tl.load(self._moved(offsets, state), boundary_check=tuple(range(rank)), padding_option=kind, **state)

    @builtin
    def store(self, offsets: Numbers, value: tl.tensor, **state: Compiler) -> tl.tensor:
        block = self.type.block_shape
        offsets = descriptor_rules.offsets(offsets, len(block), self.dtype, state, writes=True)
        value = descriptor_rules.block_to_store(value, block, self.dtype, state)

        def by_tma(at: list[tl.tensor]) -> tl.tensor:
            return self._experimental().store(at, value, **state)

        def by_pointers() -> tl.tensor:
            pointers, inside = self._addresses(offsets, state)
            return tl.store(pointers, value, inside, **state)

        if self.type.kind == _TMA and self.parts:
            return edges.write(self._layout(), self.parts[-1], offsets, by_tma, by_pointers, state)
        if self.type.kind == _TMA:
            if getattr(self.type, carrying.WAS_PASSED_ON, False):
                raise TypeError(
                    "This Triton cannot store through a descriptor that a helper was given and has returned, since its "
                    "shape is lost. Store through the one that was passed in."
                )
            return by_tma(offsets)
        if self.parts:
            return by_pointers()
        return tl.store(self._moved(offsets, state), value, boundary_check=tuple(range(len(block))), **state)

    def _experimental(self) -> tl._experimental_tensor_descriptor:
        return self.type.inner._unflatten_ir([self.handle], 0)[0]

    def _moved(self, offsets: list[tl.tensor], state: State) -> tl.tensor:
        return tl.advance(tl.tensor(self.handle, self.type.inner), offsets, **state)

    def _addresses(
        self, offsets: list[tl.tensor], state: State, *, as_matrix: bool = False
    ) -> tuple[tl.tensor, tl.tensor | None]:
        return addressing.addresses(self._layout(), offsets, range(len(offsets)), state, as_matrix=as_matrix)

    def _layout(self) -> addressing.Layout:
        head = self.parts[0]
        base = self.parts[-2] if self.type.kind == _TMA else tl.tensor(head.handle, head.type.inner)
        return addressing.Layout(base, self.shape, self.strides, self.type.block_shape)

    def _refuse(self, *args: object, **state: Compiler) -> None:
        raise NotImplementedError(
            "This descriptor only loads and stores: it has no tma.gather, tma.scatter or tma.reduce."
        )

    # Tensors have methods of these names, with another meaning.
    gather = scatter = atomic_add = atomic_min = atomic_max = atomic_and = atomic_or = atomic_xor = _refuse


def make(described: Described, state: State, *, by_tma: bool) -> Descriptor:
    carrying.teach()
    base = described.base
    shape = [scalar(size, tl.int32, state) for size in described.shape]
    strides = [scalar(stride, tl.int64, state) for stride in described.strides]
    block = tl.block_type(base.type.element_ty, described.block)
    if not by_tma:
        return _whole(base.handle, HeadType(base.type, block, described.padding), shape, strides, [], state)
    real = tl._experimental_make_tensor_descriptor(base, shape, [*strides[:-1], 1], described.block, **state)
    head = HeadType(tl.core.tensor_descriptor_base_type(block), block, _TMA)
    return _whole(real.handle, head, shape, strides, [base, edges.is_ragged(described, state)], state)


def with_methods(descriptor: tl.tensor) -> Descriptor:
    """Give a descriptor its methods back. Up to 3.2 a helper's result is a plain tensor."""
    return descriptor if isinstance(descriptor, Descriptor) else Descriptor(descriptor.handle, descriptor.type)


def _whole(
    handle: ir.value,
    head: HeadType,
    shape: Sequence[tl.tensor],
    strides: Sequence[tl.tensor],
    for_edges: Sequence[tl.tensor],
    state: State,
) -> Descriptor:
    """Put a descriptor together from its parts."""
    if head.kind == _TMA:
        descriptor = Descriptor(handle, DescriptorType(head.inner, head.element_ty, _TMA))
    else:
        rank = len(shape)
        origin = [tl.constexpr(0)] * rank
        order = list(reversed(range(rank)))
        base = tl.tensor(handle, head.inner)
        pointer = tl.make_block_ptr(base, list(shape), list(strides), origin, head.block_shape, order, **state)
        descriptor = Descriptor(pointer.handle, DescriptorType(pointer.type, head.element_ty, head.kind))
    descriptor.shape = list(shape)
    descriptor.strides = list(strides)
    descriptor.parts = [tl.tensor(handle, head), *shape, *strides[:-1], *for_edges]
    return descriptor
