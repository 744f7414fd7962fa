"""Triton's own descriptors, from 3.4, held to our rules. The class survives helpers, loops and branches."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import triton.language as tl
from triton._C.libtriton import ir

from tritoncompat._shim.language import addressing, descriptor_rules, edges
from tritoncompat._shim.language.builtin import STATE, Compiler, Numbers, State, builtin, plain


class DescriptorType(tl.core.tensor_descriptor_type):  # type: ignore[misc]
    """The type of a `Descriptor`. `pointer` is the type of its base, which one from the host lacks."""

    def __init__(
        self, real: tl.core.tensor_descriptor_type, pointer: tl.pointer_type | None, padding: str, *, by_tma: bool
    ) -> None:
        self.__dict__.update(vars(real))
        self.real = real
        self.pointer = pointer
        self.padding = padding
        self.by_tma = by_tma

    def mangle(self) -> str:
        return f"{self.real.mangle()}_{'host' if self.pointer is None else 'tma' if self.by_tma else self.padding}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DescriptorType) and self.real == other.real and self.mangle() == other.mangle()

    def __hash__(self) -> int:
        return hash(self.mangle())

    def _flatten_ir_types(self, builder: ir.builder, out: list[ir.type]) -> None:
        self.real._flatten_ir_types(builder, out)
        if self.pointer is not None:
            out += [self.pointer.to_ir(builder), tl.int1.to_ir(builder)]

    def _unflatten_ir(self, handles: Sequence[ir.value], cursor: int) -> tuple[Descriptor, int]:
        real, cursor = self.real._unflatten_ir(handles, cursor)
        if self.pointer is None:
            return Descriptor(real), cursor
        base = tl.tensor(handles[cursor], self.pointer)
        ragged = tl.tensor(handles[cursor + 1], tl.int1)
        return Descriptor(real, base, ragged, self.padding, by_tma=self.by_tma), cursor + 2


def _atomic(name: str) -> Callable[..., None]:
    """Make the method for one atomic operation, such as "atomic_add"."""

    @builtin
    def method(self: Descriptor, offsets: Numbers, value: tl.tensor, **state: Compiler) -> None:
        offsets = self.checked(offsets, state, writes=True)

        def by_pointers() -> None:
            pointers, inside = self.addresses(offsets, state)
            if name in ("atomic_min", "atomic_max") and self.dtype.is_floating():
                # Only TMA has these for 16-bit floats. Given a NaN, they keep what is there.
                nan = addressing.scalar(math.nan, tl.float32, state).to(self.dtype, **state)
                getattr(self.real, name)(offsets, tl.where(inside, value, nan, **state), **state)
            else:
                getattr(tl, name)(pointers, value, inside, sem="relaxed", **state)

        self.write(offsets, lambda at: getattr(self.real, name)(at, value, **state), by_pointers, state)

    return method


class Descriptor(tl.tensor_descriptor):  # type: ignore[misc]
    """A descriptor of Triton's own, whose accesses are checked and whose stores stop at the tensor's edge.

    One that is made in a kernel has its `base`, and is `ragged` if TMA would write past its rows. Unless it goes
    `by_tma`, loads and stores use plain pointers. The arguments that a vendor's fork adds travel in `options`.
    """

    def __init__(
        self,
        real: tl.tensor_descriptor,
        base: tl.tensor | None = None,
        ragged: tl.tensor | None = None,
        padding: str = "zero",
        *,
        by_tma: bool = True,
    ) -> None:
        self.__dict__.update(vars(real))
        self.real = real
        self.base = base
        self.ragged = ragged
        self.type = DescriptorType(real.type, None if base is None else base.type, padding, by_tma=by_tma)

    def _flatten_ir(self, handles: list[ir.value]) -> None:
        self.real._flatten_ir(handles)
        if self.base is not None and self.ragged is not None:
            handles += [self.base.handle, self.ragged.handle]

    @builtin
    def load(self, offsets: Numbers, **options: Compiler) -> tl.tensor:
        state = _state_in(options)
        offsets = self.checked(offsets, state, writes=False)
        if self.type.by_tma:
            return self.real.load(offsets, **options)
        return tl.load(*self.addresses(offsets, state), addressing.filler(self.type.padding, self.dtype), **state)

    @builtin
    def store(self, offsets: Numbers, value: tl.tensor, **options: Compiler) -> None:
        state = _state_in(options)
        offsets = self.checked(offsets, state, writes=True)
        # Up to 3.4, and in Meta's fork, Triton does not convert the value.
        value = descriptor_rules.block_to_store(value, self._block(), self.dtype, state)
        reduction = plain(options.get("store_reduce"))  # Meta's fork has this spelling of an atomic

        def by_pointers() -> None:
            pointers, inside = self.addresses(offsets, state)
            tl.store(pointers, value, inside, **state)

        if reduction:
            getattr(self, f"atomic_{reduction}")(offsets, value, **state)
        elif self.type.by_tma:
            self.write(offsets, lambda at: self.real.store(at, value, **options), by_pointers, state)
        else:
            by_pointers()

    @builtin
    def scatter(self, value: tl.tensor, *offsets: tl.tensor, **state: Compiler) -> None:
        def by_pointers() -> None:
            layout = self._layout()
            rows = tl.expand_dims(offsets[0].to(tl.int32, **state), 1, **state)
            pointers, inside = addressing.addresses(layout, [rows, start], (0, 1), state)
            tl.store(pointers, value, inside, **state)

        start = addressing.scalar(offsets[-1], tl.int32, state)
        self.write([start], lambda at: self.real.scatter(value, *offsets[:-1], *at, **state), by_pointers, state)

    atomic_add = _atomic("atomic_add")
    atomic_min = _atomic("atomic_min")
    atomic_max = _atomic("atomic_max")
    atomic_and = _atomic("atomic_and")
    atomic_or = _atomic("atomic_or")
    atomic_xor = _atomic("atomic_xor")

    def write(
        self,
        offsets: list[tl.tensor],
        by_tma: Callable[[list[tl.tensor]], object],
        by_pointers: Callable[[], object],
        state: State,
    ) -> None:
        if self.ragged is None:
            by_tma(offsets)
        else:
            edges.write(self._layout(), self.ragged, offsets, by_tma, by_pointers, state)

    def checked(self, offsets: Numbers, state: State, *, writes: bool) -> list[tl.tensor]:
        return descriptor_rules.offsets(offsets, len(self._block()), self.dtype, state, writes=writes)

    def addresses(self, offsets: list[tl.tensor], state: State) -> tuple[tl.tensor, tl.tensor | None]:
        return addressing.addresses(self._layout(), offsets, range(len(offsets)), state)

    def _block(self) -> list[int]:
        return [plain(size) for size in self.block_shape]

    def _layout(self) -> addressing.Layout:
        return addressing.Layout(self.base, list(self.shape), list(self.strides), self._block())


def _state_in(options: State) -> State:
    return {STATE: options[STATE]} if STATE in options else {}
