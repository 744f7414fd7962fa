"""A user's builtin or extern takes `_builder` where this Triton passes `_semantic`, or the other way round."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import foreign_builtins
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import EARLIER_RULES, NEWER_RULES
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._triton.rebinding import parameters

_BUILDER = Sample(
    """
    from triton.language import core, semantic

    def widened(x, _builder):
        return semantic.cast(x, tl.float32, _builder)

    @core.builtin
    def scaled_root(x, factor, _builder=None):
        root = tl.sqrt(widened(x, _builder), _builder=_builder)
        difference = tl.tensor(_builder.create_fsub(x.handle, root.handle), root.type)
        return difference.__mul__(factor, _builder=_builder)

    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        tl.store(out_ptr + offsets, scaled_root(tl.load(x_ptr + offsets), factor=10.0))
    """,
    given=[1, 4, 9, 16],
    expected=[0, 20, 60, 120],
    tolerance=1e-5,
    interpreted=False,  # no release's interpreter gives its state to a user's builtin
)
_SEMANTIC = Sample(
    """
    from triton.language import core

    @core.extern
    def scaled_root(x, factor, _semantic=None):
        root = tl.sqrt(_semantic.cast(x, tl.float32), _semantic=_semantic)
        difference = tl.tensor(_semantic.builder.create_fsub(x.handle, root.handle), root.type)
        return difference.__mul__(_semantic.to_tensor(factor), _semantic=_semantic)

    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        tl.store(out_ptr + offsets, scaled_root(tl.load(x_ptr + offsets), 10.0))
    """,
    given=[1, 4, 9, 16],
    expected=[0, 20, 60, 120],
    tolerance=1e-5,
    interpreted=False,
)

polyfill = Polyfill(
    name="builtin-state",
    summary=(
        "A user's builtin or extern may take `_builder` or `_semantic`, and hand it on to Triton's functions or to its "
        "own. It needs a source file."
    ),
    # Each release passes just one of the two.
    needed=lambda: foreign_builtins.FOREIGN_STATE not in parameters(tl.core.load),
    samples=[_BUILDER, _SEMANTIC],
    implies=NEWER_RULES if foreign_builtins.FOREIGN_STATE == "_semantic" else EARLIER_RULES,
)


@polyfill.on_failed_call
def exchange_state(site: Site, call: Call, error: Exception) -> object:
    if site.generator is None or not foreign_builtins.is_foreign(call.function):
        return NotImplemented
    return foreign_builtins.run(site, call)
