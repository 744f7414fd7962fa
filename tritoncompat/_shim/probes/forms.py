"""The smallest use of each form of the language that some release refuses."""

import triton
import triton.language as tl

PLAIN = 4
ANNOTATED: tl.constexpr = 4


def accepted(out: tl.tensor, pair: tl.constexpr) -> None:
    tl.store(out, 4)


def loop(out: tl.tensor, pair: tl.constexpr) -> None:
    for index in range(tl.load(out)):
        tl.store(out, index)


def plain_global(out: tl.tensor, pair: tl.constexpr) -> None:
    tl.store(out, PLAIN)


def annotated_global(out: tl.tensor, pair: tl.constexpr) -> None:
    tl.store(out, ANNOTATED)


def item_assignment(out: tl.tensor, pair: tl.constexpr) -> None:
    items = (tl.load(out), tl.load(out + 1))
    items[0] = items[1]  # type: ignore[index]
    tl.store(out, items[0])


def value_of_tuple(out: tl.tensor, pair: tl.constexpr) -> None:
    tl.store(out, pair.value[0])


def surplus_values(out: tl.tensor, pair: tl.constexpr) -> None:
    _, _ = out, out, out  # type: ignore[misc]


def source_assignment() -> None:
    kernel = triton.jit(accepted)
    kernel.src = kernel.src


def kernels() -> dict[str, triton.JITFunction]:
    """Return the kernels by name. `accepted` is the control: it tests no form, and must compile."""
    functions = (accepted, loop, plain_global, annotated_global, item_assignment, value_of_tuple, surplus_values)
    return {function.__name__: triton.jit(function) for function in functions}
