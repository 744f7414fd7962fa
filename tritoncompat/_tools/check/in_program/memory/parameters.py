"""Give each parameter of a kernel's IR the value that a launch has for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tritoncompat._tools.check.in_program.memory import ir_text
from tritoncompat._tools.check.in_program.memory.elements import UNKNOWN, Descriptor, Element, Memory, Pointer, exactly
from tritoncompat._triton import arguments
from tritoncompat._triton.compile.mlir import Value
from tritoncompat._triton.launches import TensorSpec
from tritoncompat._triton.protocols import Arguments, HostDescriptor, SourceLike


class MismatchError(Exception):
    """The IR's parameters are not those that the launch's arguments were expected to become."""


def memory_of(name: str, value: object) -> Memory | None:
    """Return the storage behind a tensor, a descriptor or a `triton.reinterpret`, or None for any other value."""
    tensor = arguments.unwrapped(value)
    if isinstance(tensor, TensorSpec):
        return Memory(name, tensor.offset * tensor.element_size(), tensor.storage_bytes)
    if not hasattr(tensor, "untyped_storage"):
        return None
    try:
        return Memory(name, tensor.storage_offset() * tensor.element_size(), tensor.untyped_storage().nbytes())
    except RuntimeError:  # a subclass with no storage of its own, or a sparse tensor
        return None


def bind(parameters: Sequence[Value], source: SourceLike, named: Arguments) -> list[Element]:
    """Return a value for each of the IR's `parameters`. `named` has every argument of the jitted function."""
    passed = list(_passed(source, named))
    descriptors = [value for _, value in passed if arguments.is_host_descriptor(value)]
    counts = iter(_parameter_counts(descriptors, len(parameters) - len(passed) + len(descriptors)))
    values: list[Element] = []
    for name, value in passed:
        type = parameters[len(values)].type
        if arguments.is_host_descriptor(value):
            values += _of_descriptor(name, value, type, next(counts))
        elif "ptr<" in type and (memory := memory_of(name, value)):
            values.append(Pointer(memory, exactly(0)))
        elif ir_text.bits_of(type) and arguments.is_pointer(value):
            raise MismatchError(f"the tensor {name} has become an integer")
        elif ir_text.bits_of(type) and isinstance(value, int):
            values.append(_of_integer(value, ir_text.bits_of(type)))
        else:
            values.append(UNKNOWN)
    return values


def _passed(source: SourceLike, named: Arguments) -> Iterator[tuple[str, object]]:
    """Yield the name and the value of each argument that is not compiled in, and of each such item of a tuple."""

    def items(name: str, type: object, value: object) -> Iterator[tuple[str, object]]:
        if isinstance(type, tuple) and isinstance(value, tuple | list):
            for index, (own_type, item) in enumerate(zip(type, value, strict=True)):
                yield from items(f"{name}[{index}]", own_type, item)
        elif type != "constexpr":
            yield name, value

    for key, type in source.signature.items():
        name = source.fn.arg_names[key] if isinstance(key, int) else key
        if key not in source.constants:  # up to 3.2, an argument that is 1 or None keeps its type in the signature
            yield from items(name, type, named[name])


def _parameter_counts(descriptors: Sequence[HostDescriptor], total: int) -> list[int]:
    """Return how many of `total` parameters each host descriptor has become.

    It has its shape and its strides once, or twice where it is lowered to pointers, beside a few more that differ by
    release.
    """
    for copies in (1, 2):
        for others in range(1, 5):
            counts = [2 * copies * len(descriptor.shape) + others for descriptor in descriptors]
            if sum(counts) == total:
                return counts
    raise MismatchError("its parameters do not match the launch's arguments")


def _of_descriptor(name: str, descriptor: HostDescriptor, type: str, count: int) -> list[Element]:
    """Return the values of a host descriptor's parameters. One that is lowered to pointers computes in 64 bits."""
    memory = memory_of(name, descriptor)
    if memory is None or "tensordesc" not in type:
        return [UNKNOWN] * count
    shape = tuple(map(exactly, descriptor.shape))
    strides = tuple(map(exactly, descriptor.strides))
    described = Descriptor(
        Pointer(memory, exactly(0)),
        shape,
        strides,
        descriptor.base.element_size(),
        has_spare_padding=getattr(descriptor, "tritoncompat_spare_padding", False),
    )
    numbers = [*shape, *strides]
    return [described, *(numbers if len(numbers) == count - 1 else [UNKNOWN] * (count - 1))]


def _of_integer(value: int, bits: int) -> Element:
    """Return an integer argument as the IR holds it, where an unsigned one with its top bit set is negative."""
    return exactly(value - (1 << bits) if bits > 1 and value >= 1 << (bits - 1) else int(value))
