"""`p.type.element_ty` of a block pointer, on releases whose own block pointers have no such attribute."""

from __future__ import annotations

import triton.language as tl

from tritoncompat._install.polyfills import probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.site import Site
from tritoncompat._shim.language import block_pointers

_SAMPLE = Sample(
    """
    @triton.jit
    def kernel(x_ptr, out_ptr):
        x = tl.load(x_ptr + tl.arange(0, 4))
        out = tl.make_block_ptr(out_ptr, [4], [1], [0], [4], [0])
        tl.store(out, x.to(out.type.element_ty))
    """,
    given=[1.5, 2.5, 3.5, 4.5],
    expected=[1.5, 2.5, 3.5, 4.5],
    expected_type="fp16",
    interpreted=False,
)

polyfill = Polyfill(
    name="block-pointer-types",
    summary="A block pointer has `p.type.element_ty`, which is the type of its elements.",
    needed=lambda: block_pointers.ARE_TRITONS and probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
)


@polyfill.on_missing_attribute
def find_element_type(site: Site, owner: object, name: str) -> object:
    """Such a block pointer is an aggregate, whose type lists those of its fields."""
    if name != "element_ty" or not getattr(getattr(owner, "base_cls", None), "__triton_block_ptr__", False):
        return NotImplemented
    base: tl.pointer_type = dict(vars(owner)["fields"])["base"]
    return base.element_ty
