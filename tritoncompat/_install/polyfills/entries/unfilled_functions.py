"""Functions and types of other releases that need the compiler's own support. They get a note, and no polyfill."""

from __future__ import annotations

import ast

import triton.language as tl

from tritoncompat._install.polyfills.entry import Polyfill

_ADVICE = {
    "dot_scaled": "Unpack and scale the operands, and call tl.dot",
    "map_elementwise": "Call the function on whole blocks, with tl.where for its branches",
    "bitonic_merge": "Call tl.sort",
    "atomic_load": "Call tl.atomic_add(pointer, 0) with the same sem and scope",
    "atomic_store": "Call tl.atomic_xchg with the same sem and scope",
    "atomic_poll": "Call tl.atomic_add(pointer, 0) in a while loop",
    "async_task": "Take the `with` statement away",
    "clmul": "Write it with shifts and ^",
    "target_info": "Pass what you need to know of the GPU as a constexpr argument",
}

polyfill = Polyfill(
    name="unfilled-functions",
    summary=(
        f"These cannot be filled in: {', '.join(f'`tl.{name}`' for name in _ADVICE)}, `tl.dot` of fp64 and "
        "`tl.atomic_add` of bf16. Triton's error stays, with a note that says what to do."
    ),
    needed=lambda: not all(name in vars(tl) for name in _ADVICE),
)


@polyfill.on_refusal
def name_the_function(error: Exception, definition: ast.FunctionDef) -> str | None:
    if isinstance(error, AttributeError) and error.obj is tl and error.name in _ADVICE:
        return _note(f"tl.{error.name}", _ADVICE[error.name])
    # Triton raises no error of its own kind for these two.
    if "Unsupported lhs dtype fp64" in str(error) or "Unsupported dtype fp64" in str(error):
        return _note("tl.dot of fp64", "Write it as tl.sum(a[:, :, None] * b[None, :, :], 1)")
    if "atomic_add does not support bf16" in str(error):
        return _note("tl.atomic_add of bf16", "Add into an fp32 buffer and convert it afterwards")
    return None


def _note(feature: str, advice: str) -> str:
    return f"This Triton lacks {feature}, and no polyfill can supply it. {advice}, or use a Triton that has it."
